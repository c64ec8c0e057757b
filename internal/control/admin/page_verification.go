package admin

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/registry"
)

// A verification is an application, with what can be decided of it.
type verification struct {
	registry.Application
	Disagreement string
	// Earlier is the latest verdict before a request that is pending, or nil.
	Earlier *registry.Entry
	// Change is what approving or revoking would do, or nil if neither is open.
	Change *tierChange
	Forms  []*form
}

// A tierChange is an application's tier before and after a verdict.
type tierChange struct {
	Verb, From, To string
	// Limits are those that differ.
	Limits []limitChange
}

type limitChange struct{ Budget, From, To string }

func (c *call) queuePage() (view, error) {
	queue, unread := c.Registry.Queue(c.ctx, c.pagePaging())
	cards := listOf(c, "request", queue, func(a registry.Application) verification {
		v, err := c.verificationOf(a)
		unread = cmp.Or(unread, err)
		return v
	})
	return view{Page: "verification", Title: "Verification", Data: struct {
		listing[verification]
		Tier string
	}{cards, c.verifiedTier()}}, unread
}

func (c *call) verificationOf(a registry.Application) (v verification, err error) {
	v, tier := verification{Application: a, Disagreement: c.disagreement(a)}, c.verifiedTier()
	offer := func(do, summary, question string) {
		v.Forms = append(v.Forms, c.offer(form{
			Do: do, Subject: a.ID, Seen: a.Version, Hidden: url.Values{"verified_tier": {tier}},
			Summary: summary, Question: question, Button: summary, Danger: do != "approve",
			Fields: []field{{Name: "for_owner", Label: "Message to the owner, who will see it", Required: do == "reject", Wide: true}},
		}))
	}
	switch {
	case a.Verification.State == registry.Pending:
		v.Change = c.tierChange("Approving", a, cmp.Or(tier, a.Tier))
		offer("approve", "Approve", "Approve "+titleOf(a)+"?")
		offer("reject", "Reject", strings.TrimSpace("Reject the request of "+titleOf(a)+"? "+c.keptAfterRejection(a)))
		if a.Verified(tier) {
			revoked := c.tierChange("Revoking", a, a.TierIfRevoked(tier))
			offer("revoke", "Revoke", "Turn down "+titleOf(a)+", and change its tier from "+revoked.From+" to "+cmp.Or(revoked.To, "none")+"?")
		}
		v.Earlier, err = c.Registry.LatestVerdict(c.ctx, a)
	case a.Verified(tier):
		v.Change = c.tierChange("Revoking", a, a.TierIfRevoked(tier))
		offer("revoke", "Revoke", "Revoke the verification of "+titleOf(a)+"?")
	case !a.Verification.AskedAt.IsZero():
		v.Change = c.tierChange("Approving", a, cmp.Or(tier, a.Tier))
		offer("approve", "Approve after all", "Approve "+titleOf(a)+", whose request was "+string(a.Verification.State)+"?")
	}
	return v, err
}

// keptAfterRejection names the limits that a has from a tier, which a rejection does not touch.
func (c *call) keptAfterRejection(a registry.Application) string {
	tier := c.explainRequest(weir.Request{Application: a.ID, Tier: a.Tier}).Tier
	limits := c.limitsOfTier(tier)
	if limits == "" {
		return ""
	}
	return "It keeps the tier " + tier + ", and so " + limits + ": a rejection changes no tier."
}

// limitsOfTier is such as "600/minute in default, 5/minute in reports", or empty.
func (c *call) limitsOfTier(tier string) string {
	var all []string
	for _, b := range c.file.Budgets {
		if b.Tiers[tier] != "" && b.Mode != weir.Off {
			all = append(all, b.Tiers[tier]+" in "+b.Name)
		}
	}
	return strings.Join(all, ", ")
}

// tierChange compares the tiers in force, which the policy's assign or an override may have the last word on.
func (c *call) tierChange(verb string, a registry.Application, to string) *tierChange {
	inForce := func(tier string) string { return c.explainRequest(weir.Request{Application: a.ID, Tier: tier}).Tier }
	change := &tierChange{Verb: verb, From: inForce(a.Tier), To: inForce(to)}
	for _, b := range c.file.Budgets {
		from, to := cmp.Or(b.Tiers[change.From], b.Limit, "unlimited"), cmp.Or(b.Tiers[change.To], b.Limit, "unlimited")
		if from != to && b.Mode != weir.Off {
			change.Limits = append(change.Limits, limitChange{b.Name, from, to})
		}
	}
	return change
}

// disagreement explains a tier that is not the one which the state of the verification suggests.
func (c *call) disagreement(a registry.Application) string {
	switch state, tier := a.Verification.State, c.verifiedTier(); {
	case state == registry.Approved && a.Tier != tier:
		return fmt.Sprintf("It is approved, but its tier is %s: that was set directly afterwards, or was the one that the policy gave at the time.", a.Tier)
	case state == registry.Approved || a.Tier == "":
		return ""
	case a.Tier == tier:
		return fmt.Sprintf("It has the tier %s without an approval in force: that was set directly, or by an import.", tier)
	case state == registry.Revoked:
		return fmt.Sprintf("It keeps the tier %s, which was set directly and does not depend on verification.", a.Tier)
	}
	return ""
}
