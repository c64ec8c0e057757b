package weir

import "github.com/weir/weir/internal/engine/plan"

// An Explanation says which parts of the policy apply to a request.
type Explanation struct {
	// Route is the index of the route that matched, or -1.
	Route int
	// Exempt is set for an exempt route.
	Exempt bool
	// Ambiguous is set when the path would be charged differently uncleaned.
	Ambiguous bool
	Resource  string
	Cost      int

	// IdentityRequired is set if a request with no identity gets 401, or would in shadow.
	IdentityRequired bool

	Principal Principal
	Tier      string
	// Overrides are the indexes of those that match, the one that wins first.
	// If that blocks or exempts the caller, no limit below is consulted.
	Overrides []int

	// Category is empty when none applies, and so then are the next four.
	Category  string
	Mode      Mode
	Algorithm Algorithm
	// Limits and Trial are the tier's, by rising period. None means unlimited.
	Limits, Trial []Limit

	// Budgets are the named budgets that the request meets, by name.
	Budgets []BudgetExplanation
}

// A BudgetExplanation says how a named budget applies to a request.
type BudgetExplanation struct {
	Name string
	// Applies is false if the request lacks a part of the key.
	Applies       bool
	Key           Key
	Limits, Trial []Limit
}

// Explain says which route, budgets and limits apply to r. It touches no store,
// and does not call r.Identify.
func (l *Limiter) Explain(r Request) (Explanation, error) {
	var d Decision
	var c plan.Caller
	to, ambiguous, err := l.route(&r, &d, &c)
	if err != nil {
		return Explanation{}, err
	}
	overrides := d.identify(&c, &r, r.Tier, nil)
	e := Explanation{
		Route:     to.Route,
		Exempt:    to.Route >= 0 && c.Plan.Policy.Routes[to.Route].Exempt,
		Ambiguous: ambiguous != "",
		Resource:  d.Resource,
		Cost:      d.Cost,
		Principal: d.Principal,
		Tier:      d.Tier,
	}
	e.IdentityRequired = to.IdentityRequired && to.IdentityMode != Off
	for _, o := range overrides {
		e.Overrides = append(e.Overrides, o.Index)
	}
	if b := to.Category; b != nil {
		limits := b.LimitsFor(d.Tier, overrides)
		e.Category, e.Mode, e.Algorithm = b.Name, b.Mode, b.Algorithm
		e.Limits, e.Trial = limits.Live.List(), limits.Trial.List()
	}
	for _, b := range to.Budgets {
		if b.Kind != NamedBudget || b.IsFreeFor(r.Method) {
			continue
		}
		limits := b.LimitsFor(d.Tier, overrides)
		explained := BudgetExplanation{Name: b.Name, Limits: limits.Live.List(), Trial: limits.Trial.List()}
		if key, ok := c.Key(b); ok {
			explained.Key, explained.Applies = b.ReadKey(key)
		}
		e.Budgets = append(e.Budgets, explained)
	}
	return e, nil
}
