package admin

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/registry"
)

// titleOf names an application in a sentence.
func titleOf(a registry.Application) string {
	if a.Name == "" || a.Name == a.ID {
		return a.ID
	}
	return a.Name + " (" + a.ID + ")"
}

func (c *call) applicationsPage() (view, error) {
	type row struct {
		registry.Application
		Disagreement string
		UnknownTier  bool
	}
	found, err := c.Registry.Applications(c.ctx, c.query("search"), c.pagePaging())
	l := listOf(c, "application", found, func(a registry.Application) row { return row{a, c.disagreement(a), c.isUnknownTier(a.Tier)} })
	l.Add = c.offer(form{
		Do: "register", Seen: registry.Absent, Summary: "Register an application", Button: "Register",
		Fields: append([]field{{Name: "id", Label: "Id, as in its tokens", Required: true}}, c.detailFields(registry.Application{})...),
	})
	return view{Page: "applications", Title: "Applications", Data: l}, err
}

func (c *call) detailFields(a registry.Application) []field {
	return []field{
		{Name: "name", Label: "Name", Value: a.Name, Edits: true},
		{Name: "owner", Label: "Owner", Value: a.Owner, Edits: true},
		{Name: "tier", Label: "Tier", Value: a.Tier, Edits: true, Suggestions: c.file.Tiers()},
	}
}

type keyRow struct {
	registry.Key
	Revoke *form
}

func (c *call) applicationPage() (view, error) {
	a, err := c.Registry.Application(c.ctx, c.query("id"))
	if err != nil {
		return view{}, err
	}
	keys, err := c.Registry.Keys(c.ctx, a.ID, c.pagePaging())
	if err != nil {
		return view{}, err
	}
	decide, err := c.verificationOf(a)
	if err != nil {
		return view{}, err
	}
	data := struct {
		verification
		UnknownTier bool
		Save        *form
		Keys        listing[keyRow]
		Audit       database.Page[registry.Entry]
	}{verification: decide, UnknownTier: c.isUnknownTier(a.Tier)}
	save := form{Do: "save", Subject: a.ID, Seen: a.Version, Summary: "Change its name, owner or tier", Button: "Save", Fields: c.detailFields(a)}
	switch a.Verification.State {
	case registry.Approved:
		save.Question = "Clearing the tier revokes its verification."
	case registry.Pending:
		save.Question = "A change of owner drops the pending request."
	}
	data.Save = c.offer(save)
	data.Keys = listOf(c, "key", keys, func(k registry.Key) keyRow {
		if !k.RevokedAt.IsZero() {
			return keyRow{Key: k}
		}
		return keyRow{k, c.offer(form{
			Do: "revoke-key", Subject: k.ID, Hidden: url.Values{"application": {a.ID}}, Summary: "Revoke", Button: "Revoke the key", Danger: true,
			Question: fmt.Sprintf("Revoke the key %s (%s) of %s? This cannot be undone.", k.ID, cmp.Or(k.Name, "no name"), titleOf(a)),
		})}
	})
	data.Keys.Add = c.offer(form{
		Do: "issue-key", Subject: a.ID, Seen: a.Version, Summary: "Issue a key", Button: "Issue", Fields: []field{{Name: "name", Label: "What the key is for"}},
	})
	data.Audit, err = c.Registry.Audit(c.ctx, a.ID, "", registry.Paging{Limit: 10, Number: 1})
	return view{Page: "application", Title: cmp.Or(a.Name, a.ID), Data: data}, err
}

func (c *call) moderatorsPage() (view, error) {
	type row struct {
		registry.Moderator
		Revoke *form
	}
	all, err := c.Registry.Moderators(c.ctx, c.pagePaging())
	l := listOf(c, "moderator", all, func(m registry.Moderator) row {
		return row{m, c.offer(form{
			Do: "revoke-moderator", Subject: m.Name, Seen: m.Version(), Summary: "Revoke", Button: "Revoke the token", Danger: true,
			Question: "Revoke the token of " + m.Name + ", and end their sessions? This cannot be undone.",
		})}
	})
	l.Add = c.offer(form{Do: "add-moderator", Summary: "Add a moderator", Button: "Make a token", Fields: []field{
		{Name: "name", Label: "Name", Required: true},
		{Name: "role", Label: "Role", Options: []option{{Value: string(registry.RoleModerator), Label: "Moderator"}, {Value: string(registry.RoleOperator), Label: "Operator"}}},
	}})
	return view{Page: "moderators", Title: "Moderators", Data: l}, err
}

// auditPage searches the trail of exactly one application, or else all of it.
func (c *call) auditPage() (view, error) {
	application := strings.TrimSpace(c.query("application"))
	entries, err := c.Registry.Audit(c.ctx, application, c.search(), c.pagePaging())
	return view{Page: "audit", Title: "Audit trail", Data: struct {
		listing[registry.Entry]
		Application string
	}{listOf(c, "change", entries, func(e registry.Entry) registry.Entry { return e }), application}}, err
}
