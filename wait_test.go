package weir_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/line"
	"github.com/weir/weir/internal/engine/memstore"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/stores"
)

func waiting(limit string, wait time.Duration) weir.Policy {
	return weir.Policy{Categories: map[string]weir.Category{"default": {Limit: limit, Wait: wait}}}
}

// A crowd sends requests at once, on synctest's clock, each a moment after the one before.
type crowd struct {
	*weir.Limiter
	sending sync.WaitGroup
	mu      sync.Mutex
	records []*weir.Record
}

func newCrowd(t *testing.T, p weir.Policy) *crowd {
	c := new(crowd)
	var err error
	c.Limiter, err = weir.New(weir.Options{Policy: p, OnFinish: func(r *weir.Record) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.records = append(c.records, r)
	}})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// send has n requests each take so long, and end with a status.
func (c *crowd) send(ctx context.Context, n int, takes time.Duration, status int) {
	for i := range n {
		c.sending.Go(func() {
			_ = c.Serve(ctx, weir.Request{Person: "u1", Host: fmt.Sprintf("%05d", i), Wait: true}, func(d weir.Decision, _ *weir.Pending) int {
				if d.Allowed {
					time.Sleep(takes)
				}
				return status
			})
		})
		synctest.Wait()
	}
}

// outcomes describes the records in the order of their requests, as runs such as "40 allowed 0s".
func (c *crowd) outcomes() (runs []string) {
	c.sending.Wait()
	time.Sleep(time.Minute) // for what would be waiting in shadow
	c.mu.Lock()
	defer c.mu.Unlock()
	slices.SortStableFunc(c.records, func(a, b *weir.Record) int { return slices.Compare([]byte(a.Request.Host), []byte(b.Request.Host)) })
	last, count := "", 0
	for _, r := range c.records {
		text := fmt.Sprint(r.Decision.Outcome, " ", r.Decision.Waited)
		if text != last {
			last, count, runs = text, 0, append(runs, "")
		}
		count++
		runs[len(runs)-1] = fmt.Sprint(count, " ", text)
	}
	c.records = nil
	return runs
}

var replaceRefused = strings.NewReplacer(" refused", " would_refuse")

func TestABatchWaits(t *testing.T) {
	logins := settled("5/15 minutes", weir.Settle{KeepOn: []int{401}})
	trial := weir.Policy{Categories: map[string]weir.Category{"default": {Limit: "99/second", Trial: weir.Trial{Limit: "4/second"}, Wait: time.Second}}}
	mixed := waiting("2/second", 5*time.Second)
	mixed.Budgets = budgets{"all": {Per: []string{"everyone"}, Limit: "5/minute"}}
	for name, c := range map[string]struct {
		policy    weir.Policy
		n, status int
		want      string
	}{
		"for a rate":              {waiting("40/second", 2*time.Second), 130, 200, "[40 allowed 0s 40 allowed 1s 40 allowed 2s 10 refused 0s]"},
		"for the longer of two":   {waiting("4/second;6/3 seconds", 3*time.Second), 12, 200, "[4 allowed 0s 2 allowed 1s 4 allowed 3s 2 refused 3s]"},
		"for places":              {waiting("3 in flight", 250*time.Millisecond), 11, 200, "[3 allowed 0s 3 allowed 100ms 3 allowed 200ms 2 refused 250ms]"},
		"not for a quota":         {waiting("3/month", time.Minute), 4, 200, "[3 allowed 0s 1 refused 0s]"},
		"only if all allow it":    {mixed, 7, 200, "[2 allowed 0s 2 allowed 1s 1 allowed 2s 2 refused 2s]"},
		"correct logins all pass": {logins, 12, 200, "[5 allowed 0s 5 allowed 100ms 2 allowed 200ms]"},
		"guesses stay bounded":    {logins, 12, 401, "[5 allowed 0s 7 refused 100ms]"},
		"in a trial":              {trial, 10, 200, "[4 allowed 0s 4 allowed 1s 2 would_refuse 0s]"},
	} {
		for _, mode := range []weir.Mode{weir.Enforce, weir.Shadow} {
			t.Run(name+" in "+string(mode), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					c.policy.Mode = mode
					crowd, began := newCrowd(t, c.policy), time.Now()
					crowd.send(t.Context(), c.n, 100*time.Millisecond, c.status)
					crowd.sending.Wait()
					took, want := time.Since(began), c.want
					if mode == weir.Shadow {
						expect(t, "the time in shadow", took, 100*time.Millisecond)
						want = replaceRefused.Replace(want)
					}
					expect(t, "the outcomes", fmt.Sprint(crowd.outcomes()), want)
					expect(t, "those still waiting", crowd.Stats().Waiting, 0)
				})
			})
		}
	}
}

// A distantStore is a shared one whose answer to a charge takes a while to come back.
type distantStore struct {
	store.Shared
	memory *memstore.Store
	back   time.Duration
}

func (s distantStore) Decide(ctx context.Context, q *store.Query) error {
	there := &store.Query{Keys: q.Keys, Peek: q.Peek, Event: q.Event}
	for _, it := range q.Items {
		it.Budget = it.Budget.With(it.Budget.Rules...) // a Budget is given to only one memory store
		there.Items = append(there.Items, it)
	}
	err := s.memory.Decide(ctx, there)
	q.States = nil
	for i, it := range there.Items {
		q.Items[i].Verdict = it.Verdict
		q.States = append(q.States, make([]algorithm.State, len(it.Budget.Rules))...)
	}
	if q.Items[0].Verdict.Charged {
		time.Sleep(s.back)
	}
	return err
}

func TestOneWhoIsPassingIsNotCountedTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := distantStore{memory: memstore.New(memstore.Options{Clock: memstore.NewClock(nil)}), back: 20 * time.Millisecond}
		c := new(crowd)
		var err error
		c.Limiter, err = weir.New(weir.Options{Policy: waiting("1/second", 1500*time.Millisecond), Store: stores.NewRemote(shared)})
		if err != nil {
			t.Fatal(err)
		}
		c.send(t.Context(), 2, 0, 200)
		time.Sleep(time.Second + shared.back/2) // the second has been charged, and has yet to hear of it
		d, _ := c.Wait(t.Context(), weir.Request{Person: "u1"})
		expect(t, "the third", fmt.Sprint(d.Outcome, " ", d.Waited), "allowed 990ms")
		c.sending.Wait()
	})
}

func TestThoseWhoLeaveCostNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd(t, waiting("2/second;9/month", 5*time.Second))
		leaving, leave := context.WithCancel(t.Context())
		c.send(leaving, 8, 0, 200)
		leave()
		synctest.Wait()
		d, _ := c.Wait(t.Context(), u1)
		expect(t, "the wait of the next", d.Waited, time.Second)
		usage, _ := c.UsageOf(t.Context(), u1)
		expect(t, "the month's remainder", usage[1].Remaining, 6)
		expect(t, "the records", len(c.records), 9)
	})
}

func TestThoseWaitingAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd(t, waiting("1 in flight", 2*time.Second))
		c.send(t.Context(), line.MaxPerLine+3, 3*time.Second, 200)
		expect(t, "those waiting", c.Stats().Waiting, line.MaxPerLine)
		expect(t, "the outcomes", fmt.Sprint(c.outcomes()), "[1 allowed 0s 1000 refused 2s 2 refused 0s]")
	})

	var room line.Room
	for i := range line.MaxInAll + 1 {
		if stands := room.NewSpot().Stand(map[line.Name]int64{{Key: fmt.Sprint(i)}: 1}); stands != (i < line.MaxInAll) {
			t.Fatalf("request %d stands: %t", i, stands)
		}
	}
}

// Requests of two people arrive at random, under a rate each and places that they share.
func TestWaitingKeepsOrderAndLimits(t *testing.T) {
	const wait = 3 * time.Second
	type result struct {
		arrived int64
		weir.Decision
	}
	run := func(seed uint64, p weir.Policy) []result {
		clock, random := &weir.Simulation{Now: 1_800_000_000_000}, rand.New(rand.NewPCG(seed, 1))
		l, err := weir.New(weir.Options{Policy: p, Simulation: clock})
		if err != nil {
			t.Fatal(err)
		}
		runUpTo := func(at int64) {
			for next, ok := clock.Next(); ok && next <= at; next, ok = clock.Next() {
				clock.Step()
			}
			clock.Now = at
		}
		results := make([]result, 300)
		for i := range results {
			runUpTo(clock.Now + int64(random.IntN(2)*random.IntN(400)))
			r := weir.Request{Person: fmt.Sprint(random.IntN(2)), Cost: 1 + random.IntN(2)}
			results[i].arrived = clock.Now
			clock.Go(func() {
				d, _ := l.Wait(t.Context(), r)
				d.WhenFinal(func(final weir.Decision) { results[i].Decision = final })
			})
		}
		runUpTo(clock.Now + time.Hour.Milliseconds())
		expect(t, "those still waiting", l.Stats().Waiting, 0)
		return results
	}
	eachAlgorithm(t, func(t *testing.T, a weir.Algorithm) {
		for seed := range uint64(10) {
			p := waiting("4/second", wait)
			p.Algorithm = a
			enforced := run(seed, p)
			p.Mode = weir.Shadow
			shadow := run(seed, p)

			p.Mode, p.Categories = weir.Enforce, waiting("4/second", 0).Categories
			plain, passedAt, waited, refused, late := rigOf(t, p), map[string]int64{}, 0, 0, 0
			for i, r := range enforced {
				if s := shadow[i]; (s.Outcome == weir.Allowed) != r.Allowed || s.Waited != r.Waited {
					t.Fatalf("seed %d, request %d: %v after %v, and in shadow %v after %v", seed, i, r.Outcome, r.Waited, s.Outcome, s.Waited)
				}
				if !r.Allowed {
					refused, late = refused+1, late+min(int(r.Waited), 1)
					continue
				}
				at, who := r.arrived+r.Waited.Milliseconds(), r.Principal.Person
				if at < passedAt[who] || r.Waited > wait+100*time.Millisecond {
					t.Fatalf("seed %d: request %d has overtaken another, or has waited %v", seed, i, r.Waited)
				}
				passedAt[who], waited = at, waited+min(int(r.Waited), 1)
			}
			// What passed is within the limit, for each person.
			for _, who := range []string{"0", "1"} {
				for _, r := range enforced {
					if r.Allowed && r.Principal.Person == who {
						plain.clock.Store(r.arrived + r.Waited.Milliseconds())
						expect(t, "a request that passed, with no wait", plain.decide(weir.Request{Person: who, Cost: r.Cost}).Allowed, true)
					}
				}
			}
			if waited < 50 || refused < 20 || late > refused/2 {
				t.Errorf("seed %d: %d waited and %d were refused, %d of those only after waiting", seed, waited, refused, late)
			}
		}
	})
}

func TestARefusalByUnsettledReservesSaysOneSecond(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a weir.Algorithm) {
		p := settled("1000/hour", weir.Settle{Reserve: new(500)})
		p.Algorithm = a
		g := rigOf(t, p)
		_, first := g.begin(u1)
		_, second := g.begin(u1)
		expect(t, "the wait while both are unsettled", g.decide(u1).RetryAfter, time.Second)
		first.SetCost(400)
		g.finish(first, 200)
		expect(t, "the wait while one is", g.decide(u1).RetryAfter, time.Second)
		second.SetCost(0)
		g.finish(second, 200)

		_, first = g.begin(u1)
		_, _ = g.AddCost(t.Context(), weir.Request{Person: "u1", Cost: 300})
		expect(t, "the wait is long where a whole refund would not help", g.decide(u1).RetryAfter > time.Minute, true)
		g.finish(first, 200)
	})
}
