//go:build unix

package redisstore_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/storetest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
	"github.com/weir/weir/redisstore"
)

func tokens(limit string) weir.Policy {
	return weir.Policy{Budgets: map[string]weir.Budget{"tokens": {Limit: limit, Settle: &weir.Settle{Reserve: new(4000)}}}}
}

func begin(t *testing.T, l *weir.Limiter) *weir.Pending {
	t.Helper()
	d, pending, err := l.Begin(t.Context(), request("u1"))
	if !d.Allowed {
		t.Fatalf("got %+v, %v", d, err)
	}
	return pending
}

func finish(t *testing.T, pending *weir.Pending, cost int) error {
	pending.SetCost(cost)
	return pending.Finish(t.Context(), 200)
}

func TestWhatPassedUnlimitedIsSettled(t *testing.T) {
	t.Parallel()
	server, policy := redistest.Single(t), tokens("100000/year")
	policy.Budgets["logins"] = weir.Budget{Limit: "5/hour", Settle: &weir.Settle{KeepOn: []int{401}}}
	policy.OnStoreFailure = weir.FailAllow
	l := node(t, server.URL(), policy)
	mend := faults["full"](t, server)
	for range 5 {
		if err := finish(t, begin(t, l), 10); err != nil {
			t.Fatal(err)
		}
	}
	mend()
	awaitShared(t, l)
	awaitLeft(t, l, "u1", "5 99950")
}

func TestFinishWhoseAnswerIsLateIsRecordedOnce(t *testing.T) {
	t.Parallel()
	for name, strike := range map[string]func(proxy){
		"delayed": func(p proxy) { p.delay(3 * time.Second) }, "lost": proxy.silence,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var records, total atomic.Int64
			p := newProxy(t, redistest.Single(t))
			l, _ := weir.New(weir.Options{Policy: tokens("100000/year"), Store: open(t, p.url(), redisstore.Options{Timeout: 50 * time.Millisecond}), OnFinish: func(r *weir.Record) {
				total.Add(int64(r.Budgets[0].Cost))
				records.Add(1)
			}})
			awaitShared(t, l)
			ticket, _ := begin(t, l).Ticket(t.Context(), "")
			awaitShared(t, l)
			send := func() error {
				pending, _ := l.Resume(ticket)
				return finish(t, pending, 10)
			}

			strike(p)
			if send() == nil {
				t.Error("a finish with no answer has succeeded")
			}
			p.mend()
			testenv.Eventually(t, "a finish", func() bool { return send() == nil })
			testenv.Eventually(t, "the record", func() bool { return records.Load() > 0 })
			awaitLeft(t, l, "u1", "99990")
			if records.Load() != 1 || total.Load() != 10 {
				t.Errorf("%d records come to %d", records.Load(), total.Load())
			}
		})
	}
}

func TestPlaceThatWasRenewedInAnOutageIsFreed(t *testing.T) {
	t.Parallel()
	server := redistest.Single(t)
	l := node(t, server.URL(), limitedTo("", "3 in flight"))
	pending := begin(t, l)
	awaitShared(t, l)
	mend := faults["full"](t, server)
	testenv.Eventually(t, "a renewal", func() bool { return l.Stats().Backlog > 0 })
	if err := finish(t, pending, 0); err != nil {
		t.Fatal(err)
	}
	mend()
	awaitShared(t, l)
	if got := left(t, l, "u1"); got != "3" {
		t.Errorf("%s places are free", got)
	}
}

func TestRefundAfterAResetTakesNothing(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"memory", "Redis"} {
		for algorithm := range storetest.Kinds {
			t.Run(where+"/"+algorithm, func(t *testing.T) {
				t.Parallel()
				policy := tokens("10000/300 days;10000/year")
				policy.Algorithm = weir.Algorithm(algorithm)
				l, _ := weir.New(weir.Options{Policy: policy, Now: func() time.Time { return time.Unix(1e9, 0) }})
				other := l
				if where == "Redis" {
					url := redistest.Single(t).URL()
					l, _ = weir.New(weir.Options{Policy: policy, Store: open(t, url, redisstore.Options{})})
					other, _ = weir.New(weir.Options{Policy: policy, Store: open(t, url, redisstore.Options{})})
				}
				first := begin(t, l)
				errs := []error{other.ResetBudget(t.Context(), "tokens", request("u1")), finish(t, begin(t, l), 3000), finish(t, first, 10)}
				if got := fmt.Sprint(left(t, l, "u1"), " ", errs); got != "7000 7000 [<nil> <nil> <nil>]" {
					t.Error(got)
				}
			})
		}
	}
}

func TestUsageIsOneCall(t *testing.T) {
	t.Parallel()
	server, policy := redistest.Single(t), tokens("10000/hour;100000/year")
	policy.Categories = map[string]weir.Category{"a": {Limit: "1/hour"}, "b": {Limit: "2/hour;3 in flight"}}
	l, _ := weir.New(weir.Options{Policy: policy, Store: open(t, server.URL(), redisstore.Options{})})
	connected(t, server)
	// An idle store probes Redis once a second, which the best of several tries leaves out.
	fewest := 99
	for range 5 {
		do(t, server, "config", "resetstat")
		if got := left(t, l, "u1"); got != "1 2 3 10000 100000" {
			t.Fatal(got)
		}
		fewest = min(fewest, scriptCalls(t, server))
	}
	if fewest != 1 {
		t.Errorf("it took %d calls", fewest)
	}
}

func TestFinishThatIsLostAndSentToAnotherNodeIsRecordedOnce(t *testing.T) {
	t.Parallel()
	var records atomic.Int64
	server := redistest.Single(t)
	p := newProxy(t, server)
	node := func(url string) *weir.Limiter {
		l, _ := weir.New(weir.Options{Policy: tokens("100000/year"), Store: open(t, url, redisstore.Options{Timeout: 50 * time.Millisecond}), OnFinish: func(*weir.Record) { records.Add(1) }})
		awaitShared(t, l)
		return l
	}
	cutOff, other := node(p.url()), node("redis://"+server.Addr)
	ticket, _ := begin(t, other).Ticket(t.Context(), "")
	send := func(l *weir.Limiter) error {
		pending, _ := l.Resume(ticket)
		return finish(t, pending, 10)
	}

	p.add(`{"type": "timeout", "stream": "upstream"}`) // so that Redis never gets it
	if send(cutOff) == nil {
		t.Error("a finish with no answer has succeeded")
	}
	testenv.Eventually(t, "a finish", func() bool { return send(other) == nil })
	p.mend()
	awaitShared(t, cutOff)
	time.Sleep(3 * time.Second) // it asks what became of its finish every 2
	if records.Load() != 1 {
		t.Errorf("there are %d records", records.Load())
	}
}
