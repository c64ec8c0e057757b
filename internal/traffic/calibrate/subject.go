package calibrate

import (
	"cmp"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/traffic/trace"
)

// A subject is one set of limits to calibrate: the edge's, a category's, a named
// budget's, or a tier's in one of those.
type subject struct {
	*Finding
	run    *run
	budget *weir.BudgetInfo
	tier   string
	tiers  []*subject // of the budget, if this is its own limit
	base   *subject   // the budget's own limit, if this is a tier

	// The policy's limits are in had if they can be replayed, and otherwise in kept.
	had, kept  []weir.Limit
	leastCount int
	traffic    traffic

	// What the logs say of the requests that meet it.
	unended                           int // those with no duration, where that matters
	lackedKey, anyStatus, anyRealCost bool
	busyMinutes, episodes             int // of principals that do not fail; episodes are by day
	busiest, madeUpBy                 []keyPeak

	calibrated   []*period              // those whose counts it sets, the main one first
	limits       []weir.Limit           // the recommendation so far
	thin         bool                   // there is too little traffic, and no limit to keep
	peaks        map[*period]dailyPeaks // ordinary ones
	outliers     []episode
	asideRefused map[uint32]int // by principal
}

func (r *run) newSubject(b *weir.BudgetInfo, base *subject, tier, limit string) *subject {
	s := &subject{
		Finding: &Finding{Algorithm: b.Algorithm, Sampled: r.sampled, SetBy: []Episode{}, Outliers: []Outlier{}, Prices: []Price{}, Busiest: []PrincipalPeak{}},
		run:     r, budget: b, base: base, tier: tier, leastCount: leastCount(&r.router.policy, b),
	}
	all, _ := weir.ParseLimits(limit) // none, if it is empty
	for _, l := range byPeriod(all) {
		// With whole-second times, requests that followed each other seem to overlap.
		if isQuota(l) || l.Kind == weir.InFlight && (!r.trace.HasDurations() || r.trace.WholeSeconds()) {
			s.kept = append(s.kept, l)
		} else {
			s.had = append(s.had, l)
		}
	}
	if limit != "" {
		s.Current = join(all)
	}
	s.traffic = newTraffic(r, b, s.had)
	return s
}

func (s *subject) isEdge() bool  { return s.budget.Kind == weir.EdgeBudget }
func (s *subject) isNamed() bool { return s.budget.Kind == weir.NamedBudget }

// text joins limits with those that are kept.
func (s *subject) text(limits []weir.Limit) string {
	return join(byPeriod(slices.Concat(limits, s.kept)))
}

// leastCount is the least that leaves all of a budget's routes usable.
func leastCount(p *weir.Policy, b *weir.BudgetInfo) int {
	if b.Settle != nil && b.Settle.Reserve != nil {
		return max(*b.Settle.Reserve, 1)
	}
	cost := 1
	for _, r := range p.Routes {
		category := cmp.Or(r.Category, "default")
		if b.Kind == weir.CategoryBudget && category == b.Name || b.Kind == weir.NamedBudget && (b.Categories == nil || slices.Contains(b.Categories, category)) {
			cost = max(cost, r.Cost)
		}
	}
	return cost
}

// add takes the requests in time order.
func (s *subject) add(e *trace.Event, key uint32, to *routing) {
	r := request{time: e.Time, principal: to.principal, asked: to.cost}
	if s.isEdge() {
		r.asked = 1
	}
	r.cost = r.asked
	if s.budget.Settle != nil {
		r.cost = s.finalCost(e, r.asked)
		if s.budget.Settle.Reserve != nil {
			r.asked = s.leastCount
		}
	}
	if s.traffic.finishes && !e.Unseen {
		r.duration = e.Duration.Milliseconds()
		if !e.HasDuration && !e.AddedCost {
			s.unended++
		}
	}
	if e.AddedCost {
		r.asked = 0
	} else {
		s.Requests++
	}
	s.traffic.add(key, &r)
}

// finalCost is what a request comes to in a settled budget: see [weir.Pending.Finish].
// Peaks are measured by it, and the proof is by the Limiter.
func (s *subject) finalCost(e *trace.Event, cost int) int {
	settle, reserve := s.budget.Settle, cost
	if settle.Reserve != nil {
		reserve = *settle.Reserve
	}
	i := slices.IndexFunc(e.Settled, func(c logs.Settlement) bool { return c.Budget == s.budget.Name })
	s.anyStatus, s.anyRealCost = s.anyStatus || e.Status != 0, s.anyRealCost || i >= 0 || e.AddedCost
	switch {
	case e.AddedCost:
		return cost
	case len(settle.KeepOn) > 0 && e.Status != 0 && !slices.Contains(settle.KeepOn, e.Status):
		return 0
	case i >= 0:
		return int(min(e.Settled[i].Cost, maxCount))
	case len(settle.KeepOn) == 0 && e.Status >= 400:
		return 0
	default:
		return reserve
	}
}
