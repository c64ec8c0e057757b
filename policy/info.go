package policy

import "time"

// A BudgetKind tells apart the parts of a policy that have limits.
type BudgetKind uint8

// The kinds.
const (
	EdgeBudget BudgetKind = iota + 1
	CategoryBudget
	NamedBudget
)

// A BudgetInfo describes the edge, a category or a named budget, with every
// default worked out. Its maps and slices are the Limiter's own: do not modify them.
type BudgetInfo struct {
	Name string
	Kind BudgetKind
	Budget
	// Limits and Trials are parsed, by kind and rising period, for each tier that is
	// listed and for "", which stands for the rest. None means unlimited.
	Limits, Trials map[string][]Limit
	// QuotaPeriods has the period of each quota that anyone has, overrides included, the longest first.
	QuotaPeriods []time.Duration
	// SpreadBy is the parts of the key by which a Redis Cluster spreads the counts
	// over its masters. With none, they are all on one.
	SpreadBy []string
}
