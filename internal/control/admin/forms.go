package admin

import (
	"errors"
	"net/url"
	"strings"

	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
)

// notices say what a form did, on the page that follows it. A link names one
// and does not hold its text, so it cannot make the dashboard say anything else.
var notices = map[string]string{
	"approve":   "Approved. Every node gives the new tier within 2 seconds.",
	"reject":    "Rejected. The owner can see your reason, and ask again.",
	"revoke":    "Verification revoked.",
	"reset":     "The budgets are fresh.",
	"saved":     "Saved.",
	"key":       "Key revoked. Requests that bear it are counted by address.",
	"moderator": "The moderator's token and sessions have ended.",
}

func (c *call) field(name string) string { return c.r.PostForm.Get(name) }

func (c *call) formCause() registry.Cause { return c.cause(strings.TrimSpace(c.field("reason"))) }

func applicationURL(id string) string { return "/application?id=" + url.QueryEscape(id) }

func (c *call) resetForm() (view, error) {
	p, err := c.reset(who{c.field("application"), c.field("person"), c.field("address")}, c.field("reason"))
	return view{Redirect: "/principal?done=reset&" + history.Query(p)}, err
}

func verdictForm(verdict string) func(*call) (view, error) {
	return func(c *call) (view, error) {
		_, err := c.decide(verdict, c.field("id"), c.formCause())
		if c.field("from") == "queue" {
			return view{Redirect: "/verification?done=" + verdict}, err
		}
		return view{Redirect: applicationURL(c.field("id")) + "&done=" + verdict}, err
	}
}

// applicationForm sets only the fields that differ from what the form showed,
// so that saving a name does not undo an approval made meanwhile.
func (c *call) applicationForm() (view, error) {
	changed := func(name string) *string {
		if value := strings.TrimSpace(c.field(name)); value != c.field("was_"+name) {
			return &value
		}
		return nil
	}
	e := registry.Edit{ID: strings.TrimSpace(c.field("id")), Name: changed("name"), Owner: changed("owner"), Tier: changed("tier")}
	if c.field("new") != "" {
		if _, err := c.Registry.Application(c.ctx, e.ID); err == nil {
			return view{}, registry.Faultf(registry.ErrConflict, "%q is registered already", e.ID)
		} else if !errors.Is(err, registry.ErrNotFound) {
			return view{}, err
		}
	}
	_, err := c.put(c.formCause(), e)
	return view{Redirect: applicationURL(e.ID) + "&done=saved"}, err
}

// A secret is shown once.
type secret struct{ Value, Use, Back string }

func (c *call) issueKeyForm() (view, error) {
	k, err := c.Registry.IssueKey(c.ctx, c.formCause(), c.field("id"), c.field("name"))
	return view{Page: "secret", Title: "New API key", Data: secret{
		k.Key, "Requests that bear it are counted as " + c.field("id") + ", if the policy's identity lists api_key.", applicationURL(c.field("id")),
	}}, err
}

func (c *call) revokeKeyForm() (view, error) {
	return view{Redirect: applicationURL(c.field("id")) + "&done=key"}, c.Registry.RevokeKey(c.ctx, c.formCause(), c.field("id"), c.field("key"))
}

func (c *call) addModeratorForm() (view, error) {
	m, err := c.Registry.AddModerator(c.ctx, c.formCause(), strings.TrimSpace(c.field("name")))
	return view{Page: "secret", Title: "New moderator token", Data: secret{m.Token, m.Name + " signs in here with it.", "/moderators"}}, err
}

func (c *call) revokeModeratorForm() (view, error) {
	return view{Redirect: "/moderators?done=moderator"}, c.Registry.RevokeModerator(c.ctx, c.formCause(), c.field("name"))
}
