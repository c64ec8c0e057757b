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
	return rewrite.Policy(cmp.Or(name, "policy"), source, func(p *weir.Policy) {
		proposeEdge(p, r.Edge)
		for name, found := range r.Categories {
			proposeCategory(p, name, found)
		}
		for name, found := range r.Budgets {
			b := p.Budgets[name]
			propose(p, &b, found, true)
			p.Budgets[name] = b
		}
	})
}

// tighterPolicy returns what Policy wrote, with f's tighter limit in place of the recommended one, and its overrides.
func tighterPolicy(policy []byte, r *calibrate.Result, f *calibrate.Finding) ([]byte, error) {
	swap := func(other *calibrate.Finding) *calibrate.Finding {
		if other != f {
			return other
		}
		return &calibrate.Finding{Recommended: f.Tighter.Limit, Basis: f.Basis, Changed: true}
	}
	swapIn := func(budgets map[string]*calibrate.Category) map[string]*calibrate.Category {
		all := map[string]*calibrate.Category{}
		for name, b := range budgets {
			all[name] = &calibrate.Category{Finding: *swap(&b.Finding), Tiers: map[string]*calibrate.Finding{}}
			for tier, ofTier := range b.Tiers {
				all[name].Tiers[tier] = swap(ofTier)
			}
		}
		return all
	}
	policy, err := Policy(policy, "", &calibrate.Result{Categories: swapIn(r.Categories), Budgets: swapIn(r.Budgets), Edge: swap(r.Edge)})
	if err != nil || len(f.Tighter.Overrides) == 0 {
		return policy, err
	}
	return rewrite.AddOverrides("policy", policy, f.Tighter.Overrides)
}

func proposesChange(f *calibrate.Finding) bool {
	return f != nil && f.Changed && (f.Basis == calibrate.Measured || f.Basis == calibrate.Rough)
}

func proposeEdge(p *weir.Policy, f *calibrate.Finding) {
	e := &p.Edge
	switch mode := cmp.Or(e.Mode, p.Mode, weir.Enforce); {
	case f == nil:
	case e.Limit == "" && e.Trial == "":
		if (entry{Finding: f}).Measured() {
			// With no mode of its own, it is enforced along with the policy.
			e.Limit = f.Recommended
			if mode != weir.Shadow {
				e.Mode = weir.Shadow
			}
		}
	case !proposesChange(f):
	case mode == weir.Enforce:
		e.Trial = f.Recommended
	case mode == weir.Off:
		e.Limit, e.Mode = f.Recommended, weir.Shadow
	default:
		e.Limit = f.Recommended
	}
}

func proposeCategory(p *weir.Policy, name string, found *calibrate.Category) {
	c, listed := p.Categories[name]
	b := weir.Budget{Limit: c.Limit, Tiers: c.Tiers, Trial: c.Trial, Mode: c.Mode, Pinned: c.Pinned}
	if !propose(p, &b, found, listed) {
		return
	}
	if p.Categories == nil {
		p.Categories = make(map[string]weir.Category)
	}
	c.Limit, c.Tiers, c.Trial, c.Mode = b.Limit, b.Tiers, b.Trial, b.Mode
	p.Categories[name] = c
}

// propose reports whether it changed c. listed says that the policy has it already.
func propose(p *weir.Policy, c *weir.Budget, found *calibrate.Category, listed bool) bool {
	limit, tiers, changed := cmp.Or(c.Limit, "unlimited"), maps.Clone(c.Tiers), false
	if proposesChange(&found.Finding) && found.Recommended != limit {
		limit, changed = found.Recommended, true
	}
	for tier := range tiers {
		if f := found.Tiers[tier]; proposesChange(f) {
			tiers[tier], changed = f.Recommended, true
		}
	}
	if !changed || c.Pinned {
		return false
	}
	switch mode := cmp.Or(c.Mode, p.Mode, weir.Enforce); {
	case mode == weir.Enforce && listed:
		// A trial stands in for all of the limits, so it has the unchanged ones too.
		c.Trial = weir.Trial{Limit: limit, Tiers: tiers}
	case mode == weir.Shadow:
		c.Limit, c.Tiers = limit, tiers
	default:
		c.Limit, c.Tiers, c.Mode = limit, tiers, weir.Shadow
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
