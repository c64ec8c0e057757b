package plan

import (
	"maps"
	"slices"

	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/policy"
)

// A CORS preflight has no credential, and comes before a request that is counted in its
// own right. Where no edge stops it, it has to meet some limit. But it must not spend what
// others share, nor hold a browser in a high tier to the limits of an anonymous caller.

// preflightLimits returns the limits of b that a preflight meets.
func (b *Budget) preflightLimits(overrides []*Override) TierLimits {
	if b.Settle != nil || b.Parts != store.Principal && b.Parts != "address" {
		return TierLimits{}
	}
	limits := b.LimitsFor(b.quickestTier, overrides)
	return TierLimits{Live: limits.Live.ratesIfAny(), Trial: limits.Trial.ratesIfAny()}
}

// ratesIfAny returns the set's rates, or the whole set if it has none.
func (s LimitSet) ratesIfAny() LimitSet {
	if len(s) > 1 && s[0].Kind == policy.PerPeriod {
		return s[:1]
	}
	return s
}

// findQuickestTier returns the tier with the highest sustained rate, of those that have one.
func (b *Budget) findQuickestTier() (quickest string) {
	highest := 0.0
	for _, tier := range slices.Sorted(maps.Keys(b.Limits)) {
		sustained := 0.0
		for _, limit := range b.Limits[tier] { // by rising period, so the last rate is the sustained one
			if limit.Kind == policy.PerPeriod {
				sustained = float64(limit.Count) / limit.Period.Seconds()
			}
		}
		if sustained > highest {
			quickest, highest = tier, sustained
		}
	}
	return quickest
}
