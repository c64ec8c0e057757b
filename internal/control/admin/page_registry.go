package admin

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"

	"github.com/weir/weir/internal/control/registry"
)

const pageSize = 50

func (c *call) pagePaging() registry.Paging {
	return registry.Paging{After: c.query("after"), Limit: pageSize, Count: true}
}

// A listing is one page of a list, with each item as the page shows it.
type listing[T any] struct {
	Rows         []T
	Total        int64
	Next, Search string
	// Add is the form that adds to the list.
	Add *form
}

func listOf[T, Row any](page registry.Page[T], row func(T) Row) listing[Row] {
	l := listing[Row]{Total: page.Total, Next: page.Next}
	for _, item := range page.Items {
		l.Rows = append(l.Rows, row(item))
	}
	return l
}

// titleOf names an application in a sentence.
func titleOf(a registry.Application) string {
	if a.Name == "" || a.Name == a.ID {
		return a.ID
	}
	return a.Name + " (" + a.ID + ")"
}

func (c *call) queuePage() (view, error) {
	queue, err := c.Registry.Queue(c.ctx, c.pagePaging())
	return view{Page: "verification", Title: "Verification", Data: struct {
		listing[verification]
		Tier string
	}{listOf(queue, c.verificationOf), c.verifiedTier()}}, err
}

func (c *call) applicationsPage() (view, error) {
	type row struct {
		registry.Application
		Disagreement string
	}
	found, err := c.Registry.Applications(c.ctx, c.query("search"), c.pagePaging())
	l := listOf(found, func(a registry.Application) row { return row{a, c.disagreement(a)} })
	l.Search, l.Add = c.query("search"), c.offer(form{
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
	data := struct {
		verification
		UnknownTier bool
		Save        *form
		Keys        listing[keyRow]
		Audit       registry.Page[registry.Entry]
	}{verification: c.verificationOf(a), UnknownTier: a.Tier != "" && !slices.Contains(c.file.Tiers(), a.Tier)}
	save := form{Do: "save", Subject: a.ID, Seen: a.Version, Summary: "Change its name, owner or tier", Button: "Save", Fields: c.detailFields(a)}
	switch a.Verification.State {
	case registry.Approved:
		save.Question = "Clearing the tier revokes its verification."
	case registry.Pending:
		save.Question = "A change of owner drops the pending request."
	}
	data.Save = c.offer(save)
	data.Keys = listOf(keys, func(k registry.Key) keyRow {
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
	data.Audit, err = c.Registry.Audit(c.ctx, a.ID, registry.Paging{Limit: 10, Count: true})
	return view{Page: "application", Title: cmp.Or(a.Name, a.ID), Data: data}, err
}

func (c *call) moderatorsPage() (view, error) {
	type row struct {
		registry.Moderator
		Revoke *form
	}
	all, err := c.Registry.Moderators(c.ctx, c.pagePaging())
	l := listOf(all, func(m registry.Moderator) row {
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

// auditPage takes its filter for an application's id if there is one just like it, and otherwise for a search.
func (c *call) auditPage() (view, error) {
	filter := c.query("application")
	entries, err := c.Registry.Audit(c.ctx, filter, c.pagePaging())
	if filter != "" && entries.Total == 0 {
		entries, err = c.Registry.SearchAudit(c.ctx, filter, c.pagePaging())
	}
	return view{Page: "audit", Title: "Audit trail", Data: listing[registry.Entry]{Rows: entries.Items, Total: entries.Total, Next: entries.Next, Search: filter}}, err
}
