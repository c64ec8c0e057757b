package storetest

import (
	"net/netip"
	"slices"
	"strconv"
	"testing"
	"time"
	_ "time/tzdata" // for a machine with no zone files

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

// A drawnBudget is one budget of a timeline, under each of three tiers.
type drawnBudget [3]*store.Budget

func drawBudgets(t *rapid.T, kinds []algorithm.Kind) []drawnBudget {
	periods := rapid.SliceOfNDistinct(anyPeriod, 1, 5, rapid.ID).Draw(t, "all periods")
	count := rapid.SampledFrom([]*rapid.Generator[int64]{smallCount, largeCount, rapid.OneOf(smallCount, largeCount)}).Draw(t, "counts")
	var zone *time.Location
	switch kinds[0] {
	case algorithm.InFlight:
		periods, count = []int64{second}, rapid.Int64Range(1, 4)
	case algorithm.Quota:
		count = rapid.OneOf(smallCount, rapid.Just[int64](algorithm.MaxQuota))
		if rapid.Bool().Draw(t, "has a calendar") {
			zone, _ = time.LoadLocation("Europe/Berlin")
			periods = []int64{algorithm.Hour, algorithm.Day, algorithm.Week, algorithm.Month, algorithm.Year}
		}
	}
	name := Name()
	budgets := make([]drawnBudget, rapid.IntRange(1, 3).Draw(t, "budgets"))
	for i := range budgets {
		for tier := range budgets[i] {
			b := Budget(name, drawRules(t, rapid.SampledFrom(kinds).Draw(t, "kind"), periods, count)...)
			b.Tier, b.Trial, b.Common = strconv.Itoa(tier), i == 1, store.Everyone
			if i == 2 {
				b.Name, b.Per = name+"-all", store.Everyone
			}
			for j := range b.Rules {
				b.Rules[j].Zone = zone
			}
			budgets[i][tier] = b
		}
	}
	if closed := budgets[0][2].Rules; rarely(t, 5, "a tier is closed") {
		r := &closed[rapid.IntRange(0, len(closed)-1).Draw(t, "closed rule")]
		r.Count, r.Capacity = 0, 0
	}
	return budgets
}

// matchesModel makes queries of several items that need each other in every way,
// with debts and refunds among them.
func matchesModel(t *testing.T, s subject, kinds ...algorithm.Kind) {
	principals := [][]byte{Person("u1"), Person("u1"), store.AppendPrincipal(nil, "", "", netip.MustParseAddr("203.0.113.7"))}
	Check(t, func(t *rapid.T) {
		var (
			model   Model
			last    algorithm.Verdict
			tier    int
			budgets = drawBudgets(t, kinds)
			times   = []int64{Start}
		)
		s.clock.Store(Start + rapid.Int64Range(0, minute).Draw(t, "start"))
		for step := range 50 {
			if rarely(t, 5, "tier changes") {
				tier = rapid.IntRange(0, 2).Draw(t, "tier")
			}
			r := rapid.SampledFrom(budgets[0][tier].Rules).Draw(t, "rule")
			now := s.clock.Add(DrawPause(t, s.clock.Load(), r.Period, last.Reset))
			cost := max(1, rapid.SampledFrom([]int64{1, 1, 2, r.Capacity / 3, last.Remaining, last.Remaining + 1, r.Capacity}).Draw(t, "cost"))
			q := &store.Query{Peek: rarely(t, 7, "peek")}
			if r.Kind == algorithm.InFlight {
				cost, q.Place, q.Lease = 1, uint64(step), rapid.Int64Range(1, 5*second).Draw(t, "lease")
			}
			if rarely(t, 4, "refund") {
				back := rapid.IntRange(1, min(len(times), 4)).Draw(t, "steps back")
				cost, q.ChargedAt, q.Place = -cost, times[len(times)-back], uint64(step-back)
			}
			times = append(times, now)

			principal, all := rapid.SampledFrom(principals).Draw(t, "principal"), new(store.Query)
			for i, tiers := range budgets {
				key := principal
				if tiers[0].Per == store.Everyone {
					key = Person("")
				}
				it := store.Item{Budget: tiers[tier], Cost: cost, Group: uint8(15 * i), Needs: rapid.SampledFrom([]store.Groups{1, 1 | 1<<30, 1<<15 | 1<<30}).Draw(t, "needs")}
				if !rarely(t, 6, "debt") || model.nearsMostUsed(it.Budget, string(key), cost, now) {
					it.Needs |= 1 << it.Group
				}
				if (cost > 0 || !model.nearsMostUsed(it.Budget, string(key), 0, now)) && !rarely(t, 7, "left out") {
					q.Add(key, it)
				}
				for _, b := range tiers {
					all.Add(key, store.Item{Budget: b})
				}
			}
			if rarely(t, 23, "reset") {
				model.Reset(all)
				if s.store.Reset(t.Context(), all) != nil {
					t.Fatal("Reset failed")
				}
			}
			if len(q.Items) == 0 {
				continue
			}
			got, want := Verdicts(s.decide(t, q)), model.Expected(q)
			for i, it := range q.Items {
				// A shared store sums a log up for an ordinary charge, and no other needs its wait.
				if it.Budget.Rules[0].Kind == algorithm.Log && got[i].Charged && (cost < 0 || got[i].Result != algorithm.Pass) {
					want[i].Rule, want[i].Remaining, want[i].Reset = got[i].Rule, got[i].Remaining, got[i].Reset
				}
				// Nor does it tell how many are held, when asked to free a place that is not.
				if r.Kind == algorithm.InFlight && cost < 0 && got[i].Result == algorithm.Wait {
					want[i].Remaining = got[i].Remaining
				}
				last = got[i]
				if got[i] != want[i] || q.Now != now {
					t.Fatalf("step %d, item %d: %+v under %+v, with %+v\ngot  %+v\nwant %+v", step, i, it, it.Budget.Rules, q.Event, got[i], want[i])
				}
			}
		}
	})
}

// nearsMostUsed reports whether a debt could reach the point at which stores stop
// counting, which the model does not.
func (m *Model) nearsMostUsed(b *store.Budget, key string, cost, now int64) bool {
	return slices.ContainsFunc(b.Rules, func(r algorithm.Rule) bool {
		return m.ledgers[accountOf(key, b, r)].used(r, now)+max(cost, 0) >= r.MostUsed()
	})
}

func clockStepsBack(t *testing.T, s subject, kind algorithm.Kind) {
	Check(t, func(t *rapid.T) {
		b := Budget(Name(), drawRules(t, kind, []int64{second, 7 * second, minute}, smallCount)...)
		var v algorithm.Verdict
		var charged, allowance int64
		s.clock.Store(Start + rapid.Int64Range(0, minute).Draw(t, "start"))
		for range rapid.IntRange(1, 10).Draw(t, "requests") {
			now := s.clock.Add(DrawPause(t, s.clock.Load(), b.Rules[0].Period, v.Reset))
			v = s.spend(t, b, 1)
			if v.Result == algorithm.Pass {
				charged, allowance = now, v.Remaining
			}
		}

		// However the clock wanders behind the last charge, only what remained then passes.
		for _, back := range append(rapid.SliceOfN(rapid.Int64Range(1, 3*minute), 1, 3).Draw(t, "steps back"), 0) {
			s.clock.Store(charged - back)
			for v = s.spend(t, b, 1); v.Result == algorithm.Pass; v = s.spend(t, b, 1) {
				allowance--
				if allowance < 0 {
					t.Fatalf("%d ms back, an extra request passed under %+v", back, b.Rules)
				}
			}
			for wait, want := range map[int64]algorithm.Result{v.Reset - 1: algorithm.Wait, v.Reset: algorithm.Pass} {
				s.clock.Store(charged - back + wait)
				if got := s.peek(t, b); got.Result != want {
					t.Fatalf("%d ms back, the wait was %d ms, and after %d: got %+v", back, v.Reset, wait, got)
				}
			}
		}
		if allowance != 0 {
			t.Fatalf("%d that remained were lost under %+v", allowance, b.Rules)
		}
	})
}
