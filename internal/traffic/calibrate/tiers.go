package calibrate

import (
	"slices"

	"github.com/weir/weir"
)

// hasBasePeriods reports whether s is a tier that had the periods of its budget's own limit.
// It then keeps to them, since only so does a change of tier keep what was spent.
func (s *subject) hasBasePeriods() bool {
	return s.base != nil && slices.EqualFunc(s.had, s.base.had, func(a, b weir.Limit) bool { return a.Period == b.Period })
}

// isLift reports whether s is a tier that allowed at least what its budget's own limit did.
// Its counts are then never set below the budget's.
func (s *subject) isLift() bool {
	return s.base != nil && (len(s.had) == 0 || len(s.base.had) > 0 && !tighter(s.had, s.base.had))
}

// tighter reports whether a allows less than b in some period that both limit.
func tighter(a, b []weir.Limit) bool {
	return slices.ContainsFunc(a, func(x weir.Limit) bool {
		return slices.ContainsFunc(b, func(y weir.Limit) bool { return x.Period == y.Period && x.Count < y.Count })
	})
}
