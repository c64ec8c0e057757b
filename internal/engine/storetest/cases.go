package storetest

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

func workedExamples(t *testing.T, s subject) {
	// A step makes some requests that pass, and then peeks.
	type step struct{ at, pass, remaining, wait int64 }
	type rules = []algorithm.Rule
	for name, c := range map[string]struct {
		rules rules
		steps []step
	}{
		"counter": {rules{Rule(algorithm.Counter, 10, minute)},
			[]step{{0, 10, 0, 60_001}, {20_500, 0, 0, 39_501}, {75_000, 0, 3, 0}}},
		"counter with two limits": {rules{Rule(algorithm.Counter, 2, second), Rule(algorithm.Counter, 3, minute)},
			[]step{{0, 1, 1, 0}, {3000, 2, 0, 57_001}}},
		"counter, with the clock behind its window": {rules{Rule(algorithm.Counter, 10, minute)},
			[]step{{0, 4, 6, 0}, {60_000, 1, 5, 0}, {15_000, 0, 5, 0}}},
		"fixed": {rules{Rule(algorithm.Fixed, 60, minute)},
			[]step{{7000, 60, 0, 60_000}, {36_000, 0, 0, 31_000}, {67_000, 0, 60, 0}}},
		"log": {rules{Rule(algorithm.Log, 3, minute)},
			[]step{{0, 1, 2, 0}, {10_000, 1, 1, 0}, {20_000, 1, 0, 40_000}, {30_000, 0, 0, 30_000}, {60_000, 0, 1, 0}}},
		"bucket": {rules{Rule(algorithm.Bucket, 10, minute)},
			[]step{{0, 10, 0, 6000}, {1000, 0, 0, 5000}, {30_000, 0, 5, 0}}},
		"bucket with a burst": {rules{{Kind: algorithm.Bucket, Count: 10, Capacity: 40, Period: second}},
			[]step{{0, 40, 0, 100}, {1000, 0, 10, 0}, {9000, 0, 40, 0}}},
	} {
		b := &store.Budget{Category: Name(), Rules: c.rules}
		for _, st := range c.steps {
			s.clock.Store(Start + st.at)
			for i := range st.pass {
				if v := s.decide(t, store.Query{Live: b, Cost: 1}).Live; v.Result != algorithm.Pass {
					t.Fatalf("%s: request %d at %d ms: got %+v, want a pass", name, i+1, st.at, v)
				}
			}
			v := s.decide(t, store.Query{Live: b, Cost: 1, Peek: true}).Live
			if v.Remaining != st.remaining || (v.Result == algorithm.Wait) != (st.wait > 0) || st.wait > 0 && v.Reset != st.wait {
				t.Errorf("%s: got %+v, want %+v", name, v, st)
			}
		}
	}
}

func distinctPrincipals(t *testing.T, s subject) {
	principals := []store.Principal{
		{}, {Application: "a"}, {Person: "a"}, {Person: "A"}, {Person: "a\x00"}, {Person: "\xff"}, {Person: "\xfe"},
		{Application: "a", Person: "b"}, {Application: "b", Person: "a"}, {Application: "ab"}, {Person: "ab"},
		{Application: "a:b", Person: "c"}, {Application: "a", Person: "b:c"},
		{Person: "{a}"}, {Person: "}{"}, {Person: "203.0.113.7"}, {Application: "203.0.113.7"},
		{Address: netip.MustParseAddr("203.0.113.7")}, {Address: netip.MustParseAddr("203.0.113.8")},
		{Address: netip.MustParseAddr("2001:db8::")}, {Address: netip.IPv6Unspecified()}, {Address: netip.IPv4Unspecified()},
	}
	name, rules := Name(), []algorithm.Rule{Rule(algorithm.Fixed, 1, minute)}
	for _, want := range []algorithm.Result{algorithm.Pass, algorithm.Wait} {
		for _, category := range []string{name, name + ":a", name + ":trial"} {
			for _, p := range principals {
				a := s.decide(t, store.Query{
					Principal: p, Cost: 1,
					Live:  &store.Budget{Category: category, Rules: rules},
					Trial: &store.Budget{Category: category, Rules: rules, Trial: true},
				})
				if a.Live.Result != want || a.Trial.Result != want {
					t.Errorf("%+v in %s: got %+v, want the result %d", p, category, a, want)
				}
			}
		}
	}
}

// contention has many callers spend one budget while the clock moves. Put in
// the order that the store gives them, their answers are those of the model.
func contention(t *testing.T, s subject, kind algorithm.Kind) {
	const callers, each = 8, 60
	name := Name()
	live := &store.Budget{Category: name, Rules: []algorithm.Rule{Rule(kind, 20, second), Rule(kind, 90, minute)}}
	trial := &store.Budget{Category: name, Trial: true, Rules: []algorithm.Rule{Rule(kind, 50, minute)}}
	type call struct {
		q store.Query
		a store.Answer
	}
	calls := make([]call, callers*each)
	var wg sync.WaitGroup
	for mine := range slices.Chunk(calls, each) {
		wg.Go(func() {
			for i := range mine {
				if i%10 == 9 {
					s.clock.Add(250)
				}
				q := store.Query{Principal: store.Principal{Person: "u1"}, Live: live, Trial: trial, Cost: int64(1 + i%3)}
				a, err := s.store.Decide(t.Context(), q)
				if err != nil {
					t.Errorf("Decide: %v", err)
				}
				mine[i] = call{q, a}
			}
		})
	}
	wg.Wait()

	order := func(a, b call) int { return cmp.Or(cmp.Compare(a.a.Time, b.a.Time), cmp.Compare(a.a.Seq, b.a.Seq)) }
	slices.SortFunc(calls, order)
	var model Model
	for i, c := range calls {
		if i > 0 && order(calls[i-1], c) == 0 {
			t.Fatalf("two decisions have the time %d and the sequence number %d", c.a.Time, c.a.Seq)
		}
		if want := model.Decide(c.q, c.a.Time); c.a.Live != want.Live || c.a.Trial != want.Trial {
			t.Fatalf("decision %d: got %+v, want %+v", i, c.a, want)
		}
	}
}
