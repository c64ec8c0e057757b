//go:build unix

package redisstore_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/storetest"
	"github.com/weir/weir/internal/promisetest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/redisstore"
)

// The memory store is held to the same model on the same timelines, which go up
// to the largest count and period. So Go and Lua agree.
func TestConformance(t *testing.T) {
	t.Parallel() // its subtests cannot be, as they share rapid's flags
	for name, start := range topologies {
		t.Run(name, func(t *testing.T) {
			// Every topology runs one script, so one of them tries it hardest.
			cases := 5
			if name == "single" {
				cases = 100
			}
			if testenv.Racing() { // which is ten times as slow
				cases = max(cases/3, 3)
			}
			group := start(t)
			url := group.URL
			on := func(t *testing.T, clock *storetest.Clock) *redisstore.Store {
				s := open(t, url, redisstore.Options{})
				s.SetClock(clock.Load)
				// Until a Cluster's masters have their lanes, two batches could be in flight.
				testenv.Eventually(t, "the lanes", func() bool { return name != "cluster" || s.Masters() == len(group.Servers) })
				return s
			}
			t.Run("store", func(t *testing.T) {
				storetest.SetCases(t, cases)
				storetest.Run(t, func(t *testing.T, clock *storetest.Clock) store.Store { return on(t, clock).Backend() })
			})
			t.Run("promises", func(t *testing.T) {
				storetest.SetCases(t, max(cases/10, 3))
				promisetest.Run(t, func(t *testing.T, clock *storetest.Clock) weir.Store { return on(t, clock) })
			})
			t.Run("batches", func(t *testing.T) {
				storetest.SetCases(t, cases)
				batchesMatchModel(t, open(t, url, redisstore.Options{}))
			})
		})
	}
}

// batchesMatchModel mixes in one batch what the suite sends one at a time:
// algorithms, tiers, trials, costs, peeks, and the same principal again.
func batchesMatchModel(t *testing.T, s *redisstore.Store) {
	clock := newClock(s)
	kinds := rapid.SampledFrom([]algorithm.Kind{algorithm.Counter, algorithm.Fixed, algorithm.Log, algorithm.Bucket})
	counts := rapid.SampledFrom([]int64{3, 40, 500, algorithm.MaxCount})
	allPeriods := []int64{second, 2 * second, 7 * second, minute, hour, 24 * hour, algorithm.MaxPeriod - second, algorithm.MaxPeriod}
	storetest.Check(t, func(t *rapid.T) {
		names := rapid.SampledFrom([]string{storetest.Name(), storetest.Name()})
		drawBudgets := func(trial bool) (budgets []*store.Budget) {
			for range 3 {
				b := storetest.Budget(names.Draw(t, "name"))
				kind, n := kinds.Draw(t, "kind"), rapid.SampledFrom([]int{1, 2, 2, algorithm.MaxRules}).Draw(t, "rules")
				for _, period := range slices.Sorted(slices.Values(rapid.Permutation(allPeriods).Draw(t, "periods")[:n])) {
					b.Trial, b.Rules = trial, append(b.Rules, storetest.Rule(kind, counts.Draw(t, "count"), period))
				}
				budgets = append(budgets, b)
			}
			return budgets
		}
		live, trial := drawBudgets(false), drawBudgets(true)

		var (
			model   storetest.Model
			budgets []*store.Budget
			cost    int64
			peek    bool
		)
		clock.Store(storetest.Start)
		for round := range 3 {
			clock.Add(storetest.DrawPause(t, clock.Load(), live[0].Rules[0].Period, 0))
			queries := make([]*store.Query, rapid.SampledFrom([]int{2, 5, 10, 20, redisstore.MaxBatch}).Draw(t, "size"))
			for i := range queries {
				if i == 0 || rapid.Bool().Draw(t, "differs") {
					budgets = []*store.Budget{rapid.SampledFrom(live).Draw(t, "live"), rapid.SampledFrom(trial).Draw(t, "trial")}[:rapid.IntRange(1, 2).Draw(t, "items")]
					cost = rapid.SampledFrom([]int64{1, 2, algorithm.MaxCount / 3, 1<<32 + 1}).Draw(t, "cost")
					peek = rapid.IntRange(0, 4).Draw(t, "peek") == 3
				}
				queries[i] = storetest.Charge(person(rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "person")), cost, budgets...)
				queries[i].Peek = peek
			}
			if err := s.DecideTogether(t.Context(), queries); err != nil {
				t.Fatal(err)
			}
			for i, q := range queries {
				if got, want := storetest.Verdicts(q), model.Expected(q); !slices.Equal(got, want) || q.Now != clock.Load() {
					t.Fatalf("round %d, decision %d: %+v\ngot  %+v\nwant %+v", round, i, q, got, want)
				}
			}
		}
	})
}
