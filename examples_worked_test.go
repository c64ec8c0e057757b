package weir_test

import (
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/storetest"
)

// A rig is a Limiter whose clock the test sets. It starts at a window's turn.
type rig struct {
	*weir.Limiter
	t     *testing.T
	clock *storetest.Clock
}

func newRig(t *testing.T, opts weir.Options) rig {
	t.Helper()
	g := rig{t: t, clock: new(storetest.Clock)}
	g.at(0)
	opts.Now = g.clock.Now
	var err error
	if g.Limiter, err = weir.New(opts); err != nil {
		t.Fatal(err)
	}
	return g
}

func rigOf(t *testing.T, p weir.Policy) rig {
	t.Helper()
	return newRig(t, weir.Options{Policy: p})
}

type categories = map[string]weir.Category

func limitOf(a weir.Algorithm, limit string) weir.Policy {
	return weir.Policy{Algorithm: a, Categories: categories{"default": {Limit: limit}}}
}

var u1 = weir.Request{Person: "u1"}

func (g rig) at(seconds float64) { g.clock.Store(storetest.Start + int64(math.Round(seconds*1000))) }

func (g rig) must(d weir.Decision, err error) weir.Decision {
	g.t.Helper()
	if err != nil {
		g.t.Error(err)
	}
	return d
}

func (g rig) decide(r weir.Request) weir.Decision { return g.must(g.Decide(g.t.Context(), r)) }
func (g rig) remaining(r weir.Request) int        { return g.must(g.Peek(g.t.Context(), r)).Remaining }

// send makes n requests, and returns how many were allowed.
func (g rig) send(r weir.Request, n int) (allowed int) {
	for range n {
		if g.decide(r).Allowed {
			allowed++
		}
	}
	return allowed
}

func (g rig) set(p weir.Policy) {
	g.t.Helper()
	if err := g.SetPolicy(p); err != nil {
		g.t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func eachAlgorithm(t *testing.T, test func(*testing.T, weir.Algorithm)) {
	for name := range storetest.Kinds {
		t.Run(name, func(t *testing.T) { test(t, weir.Algorithm(name)) })
	}
}

func TestWorkedExamples(t *testing.T) {
	// A step's requests all pass. Then that many remain, or the next is told to wait.
	type step struct {
		at                          float64
		pass, remaining, retryAfter int
	}
	for _, c := range []struct {
		algorithm weir.Algorithm
		limit     string
		steps     []step
	}{
		{"", "10/minute", []step{{10, 4, 6, 0}, {20, 6, 0, 48}, {67.5, 0, 4, 0}}},
		{weir.SlidingWindowCounter, "10/minute", []step{{0, 10, 0, 61}, {20.5, 0, 0, 40}, {75, 0, 3, 0}}},
		{weir.SlidingWindowCounter, "2/second;3/minute", []step{{0, 1, 1, 0}, {3, 2, 0, 58}}},
		{weir.FixedWindow, "60/minute", []step{{7, 60, 0, 60}, {36, 0, 0, 31}, {67, 0, 60, 0}}},
		{weir.SlidingLog, "3/minute", []step{{0, 1, 2, 0}, {10, 1, 1, 0}, {20, 1, 0, 40}, {30, 0, 0, 30}}},
		{weir.TokenBucket, "10/minute", []step{{0, 10, 0, 6}, {1, 0, 0, 5}, {30, 0, 5, 0}}},
		{weir.TokenBucket, "10/second burst 40", []step{{0, 40, 0, 1}, {1, 10, 0, 1}}},
		// The counter lets one through just after a turn, and refuses the other 59 of 60.
		{weir.SlidingWindowCounter, "60/minute", []step{{0, 60, 0, 61}, {60.001, 1, 0, 1}}},
		{weir.SlidingWindowCounter, "1/minute", []step{{59.999, 1, 0, 1}, {60.001, 1, 0, 60}}},
	} {
		g := rigOf(t, limitOf(c.algorithm, c.limit))
		for _, want := range c.steps {
			g.at(want.at)
			got := step{at: want.at, pass: g.send(u1, want.pass), remaining: g.remaining(u1)}
			if got.remaining == 0 {
				got.retryAfter = int(math.Ceil(g.decide(u1).RetryAfter.Seconds()))
			}
			expect(t, string(c.algorithm)+" "+c.limit, got, want)
		}
	}
}

// The greedy client asks again the moment it may.
func TestGreedyClient(t *testing.T) {
	for _, c := range []struct {
		algorithm weir.Algorithm
		opens     bool // with one request at 0 s
		from      float64
		in2, in60 int
	}{
		{weir.SlidingWindowCounter, true, 59, 60, 118},
		{weir.FixedWindow, true, 59, 119, 119},
		{weir.SlidingLog, true, 59, 60, 60},
		{weir.TokenBucket, true, 59, 61, 119},
		// Saving everything for a window's last millisecond gets more from the counter.
		{weir.SlidingWindowCounter, false, 59.999, 62, 120},
	} {
		g := rigOf(t, limitOf(c.algorithm, "60/minute"))
		var passed []int64
		if c.opens && g.decide(u1).Allowed {
			passed = append(passed, g.clock.Load())
		}
		for g.at(c.from); len(passed) < 600; {
			if d := g.decide(u1); d.Allowed {
				passed = append(passed, g.clock.Load())
			} else {
				g.clock.Add(d.RetryAfter.Milliseconds())
			}
		}
		most := func(span int64) (n int) {
			first := 0
			for i, at := range passed {
				for at-passed[first] >= span {
					first++
				}
				n = max(n, i-first+1)
			}
			return n
		}
		expect(t, string(c.algorithm)+", most in 2 s and in 60 s", [2]int{most(2000), most(60_000)}, [2]int{c.in2, c.in60})
	}
}

func TestConcurrentRefusalsCostNothing(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a weir.Algorithm) {
		g := rigOf(t, limitOf(a, "2/second;5/minute"))
		other, err := g.WithPolicy(g.Policy())
		if err != nil {
			t.Fatal(err)
		}
		nodes := []rig{g, {other, t, g.clock}}
		var passed atomic.Int64
		var wg sync.WaitGroup
		for i := range 100 {
			wg.Go(func() { passed.Add(int64(nodes[i%2].send(u1, 1))) })
		}
		wg.Wait()
		expect(t, "passed", passed.Load(), 2)
		g.set(limitOf(a, "5/minute"))
		expect(t, "left in the minute", g.remaining(u1), 3)
	})
}

func TestChangedCountKeepsUsage(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a weir.Algorithm) {
		g := rigOf(t, limitOf(a, "10/hour"))
		expect(t, "of 50", g.send(u1, 50), 10)
		g.set(limitOf(a, "20/hour"))
		expect(t, "raised to 20", g.send(u1, 50), 10)

		g = rigOf(t, limitOf(a, "10/hour"))
		g.send(u1, 8)
		g.set(limitOf(a, "5/hour"))
		d := g.decide(u1)
		expect(t, "lowered to 5", [2]any{d.Outcome, d.Remaining}, [2]any{weir.Refused, 0})
		g.set(limitOf(a, "20/hour"))
		expect(t, "then raised to 20", g.remaining(u1), 12)

		g = rigOf(t, limitOf(a, "60/minute"))
		g.send(u1, 60)
		g.set(limitOf(a, "600/minute"))
		expect(t, "lifted to 600", g.remaining(u1), 540)
	})
}

func TestSteadyExcessIsNeverLockedOut(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a weir.Algorithm) {
		g := rigOf(t, limitOf(a, "10/minute"))
		for minute := range 10 {
			passed := 0
			for range 12 {
				passed += g.send(u1, 1)
				g.clock.Add(5000)
			}
			// A bucket starts full, and that reserve lasts five minutes.
			if reserve := a == weir.TokenBucket && minute < 5; passed < 9 || passed > 10 && !reserve {
				t.Errorf("minute %d: %d passed, want about 10", minute, passed)
			}
		}
	})
}

func TestFirstCallPassesAtAnyPhase(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a weir.Algorithm) {
		g := rigOf(t, limitOf(a, "1/10 seconds"))
		for phase := time.Duration(0); phase <= 10*time.Second; phase += 11 * time.Millisecond {
			g.at(phase.Seconds())
			expect(t, phase.String(), g.send(weir.Request{Person: phase.String()}, 2), 1)
		}
	})
}

func TestReloadsForgiveNothing(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a weir.Algorithm) {
		g := rigOf(t, limitOf(a, "9/second;2/minute"))
		g.send(u1, 2)
		for _, limit := range []string{"9/second;2/minute", "2/minute;9/second", "2/60 seconds", "nonsense"} {
			expect(t, limit+" is rejected", g.SetPolicy(limitOf(a, limit)) != nil, limit == "nonsense")
			expect(t, "passed after "+limit, g.send(u1, 1), 0)
		}
		for _, detour := range []weir.Policy{{}, {Mode: weir.Off, Categories: g.Policy().Categories}, limitOf(a, "5/hour")} {
			g.set(detour)
			expect(t, "passed on a detour", g.send(u1, 1), 1)
			g.set(limitOf(a, "2/minute"))
			expect(t, "passed after it", g.send(u1, 1), 0)
		}
	})
}
