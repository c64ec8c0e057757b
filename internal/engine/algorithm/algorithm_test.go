package algorithm_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/storetest"
)

// Verdicts are held to the model by the stores' conformance suite. These tests
// cover what it cannot see.

func decide(r algorithm.Rule, s *algorithm.State, cost, now int64, charge bool) (v algorithm.Verdict) {
	states := []algorithm.State{*s}
	charging := algorithm.Never
	if charge {
		charging = algorithm.IfItFits
	}
	algorithm.Decide([]algorithm.Rule{r}, states, cost, &algorithm.Event{Now: now}, charging, &v)
	if v.Charged {
		*s = states[0]
	}
	return v
}

func TestExpiredStateIsAsGoodAsNone(t *testing.T) {
	for name, kind := range storetest.Kinds {
		t.Run(name, func(t *testing.T) {
			storetest.Check(t, func(t *rapid.T) {
				r := storetest.Rule(kind, rapid.Int64Range(1, algorithm.MaxCount).Draw(t, "count"), 1000*rapid.Int64Range(1, algorithm.MaxPeriod/1000).Draw(t, "seconds"))
				var s algorithm.State
				now := storetest.Start
				for range rapid.IntRange(1, 8).Draw(t, "requests") {
					now += storetest.DrawPause(t, now, r.Period, 0)
					decide(r, &s, rapid.Int64Range(1, r.Count).Draw(t, "cost"), now, true)
				}
				expiry := s.Expiry(kind, r.Period)
				if got, want := decide(r, &s, 1, expiry, false), decide(r, new(algorithm.State), 1, expiry, false); got != want {
					t.Fatalf("at the expiry of %+v: got %+v, want %+v", s, got, want)
				}
				// A counter's weight can round down to nothing before it expires.
				if v := decide(r, &s, 1, expiry-1, false); kind != algorithm.Counter && v.Remaining == r.Count {
					t.Fatalf("%+v counts for nothing before its expiry", s)
				}
			})
		})
	}
}

func TestCounterWindowsAreAlignedBefore1970(t *testing.T) {
	v := decide(storetest.Rule(algorithm.Counter, 10, 60_000), new(algorithm.State), 1, -15_000, true)
	if v.Reset != 15_000 {
		t.Errorf("the window turns in %d ms, want 15000", v.Reset)
	}
}

func TestLogHoldsOneEntryForEachLiveMillisecond(t *testing.T) {
	r := storetest.Rule(algorithm.Log, 1_000_000, 1000)
	var s algorithm.State
	for i := range int64(30_000) {
		now := i / 3
		live := min(now+1, 1000)
		if v := decide(r, &s, 1, now, true); int64(s.Entries.Len()) != live || r.Count-v.Remaining != 3*(live-1)+i%3+1 {
			t.Fatalf("request %d: %d entries, verdict %+v", i, s.Entries.Len(), v)
		}
	}
}

func TestRefills(t *testing.T) {
	for _, c := range []struct {
		count, capacity, period int64
		want                    bool
	}{
		{1, 366, 86_400_000, true},
		{1, 367, 86_400_000, false},
		{algorithm.MaxCount, algorithm.MaxCount, algorithm.MaxPeriod, true},
		{algorithm.MaxCount - 1, algorithm.MaxCount, algorithm.MaxPeriod, false},
		{1, algorithm.MaxCount, algorithm.MaxPeriod, false},
	} {
		if got := (algorithm.Rule{Count: c.count, Capacity: c.capacity, Period: c.period}).Refills(); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
