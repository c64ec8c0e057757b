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
	// ReadsTokens is set if it is settled from "llm".
	ReadsTokens bool
	// SpreadBy is the parts of the key by which a Redis Cluster spreads the counts
	// over its masters. With none, they are all on one.
	SpreadBy []string
}

// WaitsForReserves reports whether a request waits for others to be settled, where only their reserves would refuse it.
func (b *BudgetInfo) WaitsForReserves() bool { return b.Settle != nil && len(b.Settle.KeepOn) > 0 }
