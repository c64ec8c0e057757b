package admin

import (
	"cmp"
	"errors"

	"github.com/weir/weir/internal/control/registry"
)

// An action is what one kind of form does.
type action struct {
	needs needs
	run   func(*call, registry.Cause) error
	// next says what follows, once it is done.
	next string
	// secret, if set, returns the one that run makes, and whether that still works.
	secret func(*call, registry.Cause) (secret string, inForce bool)
}

const onEveryNode = "Every node has the change within 2 seconds."

var actions = map[string]action{
	"reset":           {needs: needsOperator, run: (*call).resetAction},
	"raise":           {needs: operatorAndDatabase, run: (*call).overrideAction, next: onEveryNode},
	"exempt":          {needs: operatorAndDatabase, run: (*call).overrideAction, next: onEveryNode},
	"block":           {needs: operatorAndDatabase, run: (*call).overrideAction, next: onEveryNode},
	"remove-override": {needs: operatorAndDatabase, run: (*call).removeOverrideAction, next: onEveryNode},

	"approve": {needs: needsDatabase, run: (*call).verdictAction, next: onEveryNode},
	"reject":  {needs: needsDatabase, run: (*call).verdictAction, next: "The owner can ask again."},
	"revoke":  {needs: needsDatabase, run: (*call).verdictAction, next: onEveryNode},

	"register": {needs: adminAndDatabase, run: (*call).saveAction},
	"save":     {needs: adminAndDatabase, run: (*call).saveAction},

	"issue-key": {
		needs: adminAndDatabase, next: "Requests that bear it are counted as this application, if the policy's identity lists api_key.",
		run: func(c *call, why registry.Cause) error {
			_, err := c.Registry.IssueKey(c.ctx, why, c.subject(), c.field("name"))
			return err
		},
		secret: func(c *call, why registry.Cause) (string, bool) {
			_, key := why.NewKey()
			return key, c.Registry.KeyHolder(key) != "" || !c.Registry.Available() // the keys in memory may be behind
		},
	},
	"revoke-key": {
		needs: adminAndDatabase, next: "Requests that bear it get 401, on every node within 2 seconds.",
		run: func(c *call, why registry.Cause) error {
			return c.Registry.RevokeKey(c.ctx, why, c.sent.Get("application"), c.subject())
		},
	},
	"add-moderator": {
		needs: adminAndDatabase, next: "They sign in here with this token.",
		run: func(c *call, why registry.Cause) error {
			_, err := c.Registry.AddModerator(c.ctx, why, c.field("name"), registry.Role(c.field("role")))
			return err
		},
		secret: func(c *call, why registry.Cause) (string, bool) {
			_, err := c.Registry.TokenHolder(c.ctx, why.NewToken())
			return why.NewToken(), !errors.Is(err, registry.ErrNotFound)
		},
	},
	"revoke-moderator": {
		needs: adminAndDatabase, next: "Their token and sessions have ended.",
		run: func(c *call, why registry.Cause) error { return c.Registry.RevokeModerator(c.ctx, why, c.subject()) },
	},
}

func (c *call) subject() string { return c.sent.Get("subject") }

func (c *call) verdictAction(why registry.Cause) error {
	if c.field("verified_tier") != c.verifiedTier() {
		return registry.Faultf(registry.ErrConflict, "the tier that the policy gives for verification has changed since you saw it")
	}
	a, err := c.decide(c.field("do"), c.subject(), why)
	if err == nil && c.field("do") == "reject" {
		c.sent.Warning = c.keptAfterRejection(a)
	}
	return err
}

// saveAction leaves alone the fields that were not changed, even in the space around them.
func (c *call) saveAction(why registry.Cause) error {
	changed := func(name string) *string {
		if !c.sent.changed(name) {
			return nil
		}
		return new(c.field(name))
	}
	result, err := c.put(why, registry.Edit{ID: cmp.Or(c.subject(), c.field("id")), Name: changed("name"), Owner: changed("owner"), Tier: changed("tier")})
	for _, tier := range result.UnknownTiers {
		c.sent.Warning = c.unknownTier(tier)
	}
	return err
}
