package trace

import (
	"maps"

	"github.com/weir/weir"
)

// Fit returns a policy that asks for nothing which the logs never have. That no request
// has a field says only that it was not logged. So a budget that is counted by it is
// skipped, where a principal would stand in, and identity is required only if some have one.
func (t *Trace) Fit(p weir.Policy) weir.Policy {
	p.Budgets = maps.Clone(p.Budgets)
	for name, b := range p.Budgets {
		if t.MissingField(b.Per...) != "" {
			b.WhenMissing = weir.Skip
			p.Budgets[name] = b
		}
	}
	if !t.Identified() {
		p.IdentityRequired, p.Categories = nil, maps.Clone(p.Categories)
		for name, c := range p.Categories {
			c.IdentityRequired = nil
			p.Categories[name] = c
		}
	}
	return p
}
