// Package promisetest checks the limiter's promises, as properties of its
// public API, on random policies with every algorithm and over any store.
package promisetest

import (
	"context"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/storetest"
)

// A Factory returns a store that takes its time from clock, or nil for the
// limiter's own memory. It need not be empty.
type Factory func(t *testing.T, clock *storetest.Clock) weir.Store

// Run checks every promise.
func Run(t *testing.T, open Factory) {
	for promise, check := range map[string]func(*world){
		"all or nothing":                            allOrNothing,
		"Retry-After is exact":                      retryAfterIsExact,
		"Remaining is exact":                        remainingIsExact,
		"shadow is enforcement without the refusal": shadowIsEnforcement,
		"usage survives change":                     usageSurvivesChange,
		"no choice earns a fresh budget":            noFreshBudget,
		"they hold with refunds and debt":           promisesHoldWithRefundsAndDebt,
	} {
		for name := range storetest.Kinds {
			t.Run(promise+"/"+name, func(t *testing.T) { run(t, open, weir.Algorithm(name), check) })
		}
	}
	t.Run("a caller within the limit is never refused", func(t *testing.T) { run(t, open, "", withinTheLimitIsNeverRefused) })
	t.Run("the default lets little more through", func(t *testing.T) { run(t, open, "", greedGetsTheCount) })
}

func run(t *testing.T, open Factory, algorithm weir.Algorithm, check func(*world)) {
	clock := new(storetest.Clock)
	shared := open(t, clock)
	storetest.Check(t, func(t *rapid.T) {
		clock.Store(storetest.Start + rapid.Int64Range(0, 60_000).Draw(t, "start"))
		check(&world{T: t, clock: clock, store: shared, algorithm: algorithm})
	})
}

// A world is the setting of one case.
type world struct {
	*rapid.T
	clock     *storetest.Clock
	store     weir.Store
	algorithm weir.Algorithm
}

// A subject is a limiter, and the model that it must follow.
type subject struct {
	*world
	limiter *weir.Limiter
	budgets []*drawnBudget
	model   storetest.Model
	last    weir.Decision
}

// mixed are the modes of a policy whose category is enforced.
var mixed = []weir.Mode{weir.Enforce, weir.Enforce, weir.Shadow, weir.Off}

func (w *world) start(budgets []*drawnBudget) *subject {
	limiter, err := weir.New(weir.Options{Policy: policyOf(budgets), Store: w.store, Now: w.clock.Now})
	if err != nil {
		w.Fatal(err)
	}
	return &subject{world: w, limiter: limiter, budgets: budgets}
}

func (s *subject) pause() {
	period := rapid.SampledFrom(periods).Draw(s.T, "period")
	s.clock.Add(storetest.DrawPause(s.T, s.clock.Load(), period.Milliseconds(), s.last.Reset.Milliseconds()))
}

// traffic makes up to n requests, with pauses between them.
func (s *subject) traffic(n int) {
	for range rapid.IntRange(0, n).Draw(s.T, "requests") {
		s.pause()
		s.decide(s.drawCall())
	}
}

func (s *subject) decide(r call) weir.Decision { return s.ask(r, false) }

// ask returns the limiter's decision, and fails if the model's differs.
func (s *subject) ask(r call, peek bool) weir.Decision {
	s.Helper()
	want, deciding := decide(&s.model, s.budgets, r, s.clock.Load(), peek)
	method := s.limiter.Decide
	if peek {
		method = s.limiter.Peek
	}
	d, err := method(context.Background(), r.Request)
	got := summary{d.Outcome, d.By, d.Remaining, d.Reset, d.RetryAfter, [4][2]weir.Outcome{{d.Checks.Limit, d.Checks.Trial}}}
	for c := range d.Budgets() {
		got.Checks[slices.IndexFunc(s.budgets, func(b *drawnBudget) bool { return b.name == c.Budget })] = [2]weir.Outcome{c.Limit, c.Trial}
	}
	if got != want || !slices.Contains(deciding, d.Limit) || d.Allowed != (d.Outcome != weir.Refused) || err != nil || d.Fallback {
		s.Fatalf("%v under %+v (fallback %t, error %v):\ngot  %+v, by %v\nwant %+v, by one of %v", r.parts, policyOf(s.budgets), d.Fallback, err, got, d.Limit, want, deciding)
	}
	s.last = d
	return d
}
