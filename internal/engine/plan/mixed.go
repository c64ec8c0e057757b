package plan

import (
	"slices"
	"sync"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/answer"
	"github.com/weir/weir/policy"
)

// A mixture says where each kind of a budget's limits comes from, for a caller who has overrides.
type mixture struct {
	tier *TierLimits
	// byKind has the limits of the override that replaces that kind, or nil.
	byKind [policy.InFlight + 1]*TierLimits
	// monthStarts is an override's, or 0.
	monthStarts int
}

// mixtures are compiled as requests meet them, since there could be one for each
// tier and each pair of overrides. Only callers whom overrides name can add one.
type mixtures struct {
	mu       sync.RWMutex
	compiled map[mixture]*TierLimits
}

// add gives an override the kinds that it names, unless an earlier one has them. "unlimited" names all.
func (m *mixture) add(override *TierLimits) {
	for kind := range m.byKind {
		if m.byKind[kind] == nil && (override.Live == nil || override.Live.of(policy.LimitKind(kind)) != nil) {
			m.byKind[kind] = override
		}
	}
}

func (s LimitSet) of(kind policy.LimitKind) *Group {
	if i := slices.IndexFunc(s, func(g *Group) bool { return g.Kind == kind }); i >= 0 {
		return s[i]
	}
	return nil
}

func (b *Budget) mixed(m mixture) *TierLimits {
	b.mixtures.mu.RLock()
	limits := b.mixtures.compiled[m]
	b.mixtures.mu.RUnlock()
	if limits != nil {
		return limits
	}

	// An override would win over a trial too, so a trial keeps only the other kinds.
	limits = new(TierLimits)
	for i, override := range m.byKind {
		kind, from := policy.LimitKind(i), override
		if from == nil {
			from = m.tier
		}
		if g := from.Live.of(kind); g != nil {
			limits.Live = append(limits.Live, g.WithMonthStarts(m.monthStarts))
		}
		if g := from.Trial.of(kind); g != nil {
			limits.Trial = append(limits.Trial, g.WithMonthStarts(m.monthStarts))
		}
	}
	limits.Live = b.reworded(limits.Live)

	b.mixtures.mu.Lock()
	defer b.mixtures.mu.Unlock()
	if b.mixtures.compiled == nil {
		b.mixtures.compiled = map[mixture]*TierLimits{}
	}
	b.mixtures.compiled[m] = limits
	return limits
}

// reworded returns groups that count as those of a set do, and whose headers list just that set.
func (b *Budget) reworded(set LimitSet) (same LimitSet) {
	worded := b.style.Limits(b.Name, set.List())
	for _, g := range set {
		var own []answer.Limit
		own, worded = worded[:len(g.Limits)], worded[len(g.Limits):]
		twin := g.twin()
		twin.Limits = own
		same = append(same, twin)
	}
	return same
}

// WithMonthStarts returns g with a monthly quota that turns on that day. For 0 it returns g.
func (g *Group) WithMonthStarts(day int) *Group {
	monthly := slices.IndexFunc(g.Stored.Rules, func(r algorithm.Rule) bool { return r.Kind == algorithm.Quota && r.Period == algorithm.Month })
	if day == 0 || monthly < 0 {
		return g
	}
	twin := g.twin()
	twin.Stored.Rules[monthly].Period = algorithm.MonthFrom(day)
	return twin
}

// twin returns a copy of g that shares its state.
func (g *Group) twin() *Group {
	twin := *g
	twin.Stored = g.Stored.With(slices.Clone(g.Stored.Rules)...)
	twin.Stored.Owner = &twin
	return &twin
}
