package plan

import (
	"net/http"
	"net/netip"

	"github.com/weir/weir/policy"
)

// A Caller is all that chooses a request's limits and makes its keys.
type Caller struct {
	Plan      *Plan
	Principal policy.Principal
	Tier      string
	Values    policy.Values
	Address   netip.Addr

	// Route is the index of the one that Path matched, or -1.
	Route                     int
	Method, Host, Path, Query string
	Header                    http.Header
}

// Principal gives one spelling to all the ways of naming a principal.
func (p *Plan) Principal(application, person string, address netip.Addr) policy.Principal {
	switch {
	case person != application:
		return policy.Principal{Application: application, Person: person}
	case application != "":
		return policy.Principal{Application: application}
	default:
		return policy.Principal{Address: p.network(address)}
	}
}

// network returns the address that stands for everyone who shares a's budget.
func (p *Plan) network(a netip.Addr) netip.Addr {
	a = a.Unmap()
	if !a.Is6() {
		return a
	}
	prefix, _ := a.Prefix(p.Policy.IPv6Prefix) // the length was checked with the policy
	return prefix.Addr()
}

// Overrides appends to an empty list those that match the caller now, with the one that wins first.
func (c *Caller) Overrides(list []*Override, now int64) []*Override {
	if c.Plan.overrides == nil {
		return nil
	}
	return c.Plan.overrides.appendMatches(list, &c.Principal, c.Address, c.Values, now)
}

// ChooseTier gives the caller the tier of the first override that has one. Failing that
// it keeps its own, and with none it gets the policy's. It reports whether it came to that.
func (c *Caller) ChooseTier(overrides []*Override) (assigned bool) {
	for _, o := range overrides {
		if o.Tier != "" {
			c.Tier = o.Tier
			return false
		}
	}
	if c.Tier != "" || len(c.Plan.assign) == 0 {
		return false
	}
	application, person := c.Principal.Application, c.Principal.Person
	for _, a := range [...]policy.Assignee{{Application: application, Person: person}, {Person: person}, {Application: application}} {
		if tier, ok := c.Plan.assign[a]; ok {
			c.Tier = tier
			return true
		}
	}
	return false
}
