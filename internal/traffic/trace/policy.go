package trace

import (
	"maps"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/keypart"
)

// Fit returns a policy that asks for nothing which the logs never have. That no request
// has a field says only that it was not logged. So a budget that is counted by it is
// skipped, where a principal would stand in, and identity is required only if some have one.
func (t *Trace) Fit(p weir.Policy) weir.Policy {
	neverLogged := func(text string) bool {
		part, _ := keypart.Parse(text) // a Limiter checks it
		_, missing := t.MissingField(part)
		return missing
	}
	p.Budgets = maps.Clone(p.Budgets)
	for name, b := range p.Budgets {
		if slices.ContainsFunc(b.Per, neverLogged) {
			b.WhenMissing = weir.Skip
			p.Budgets[name] = b
		}
	}
	if neverLogged("application") && neverLogged("person") {
		p.IdentityRequired, p.Categories = nil, maps.Clone(p.Categories)
		for name, c := range p.Categories {
			c.IdentityRequired = nil
			p.Categories[name] = c
		}
	}
	return p
}
