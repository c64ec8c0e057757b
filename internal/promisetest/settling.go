package promisetest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/storetest"
)

// A count is one limit as the model keeps it.
type count struct {
	stored  *store.Budget
	key     func(person string) string
	reserve int64
	settled bool
}

// A running request has begun.
type running struct {
	pending *weir.Pending
	person  string
	event   algorithm.Event
}

// promisesHoldWithRefundsAndDebt begins and finishes requests in any order, under
// a limit, a quota and places in flight for each person, and a settled limit and
// quota for all. The model keeps each on its own. After every step all five
// remainders are its, so a request is charged to all or none; a refusal has its
// longest wait; and the same policy in shadow would have refused the same.
func promisesHoldWithRefundsAndDebt(w *world) {
	draw := func(label string, least, most int) int { return rapid.IntRange(least, most).Draw(w.T, label) }
	period, reserve := rapid.SampledFrom(periods).Draw(w.T, "period"), draw("reserve", 1, 4)
	own := []weir.Limit{{Count: draw("count", 2, 9), Period: period}, {Count: draw("quota", 5, 30), Period: time.Hour, Kind: weir.Quota}, {Count: draw("places", 1, 3), Kind: weir.InFlight}}
	shared := []weir.Limit{{Count: draw("settled count", 4, 20), Period: period}, {Count: draw("settled quota", 10, 60), Period: 24 * time.Hour, Kind: weir.Quota}}

	var counts []count
	for i, l := range slices.Concat(own, shared) {
		rule := map[weir.LimitKind]algorithm.Rule{
			weir.PerPeriod: storetest.Rule(storetest.Kinds[string(w.algorithm)], int64(l.Count), l.Period.Milliseconds()),
			weir.Quota:     storetest.Rule(algorithm.Quota, int64(l.Count), l.Period.Milliseconds()),
			weir.InFlight:  storetest.Rule(algorithm.InFlight, int64(l.Count), 1000),
		}[l.Kind]
		c := count{storetest.Budget("own", rule), func(person string) string { return person }, 1, false}
		if i >= len(own) {
			c = count{storetest.Budget("shared", rule), func(string) string { return "" }, int64(reserve), true}
		}
		counts = append(counts, c)
	}
	limiters, lease := map[weir.Mode]*weir.Limiter{}, int64(algorithm.MaxPeriod)
	if w.store != nil {
		lease = store.Lease
	}
	for _, mode := range []weir.Mode{weir.Enforce, weir.Shadow} {
		name := storetest.Name()
		l, err := weir.New(weir.Options{Store: w.store, Now: w.clock.Now, Policy: weir.Policy{
			Mode: mode, Algorithm: w.algorithm, Routes: []weir.Route{{Match: "/**", Category: name}},
			Categories: map[string]weir.Category{name: {Limit: join(own)}},
			Budgets:    map[string]weir.Budget{name + "-all": {Per: []string{"everyone"}, Limit: join(shared), Settle: &weir.Settle{Reserve: &reserve}}},
		}})
		if err != nil {
			w.Fatal(err)
		}
		limiters[mode] = l
	}

	var (
		ctx   = context.Background()
		model storetest.Model
		open  []map[weir.Mode]running
		wait  int64
	)
	w.Cleanup(func() { // or they would go on renewing their places
		for _, both := range open {
			for r := range maps.Values(both) {
				_ = r.pending.Finish(ctx, 0)
			}
		}
	})
	unsettled := func(now int64) (n int64) { // a reserve counts as that for 10 minutes, in slots of 75 seconds
		for _, both := range open {
			if now < both[weir.Enforce].event.Now/75_000*75_000+600_000 {
				n++
			}
		}
		return n
	}
	for step := range 30 {
		w.clock.Add(storetest.DrawPause(w.T, w.clock.Load(), period.Milliseconds(), wait) * int64(draw("time passes", 0, 1)))
		person, e := rapid.SampledFrom([]string{"u1", "u1", "u2"}).Draw(w.T, "person"), algorithm.Event{Now: w.clock.Load(), Place: uint64(step), Lease: lease}
		if len(open) > 0 && rapid.Bool().Draw(w.T, "one finishes") {
			i, cost := draw("which", 0, len(open)-1), draw("real cost", 0, 25)
			for mode, r := range open[i] {
				person, e.ChargedAt, e.Place = r.person, r.event.Now, r.event.Place
				w.finish(limiters[mode], r.pending, cost)
			}
			for _, c := range counts {
				if rule := c.stored.Rules[0]; rule.Kind == algorithm.Quota && e.ChargedAt/rule.Period != e.Now/rule.Period {
					continue // its whole cost is in the period in which it began
				}
				if c.settled {
					model.Verdict(c.stored, c.key(person), int64(cost)-c.reserve, e, true)
				} else if c.stored.Rules[0].Kind == algorithm.InFlight {
					model.Verdict(c.stored, c.key(person), -1, e, true)
				}
			}
			open = slices.Delete(open, i, i+1)
		} else {
			wait = 0
			for _, c := range counts {
				v := model.Verdict(c.stored, c.key(person), c.reserve, e, false)
				if c.settled && int64(v.Debt)+c.reserve-v.Remaining <= unsettled(e.Now)*c.reserve {
					v.Reset = min(v.Reset, 1000) // it would pass if their reserves were given back
				}
				if v.Result != algorithm.Pass {
					wait = max(wait, v.Reset)
				}
			}
			both := map[weir.Mode]running{}
			for mode, l := range limiters {
				d, pending, err := l.Begin(ctx, weir.Request{Person: person, Method: "GET", Path: "/"})
				both[mode] = (running{pending, person, e})
				if err != nil || d.RetryAfter.Milliseconds() != wait || (d.Outcome == weir.Allowed) != (wait == 0) || (pending != nil) != (wait == 0) {
					w.Fatalf("step %d in %s: got %v with a wait of %v and error %v, want a wait of %d ms", step, mode, d.Outcome, d.RetryAfter, err, wait)
				}
			}
			for _, c := range counts {
				model.Verdict(c.stored, c.key(person), c.reserve, e, wait == 0)
			}
			if wait == 0 {
				open = append(open, both)
			}
		}
		for mode, l := range limiters {
			all, err := l.UsageOf(ctx, weir.Request{Person: person})
			for i, c := range counts {
				if want := model.Verdict(c.stored, c.key(person), 1, e, false).Remaining; err != nil || int64(all[i].Remaining) != want {
					w.Fatalf("step %d in %s: got %+v and error %v, want %d to remain of limit %d", step, mode, all, err, want, i)
				}
			}
		}
	}
}

// finish finishes a request twice, with an odd cost by way of a ticket.
func (w *world) finish(l *weir.Limiter, pending *weir.Pending, cost int) {
	var (
		ctx    = context.Background()
		ticket string
		err    error
	)
	if cost%2 == 1 {
		ticket, err = pending.Ticket(ctx, "")
	}
	for i := 0; i < 2 && err == nil; i++ {
		if ticket != "" {
			pending, err = l.Resume(ticket)
		}
		pending.SetCost(cost)
		err = cmp.Or(err, pending.Finish(ctx, 200))
	}
	if err != nil {
		w.Fatal(err)
	}
}
