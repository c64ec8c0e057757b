package report

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/rewrite"
	"github.com/weir/weir/internal/traffic/calibrate"
	"github.com/weir/weir/internal/traffic/endpoints"
)

// Policy returns the policy file in source with r's recommendations, and its
// comments and layout kept. A nil source stands for [calibrate.DefaultPolicy].
// Name is the file's, for errors.
//
// Every proposed limit starts in shadow, and what was enforced stays so: an
// enforced category, budget or edge gets its recommendation as a trial.
func Policy(source []byte, name string, r *calibrate.Result) ([]byte, error) {
	if source == nil {
		source = startingPolicy(r.Discovered)
	}
	return propose(source, cmp.Or(name, "policy"), r, nil)
}

// tighterPolicy returns what Policy wrote, with f's tighter limit in place of the recommended one, and its overrides.
func tighterPolicy(policy []byte, r *calibrate.Result, f *calibrate.Finding) ([]byte, error) {
	policy, err := propose(policy, "policy", r, f)
	if err != nil || len(f.Tighter.Overrides) == 0 {
		return policy, err
	}
	return rewrite.AddOverrides("policy", policy, f.Tighter.Overrides)
}

func propose(source []byte, name string, r *calibrate.Result, tighter *calibrate.Finding) ([]byte, error) {
	return rewrite.Policy(name, source, func(policy *weir.Policy) {
		p := proposer{policy, tighter}
		p.editEdge(r.Edge)
		for name, found := range r.Categories {
			p.editCategory(name, found)
		}
		for name, found := range r.Budgets {
			b := policy.Budgets[name]
			p.editBudget(&b, &found.Finding, found.Tiers, true)
			policy.Budgets[name] = b
		}
	})
}

// A proposer puts findings in a policy. It edits the edge and the categories as if they were budgets.
type proposer struct {
	policy  *weir.Policy
	tighter *calibrate.Finding // the one, if any, whose tighter limit is proposed
}

// limit returns what a finding proposes in place of the current limit, or else that.
func (p proposer) limit(f *calibrate.Finding, current string) string {
	switch {
	case f != nil && f == p.tighter:
		return f.Tighter.Limit
	case f != nil && f.Changed && (f.Basis == calibrate.Measured || f.Basis == calibrate.Rough):
		return f.Recommended
	}
	return current
}

func (p proposer) editEdge(f *calibrate.Finding) {
	e := &p.policy.Edge
	listed := e.Limit != "" || e.Trial != ""
	b := weir.Budget{Limit: e.Limit, Trial: weir.Trial{Limit: e.Trial}, Mode: e.Mode}
	if f != nil && (listed || (entry{Finding: f}).Measured()) && p.editBudget(&b, f, nil, listed) {
		e.Limit, e.Trial, e.Mode = b.Limit, b.Trial.Limit, b.Mode
	}
}

func (p proposer) editCategory(name string, found *calibrate.Category) {
	c, listed := p.policy.Categories[name]
	b := weir.Budget{Limit: c.Limit, Tiers: c.Tiers, Trial: c.Trial, Mode: c.Mode, Pinned: c.Pinned}
	if !p.editBudget(&b, &found.Finding, found.Tiers, listed) {
		return
	}
	if p.policy.Categories == nil {
		p.policy.Categories = make(map[string]weir.Category)
	}
	c.Limit, c.Tiers, c.Trial, c.Mode = b.Limit, b.Tiers, b.Trial, b.Mode
	p.policy.Categories[name] = c
}

// editBudget reports whether it changed b. listed says that the policy has it already.
func (p proposer) editBudget(b *weir.Budget, own *calibrate.Finding, byTier map[string]*calibrate.Finding, listed bool) bool {
	current := cmp.Or(b.Limit, "unlimited")
	limit, tiers := p.limit(own, current), maps.Clone(b.Tiers)
	for tier := range tiers {
		tiers[tier] = p.limit(byTier[tier], tiers[tier])
	}
	switch mode := cmp.Or(b.Mode, p.policy.Mode, weir.Enforce); {
	case b.Pinned, limit == current && maps.Equal(tiers, b.Tiers):
		return false
	case mode == weir.Enforce && listed:
		// A trial stands in for all of the limits, so it has the unchanged ones too.
		b.Trial = weir.Trial{Limit: limit, Tiers: tiers}
	case mode == weir.Shadow:
		b.Limit, b.Tiers = limit, tiers
	default:
		b.Limit, b.Tiers, b.Mode = limit, tiers, weir.Shadow
	}
	return true
}

// startingPolicy writes [calibrate.DefaultPolicy] as a file in shadow mode.
func startingPolicy(discovered *endpoints.Proposal) []byte {
	p := calibrate.DefaultPolicy(discovered)
	b := bytes.NewBufferString(`# Limits from "weir calibrate". Shadow mode refuses nothing: it only records
# what would be refused. Once that looks right, change it to "mode: enforce".
version: 1
mode: shadow

# Until weir is told whom a request is from, it counts by address. If the logs
# named people or applications, name the same ones here, for example:
#
# identity:
#   - header:
#       person: X-User-Id
#       from: [10.0.0.0/8]  # the gateway that sets the header
#
# Behind a gateway or a load balancer, list it too, or the edge takes all of its
# callers for one:
#
# trusted_proxies: [10.0.0.0/8]

# Each principal has its own budget in each category.
categories:
`)
	for _, name := range slices.Sorted(maps.Keys(p.Categories)) {
		fmt.Fprintf(b, "  %s:\n    limit: %s\n", name, p.Categories[name].Limit)
	}
	discovered = cmp.Or(discovered, &endpoints.Proposal{})
	if len(discovered.Timeouts) > 0 {
		b.WriteString(`
# Each timeout is well above the slowest request in the logs. A resource has a
# mode of its own: in shadow it only records what it would cut off.
resources:
`)
		for _, name := range slices.Sorted(maps.Keys(discovered.Timeouts)) {
			fmt.Fprintf(b, "  %s:\n    mode: shadow\n    timeout: %ds\n", name, discovered.Timeouts[name])
		}
	}
	b.WriteString("\n# The first match wins.\nroutes:\n")
	for i, r := range p.Routes {
		to := "category: " + r.Category
		if r.Exempt {
			to = "exempt: true"
		} else if r.Resource != "" {
			to += ", resource: " + r.Resource
		}
		if i < len(discovered.Routes) {
			fmt.Fprintf(b, "  # %s\n", discovered.Routes[i].Reason)
		}
		fmt.Fprintf(b, "  - {match: %q, %s}\n", r.Match, to)
	}
	return b.Bytes()
}
