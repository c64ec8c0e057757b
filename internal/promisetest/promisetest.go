// Package promisetest checks the limiter's six promises, as properties of its
// public API, on every algorithm and over any store.
package promisetest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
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
	} {
		for name := range storetest.Kinds {
			t.Run(promise+"/"+name, func(t *testing.T) {
				clock := new(storetest.Clock)
				shared := open(t, clock)
				storetest.Check(t, func(t *rapid.T) {
					w := &world{T: t, clock: clock, store: shared, algorithm: weir.Algorithm(name)}
					clock.Store(storetest.Start + rapid.Int64Range(0, 60_000).Draw(t, "start"))
					check(w)
				})
			})
		}
	}
}

// A world is the setting of one case.
type world struct {
	*rapid.T
	clock     *storetest.Clock
	store     weir.Store
	algorithm weir.Algorithm
}

// drawLimits returns one to three limits, by rising period.
func (w *world) drawLimits() []weir.Limit {
	periods := rapid.SliceOfNDistinct(rapid.SampledFrom([]time.Duration{time.Second, 7 * time.Second, time.Minute, time.Hour}), 1, 3, rapid.ID)
	var limits []weir.Limit
	for _, period := range slices.Sorted(slices.Values(periods.Draw(w.T, "periods"))) {
		l := weir.Limit{Count: rapid.IntRange(2, 9).Draw(w.T, "count"), Period: period}
		if w.algorithm == weir.TokenBucket && rapid.Bool().Draw(w.T, "has a burst") {
			l.Burst = rapid.IntRange(2, 12).Draw(w.T, "burst")
		}
		limits = append(limits, l)
	}
	return limits
}

// A subject is a limiter with one category, and the model that it must follow.
type subject struct {
	*world
	limiter  *weir.Limiter
	category string
	mode     weir.Mode
	tiers    map[string][]weir.Limit // "" has the category's own
	model    storetest.Model
	last     weir.Decision
}

func (w *world) start(mode weir.Mode, limits []weir.Limit) *subject {
	limiter, err := weir.New(weir.Options{Store: w.store, Now: w.clock.Now})
	if err != nil {
		w.Fatal(err)
	}
	s := &subject{world: w, limiter: limiter, category: storetest.Name(), mode: mode, tiers: map[string][]weir.Limit{"": limits}}
	s.reload()
	return s
}

func (s *subject) reload() {
	c := weir.Category{Limit: join(s.tiers[""]), Tiers: map[string]string{}}
	for tier, limits := range s.tiers {
		if tier != "" {
			c.Tiers[tier] = join(limits)
		}
	}
	if err := s.limiter.SetPolicy(weir.Policy{
		Mode: s.mode, Algorithm: s.algorithm,
		Categories: map[string]weir.Category{s.category: c},
		Routes:     []weir.Route{{Match: "GET api.example.com/a/export", Category: s.category}},
	}); err != nil {
		s.Fatal(err)
	}
}

func join(limits []weir.Limit) string {
	var parts []string
	for _, l := range limits {
		parts = append(parts, l.String())
	}
	return strings.Join(parts, ";")
}

func (s *subject) pause() {
	period := rapid.SampledFrom(s.tiers[""]).Draw(s.T, "limit").Period
	s.clock.Add(storetest.DrawPause(s.T, s.clock.Load(), period.Milliseconds(), s.last.Reset.Milliseconds()))
}

// drawRequest returns a request whose cost can fit any drawn limit.
func (s *subject) drawRequest() weir.Request {
	return weir.Request{
		Person: "u1", Category: s.category,
		Tier: rapid.SampledFrom(slices.Sorted(maps.Keys(s.tiers))).Draw(s.T, "tier"),
		Cost: rapid.IntRange(1, 2).Draw(s.T, "cost"),
	}
}

// traffic makes up to n requests, with pauses between them.
func (s *subject) traffic(n int) {
	for range rapid.IntRange(0, n).Draw(s.T, "requests") {
		s.pause()
		s.decide(s.drawRequest())
	}
}

func (s *subject) decide(r weir.Request) weir.Decision { return s.ask(r, false) }

// ask returns the limiter's decision, and fails if the model's differs. The
// model takes every request to be from one principal.
func (s *subject) ask(r weir.Request, peek bool) weir.Decision {
	s.Helper()
	limits := s.tiers[r.Tier]
	b := new(store.Budget)
	for _, l := range limits {
		rule := storetest.Rule(storetest.Kinds[string(s.algorithm)], int64(l.Count), l.Period.Milliseconds())
		if l.Burst > 0 {
			rule.Capacity = int64(l.Burst)
		}
		b.Rules = append(b.Rules, rule)
	}
	v := s.model.Decide(store.Query{Live: b, Cost: int64(max(r.Cost, 1)), Peek: peek}, s.clock.Load()).Live

	type summary struct {
		Allowed           bool
		Outcome           weir.Outcome
		Limit             weir.Limit
		Remaining         int
		Reset, RetryAfter time.Duration
	}
	want := summary{true, weir.Allowed, limits[v.Rule], int(v.Remaining), time.Duration(v.Reset) * time.Millisecond, 0}
	var wantErr error
	switch {
	case v.Result == algorithm.Pass:
	case s.mode == weir.Shadow:
		want.Outcome = weir.WouldRefuse
	default:
		if want.Allowed, want.Outcome = false, weir.Refused; v.Result == algorithm.TooMuch {
			wantErr = weir.ErrCostTooHigh
		}
	}
	if v.Result == algorithm.Wait {
		want.RetryAfter = want.Reset
	}

	call := s.limiter.Decide
	if peek {
		call = s.limiter.Peek
	}
	d, err := call(context.Background(), r)
	if got := (summary{d.Allowed, d.Outcome, d.Limit, d.Remaining, d.Reset, d.RetryAfter}); got != want || !errors.Is(err, wantErr) || d.Fallback {
		s.Fatalf("%+v under %s in %s (fallback %t):\ngot  %+v, %v\nwant %+v, %v", r, join(limits), s.mode, d.Fallback, got, err, want, wantErr)
	}
	s.last = d
	return d
}
