package storetest

import (
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

var (
	anyPeriod = rapid.OneOf(
		rapid.SampledFrom([]int64{second, 2 * second, 7 * second, minute, algorithm.MaxPeriod}),
		rapid.Map(rapid.Int64Range(1, algorithm.MaxPeriod/second), func(n int64) int64 { return n * second }),
	)
	smallCount = rapid.Int64Range(1, 12)
	largeCount = rapid.Map(rapid.Int64Range(0, algorithm.MaxCount-1), func(n int64) int64 { return algorithm.MaxCount - n })
)

// rarely is true about one time in n.
func rarely(t *rapid.T, n uint64, label string) bool {
	// rapid favours the ends of a range, which the remainder evens out.
	return rapid.Uint64().Draw(t, label)%n == n-1
}

// drawRules draws rules for some of the periods, so that the budgets of one
// timeline share some state and not all.
func drawRules(t *rapid.T, kind algorithm.Kind, periods []int64, count *rapid.Generator[int64]) []algorithm.Rule {
	chosen := rapid.SliceOfNDistinct(rapid.SampledFrom(periods), 1, min(4, len(periods)), rapid.ID).Draw(t, "periods")
	var rules []algorithm.Rule
	for _, period := range slices.Sorted(slices.Values(chosen)) {
		r := Rule(kind, count.Draw(t, "count"), period)
		if kind == algorithm.Bucket && rapid.Bool().Draw(t, "has a burst") {
			r.Capacity = min(count.Draw(t, "burst"), algorithm.MaxPeriod/period*r.Count)
		}
		rules = append(rules, r)
	}
	return rules
}

// DrawPause draws how far the clock moves between two requests. It favours the
// instants around a window's turn and around the last reset that was given.
func DrawPause(t *rapid.T, now, period, reset int64) int64 {
	pauses := []int64{0, 0, 0, 1, reset - 1, reset, period - now%period - 1, period - now%period, period - 1, period, 2 * period}
	if i := rapid.IntRange(0, len(pauses)+3).Draw(t, "kind of pause"); i < len(pauses) {
		return max(pauses[i], 0)
	}
	return rapid.Int64Range(0, period).Draw(t, "pause")
}

func matchesModel(t *testing.T, s subject, kinds ...algorithm.Kind) {
	principals := []store.Principal{{Person: "u1"}, {Person: "u1"}, {Address: netip.MustParseAddr("203.0.113.7")}}
	Check(t, func(t *rapid.T) {
		periods := rapid.SliceOfNDistinct(anyPeriod, 1, 5, rapid.ID).Draw(t, "all periods")
		count := rapid.SampledFrom([]*rapid.Generator[int64]{smallCount, largeCount, rapid.OneOf(smallCount, largeCount)}).Draw(t, "counts")
		name := Name()
		var live, trial []*store.Budget
		for _, tier := range []string{"", "a", "b"} {
			kind := rapid.SampledFrom(kinds).Draw(t, "kind")
			live = append(live, &store.Budget{Category: name, Tier: tier, Rules: drawRules(t, kind, periods, count)})
			trial = append(trial, &store.Budget{Category: name, Tier: tier, Trial: true, Rules: drawRules(t, kind, periods, count)})
		}
		if rarely(t, 5, "a tier is closed") {
			r := &live[2].Rules[rapid.IntRange(0, len(live[2].Rules)-1).Draw(t, "closed rule")]
			r.Count, r.Capacity = 0, 0
		}

		var model Model
		var last store.Answer
		tier := 0
		s.clock.Store(Start + rapid.Int64Range(0, minute).Draw(t, "start"))
		for step := range 50 {
			if rarely(t, 5, "tier changes") {
				tier = rapid.IntRange(0, 2).Draw(t, "tier")
			}
			r := rapid.SampledFrom(live[tier].Rules).Draw(t, "rule")
			now := s.clock.Add(DrawPause(t, s.clock.Load(), r.Period, last.Live.Reset))
			q := store.Query{
				Principal: rapid.SampledFrom(principals).Draw(t, "principal"),
				Live:      live[tier], Trial: trial[tier],
				Cost: max(1, rapid.SampledFrom([]int64{1, 1, 2, r.Capacity / 3, last.Live.Remaining, last.Live.Remaining + 1, r.Capacity}).Draw(t, "cost")),
				Peek: rarely(t, 7, "peek"),
			}
			switch {
			case rarely(t, 23, "reset"):
				budgets := rapid.SampledFrom([][]*store.Budget{live, trial, slices.Concat(live, trial)}).Draw(t, "budgets")
				s.reset(t, q.Principal, budgets...)
				model.Reset(q.Principal, budgets)
			case rarely(t, 7, "live only"):
				q.Trial = nil
			case rarely(t, 11, "trial only"):
				q.Live = nil
			}
			last = s.decide(t, q)
			want := model.Decide(q, now)
			if want.Seq = last.Seq; last != want {
				t.Fatalf("step %d: cost %d, peek %t\nlive  %+v\ntrial %+v\ngot  %+v\nwant %+v", step, q.Cost, q.Peek, q.Live, q.Trial, last, want)
			}
		}
	})
}

func clockStepsBack(t *testing.T, s subject, kind algorithm.Kind) {
	Check(t, func(t *rapid.T) {
		b := &store.Budget{Category: Name(), Rules: drawRules(t, kind, []int64{second, 7 * second, minute}, smallCount)}
		q := store.Query{Live: b, Cost: 1}
		var v algorithm.Verdict
		var charged, allowance int64
		s.clock.Store(Start + rapid.Int64Range(0, minute).Draw(t, "start"))
		for range rapid.IntRange(1, 10).Draw(t, "requests") {
			now := s.clock.Add(DrawPause(t, s.clock.Load(), b.Rules[0].Period, v.Reset))
			if v = s.decide(t, q).Live; v.Result == algorithm.Pass {
				charged, allowance = now, v.Remaining
			}
		}

		// However the clock wanders behind the last charge, only what remained then passes.
		for _, back := range append(rapid.SliceOfN(rapid.Int64Range(1, 3*minute), 1, 3).Draw(t, "steps back"), 0) {
			s.clock.Store(charged - back)
			for v = s.decide(t, q).Live; v.Result == algorithm.Pass; v = s.decide(t, q).Live {
				if allowance--; allowance < 0 {
					t.Fatalf("%d ms back, an extra request passed under %+v", back, b.Rules)
				}
			}
			for wait, want := range map[int64]algorithm.Result{v.Reset - 1: algorithm.Wait, v.Reset: algorithm.Pass} {
				s.clock.Store(charged - back + wait)
				if got := s.decide(t, store.Query{Live: b, Cost: 1, Peek: true}).Live; got.Result != want {
					t.Fatalf("%d ms back, the wait was %d ms, and after %d: got %+v", back, v.Reset, wait, got)
				}
			}
		}
		if allowance != 0 {
			t.Fatalf("%d that remained were lost under %+v", allowance, b.Rules)
		}
	})
}
