package storetest

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/policy"
)

func workedExamples(t *testing.T, s subject) {
	// A step makes some requests that pass, and then peeks.
	type step struct{ at, pass, remaining, wait int64 }
	type rules = []algorithm.Rule
	for name, c := range map[string]struct {
		rules rules
		steps []step
	}{
		"window": {rules{Rule(algorithm.Window, 10, minute)},
			[]step{{8000, 4, 6, 0}, {20_000, 6, 0, 47_500}, {67_499, 0, 0, 1}, {67_500, 0, 4, 0}, {75_000, 0, 10, 0}}},
		"window whose slots outgrow a byte": {rules{Rule(algorithm.Window, 700, second), Rule(algorithm.Window, 1000, minute)},
			[]step{{0, 300, 400, 0}, {500, 400, 0, 500}, {1000, 1, 299, 0}, {8000, 299, 0, 52_000}, {60_000, 1, 699, 0}, {68_000, 0, 700, 0}}},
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
		b := Budget(Name(), c.rules...)
		for _, st := range c.steps {
			s.clock.Store(Start + st.at)
			for i := range st.pass {
				if v := s.spend(t, b, 1); v.Result != algorithm.Pass {
					t.Fatalf("%s: request %d at %d ms: got %+v, want a pass", name, i+1, st.at, v)
				}
			}
			v := s.peek(t, b)
			if v.Remaining != st.remaining || (v.Result == algorithm.Wait) != (st.wait > 0) || st.wait > 0 && v.Reset != st.wait {
				t.Errorf("%s: got %+v, want %+v", name, v, st)
			}
		}
	}
}

func counterCarriesOver(t *testing.T, s subject) {
	// Each has 40 spent in one minute, and then some at 10 s into the next, of 80 a minute.
	for _, c := range []struct{ more, at, remaining int64 }{{0, 50_000, 40}, {0, 61_000, 45}, {0, 119_000, 80}, {24, 70_000, 26}, {24, 125_000, 59}} {
		name := Name()
		counter, window := Budget(name, Rule(algorithm.Counter, 80, minute)), Budget(name, Rule(algorithm.Window, 80, minute))
		s.clock.Store(Start + 45_000)
		s.spend(t, counter, 40)
		if c.more > 0 {
			s.clock.Store(Start + 70_000)
			s.spend(t, counter, c.more)
		}
		s.clock.Store(Start + c.at)
		before := s.peek(t, window).Remaining
		s.spend(t, window, 1)
		if after := s.peek(t, window).Remaining; before != c.remaining || after != before-1 {
			t.Errorf("%+v: %d remained, and %d after a charge", c, before, after)
		}
		if v := s.spend(t, window, before); v.Result != algorithm.Wait || s.peek(t, window).Remaining != before-1 {
			t.Errorf("%+v: more than remained got %+v", c, v)
		}
	}
}

func distinctPrincipals(t *testing.T, s subject) {
	principals := []policy.Principal{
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
				key := store.AppendPrincipal(nil, p.Application, p.Person, p.Address)
				if got := Verdicts(s.decide(t, Charge(key, 1, Budget(category, rules...), Trial(category, rules...)))); got[0].Result != want || got[1].Result != want {
					t.Errorf("%+v in %s: got %+v, want the result %d", p, category, got, want)
				}
			}
		}
	}
}

// absurdDebts runs up more than any cell holds, which must not wrap around.
func absurdDebts(t *testing.T, s subject) {
	for _, kind := range append(slices.Collect(maps.Values(Kinds)), algorithm.Quota) {
		for _, count := range []int64{1, algorithm.MaxCount} {
			b := Budget(Name(), Rule(kind, count, 60*minute))
			for range 5 {
				debt := Charge(Person(""), algorithm.MaxQuota, b)
				debt.Items[0].Needs = 0
				s.decide(t, debt)
				s.clock.Add(1)
				if s.peek(t, b).Result != algorithm.Wait {
					t.Fatalf("kind %d, count %d: after a debt, got %+v", kind, count, s.peek(t, b))
				}
			}
			wait := s.peek(t, b).Reset
			s.clock.Add(wait - 1)
			if s.peek(t, b).Result != algorithm.Wait {
				t.Errorf("kind %d, count %d: passes before its wait of %d ms", kind, count, wait)
			}
			s.clock.Add(1)
			if s.spend(t, b, 1).Result != algorithm.Pass {
				t.Errorf("kind %d, count %d: does not pass after its wait of %d ms", kind, count, wait)
			}
		}
	}
}

// contention has many callers spend their own budgets and one that they share,
// while the clock moves. Put in the order that the store gives them, their
// answers are those of the model.
func contention(t *testing.T, s subject, kind algorithm.Kind) {
	const callers, each = 8, 60
	name := Name()
	live := Budget(name, Rule(kind, 8, second), Rule(kind, 40, minute))
	trial := Trial(name, Rule(kind, 20, minute))
	shared := &store.Budget{Name: name + "-all", Rules: []algorithm.Rule{Rule(kind, 100, minute)}}
	live.Common, trial.Common = store.Everyone, store.Everyone
	queries := make([]*store.Query, callers*each)
	var wg sync.WaitGroup
	for mine := range slices.Chunk(queries, each) {
		wg.Go(func() {
			for i := range mine {
				if i%10 == 9 {
					s.clock.Add(250)
				}
				cost, person := int64(1+i%3), Person(strconv.Itoa(i%4))
				mine[i] = new(store.Query)
				mine[i].Add(person, store.Item{Budget: live, Cost: cost, Needs: 0b001})
				mine[i].Add(person, store.Item{Budget: trial, Cost: cost, Group: 1, Needs: 0b010})
				mine[i].Add(Person(""), store.Item{Budget: shared, Cost: cost, Needs: 0b001})
				mine[i].Now = s.clock.Load()
				if err := s.store.Decide(t.Context(), mine[i]); err != nil {
					t.Errorf("Decide: %v", err)
				}
			}
		})
	}
	wg.Wait()

	order := func(a, b *store.Query) int { return cmp.Or(cmp.Compare(a.Now, b.Now), cmp.Compare(a.Seq, b.Seq)) }
	slices.SortFunc(queries, order)
	var model Model
	for i, q := range queries {
		if i > 0 && order(queries[i-1], q) == 0 {
			t.Fatalf("two decisions have the time %d and the sequence number %d", q.Now, q.Seq)
		}
		if got, want := Verdicts(q), model.Expected(q); !slices.Equal(got, want) {
			t.Fatalf("decision %d: got %+v, want %+v", i, got, want)
		}
	}
}
