package admin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/control/registry"
)

// verifiedTier returns the tier that approval gives, or "" if the policy has none.
func (c *call) verifiedTier() string {
	if c.file.Verification == nil {
		return ""
	}
	return c.file.Verification.Tier
}

// isUnknownTier reports whether tier is one that gives no limits, as a mistyped one is.
func (c *call) isUnknownTier(tier string) bool {
	return tier != "" && !slices.Contains(c.file.Tiers(), tier)
}

// unknownTier words the warning that goes with one.
func (c *call) unknownTier(tier string) string {
	return "The policy has no limits for the tier “" + tier + "”, so it gives the ordinary ones. The tiers are: " + cmp.Or(strings.Join(c.file.Tiers(), ", "), "none") + "."
}

// Imported says what became of a list of applications.
type Imported struct {
	registry.Tally
	// UnknownTiers were stored, but give no limits until the policy names them.
	UnknownTiers []string `json:"unknown_tiers,omitempty"`
}

// put stores edits, with each tier in the letter case that the policy gives it.
func (c *call) put(why registry.Cause, edits ...registry.Edit) (result Imported, err error) {
	tiers := c.file.Tiers()
	for _, e := range edits {
		if e.Tier == nil || *e.Tier == "" || slices.Contains(tiers, *e.Tier) {
			continue
		}
		if i := slices.IndexFunc(tiers, func(tier string) bool { return strings.EqualFold(tier, *e.Tier) }); i >= 0 {
			*e.Tier = tiers[i]
		} else if !slices.Contains(result.UnknownTiers, *e.Tier) {
			result.UnknownTiers = append(result.UnknownTiers, *e.Tier)
		}
	}
	result.Tally, err = c.Registry.Put(c.ctx, why, edits...)
	return result, err
}

// decide approves, rejects or revokes.
func (c *call) decide(verdict, id string, why registry.Cause) (registry.Application, error) {
	switch tier := c.verifiedTier(); {
	case verdict == "reject":
		return c.Registry.Reject(c.ctx, why, id)
	case verdict == "revoke":
		return c.Registry.Revoke(c.ctx, why, id, tier)
	case tier == "":
		return registry.Application{}, registry.Faultf(registry.ErrConflict, `the policy names no tier to give: add "verification: {tier: verified}"`)
	default:
		return c.Registry.Approve(c.ctx, why, id, tier)
	}
}
