//go:build unix

package redisstore_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/storetest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
	"github.com/weir/weir/redisstore"
)

// node returns a limiter on a Store of its own, with the default timeout.
func node(t *testing.T, url string, p weir.Policy) *weir.Limiter {
	t.Helper()
	l, err := weir.New(weir.Options{Policy: p, Store: open(t, url, redisstore.Options{Timeout: 50 * time.Millisecond})})
	if err != nil {
		t.Fatal(err)
	}
	awaitShared(t, l)
	return l
}

func awaitShared(t *testing.T, l *weir.Limiter) {
	t.Helper()
	testenv.Eventually(t, "shared counting", func() bool {
		d, _ := l.Peek(t.Context(), weir.Request{Person: "nobody"})
		return !d.Fallback && l.Stats().Backlog == 0
	})
}

func limitedTo(a weir.Algorithm, limit string) weir.Policy {
	return weir.Policy{Algorithm: a, Categories: map[string]weir.Category{"default": {Limit: limit}}}
}

// left lists what Redis says remains of each of a person's limits.
func left(t *testing.T, l *weir.Limiter, name string) string {
	all, _ := l.UsageOf(t.Context(), request(name))
	var words []string
	for _, u := range all {
		words = append(words, fmt.Sprint(u.Remaining))
	}
	return strings.Join(words, " ")
}

func awaitLeft(t *testing.T, l *weir.Limiter, name, want string) {
	t.Helper()
	var got string
	defer func() {
		if t.Failed() {
			t.Logf("%s has %s left", name, got)
		}
	}()
	testenv.Eventually(t, name+" to have "+want+" left", func() bool { got = left(t, l, name); return got == want })
}

func passes(t *testing.T, l *weir.Limiter, name string, n int) (passed int) {
	for range n {
		if decide(t, l, name).Allowed {
			passed++
		}
	}
	return passed
}

// A fault starts in a server that keeps its data, and returns its end.
var faults = map[string]func(*testing.T, *redistest.Server) (mend func()){
	"frozen": func(_ *testing.T, s *redistest.Server) func() { s.Freeze(); return s.Thaw },
	"paused": func(t *testing.T, s *redistest.Server) func() {
		do(t, s, "client", "pause", 600_000, "write")
		return func() { do(t, s, "client", "unpause") }
	},
	"full": func(t *testing.T, s *redistest.Server) func() {
		do(t, s, "config", "set", "maxmemory", 1)
		return func() { do(t, s, "config", "set", "maxmemory", 0) }
	},
	"read-only": func(t *testing.T, s *redistest.Server) func() {
		host, port, _ := net.SplitHostPort(testenv.FreeAddr(t))
		do(t, s, "replicaof", host, port)
		return func() { do(t, s, "replicaof", "no", "one") }
	},
	"paused, and full by the time that it goes on": func(t *testing.T, s *redistest.Server) func() {
		do(t, s, "client", "pause", 600_000, "write")
		return func() {
			do(t, s, "config", "set", "maxmemory", 1)
			do(t, s, "client", "unpause")
			do(t, s, "config", "set", "maxmemory", 0)
		}
	},
	"killed": func(t *testing.T, s *redistest.Server) func() { do(t, s, "save"); s.Kill(); return s.Restart },
}

func TestFaultForgivesNothingAndChargesNothingTwice(t *testing.T) {
	t.Parallel()
	for fault, strike := range faults {
		for name := range storetest.Kinds {
			t.Run(fault+"/"+name, func(t *testing.T) {
				t.Parallel()
				server, policy := redistest.Single(t), limitedTo(weir.Algorithm(name), "100/300 days;1000/year")
				fleet := []*weir.Limiter{node(t, server.URL(), policy), node(t, server.URL(), policy), node(t, server.URL(), policy)}
				passes(t, fleet[0], "spent", 100)
				passes(t, fleet[0], "half", 50)
				for _, l := range fleet {
					awaitShared(t, l)
					passes(t, l, "spent", 1)
				}

				mend := strike(t, server)
				for i, l := range fleet {
					if during, spent := passes(t, l, "during", 20), passes(t, l, "spent", 5); during != 20 || spent != 0 {
						t.Errorf("node %d let %d of 20 through, and %d of an exhausted principal's", i, during, spent)
					}
				}
				if n := passes(t, fleet[0], "half", 80); n != 50 {
					t.Errorf("%d passed of the 50 that were left", n)
				}
				mend()
				awaitLeft(t, fleet[0], "during", "40 940")
				for _, l := range fleet {
					awaitShared(t, l)
				}
				if got := left(t, fleet[1], "during") + ", " + left(t, fleet[1], "half"); got != "40 940, 0 900" {
					t.Errorf("%s are left", got)
				}
			})
		}
	}
}

func TestOutageAddsOnlyWhatStillCounts(t *testing.T) {
	t.Parallel()
	server, clock := redistest.Single(t), new(storetest.Clock)
	s := open(t, server.URL(), redisstore.Options{})
	clock.Store(storetest.Start)
	s.SetClock(clock.Load)
	l, _ := weir.New(weir.Options{Policy: limitedTo(weir.TokenBucket, "10/second;1000/year"), Store: s, Now: func() time.Time { return clock.Now().Add(time.Hour) }})
	wantShared(t, l, "u1", 9)
	mend := faults["full"](t, server)
	for range 20 {
		clock.Add(1000)
		if n := passes(t, l, "u1", 11); n != 10 {
			t.Fatalf("%d passed in a second", n)
		}
	}
	clock.Add(500)
	mend()
	awaitLeft(t, l, "u1", "5 799")
}

func TestWhatPassedUnlimitedIsAdded(t *testing.T) {
	t.Parallel()
	server, policy := redistest.Single(t), limitedTo(weir.TokenBucket, "10/300 days;1000/year")
	policy.OnStoreFailure = weir.FailAllow
	l := node(t, server.URL(), policy)
	mend := faults["full"](t, server)
	if n := passes(t, l, "u1", 30); n != 30 {
		t.Errorf("%d passed", n)
	}
	mend()
	awaitLeft(t, l, "u1", "0 970")
	if d := decide(t, l, "u1"); d.RetryAfter > 30*24*time.Hour {
		t.Errorf("the caller is locked out for %v by what was allowed", d.RetryAfter)
	}
}

func TestRequestsFinishAcrossAnOutage(t *testing.T) {
	t.Parallel()
	server, policy := redistest.Single(t), limitedTo("", "3 in flight")
	policy.Budgets = map[string]weir.Budget{"tokens": {Limit: "1000/year", Settle: &weir.Settle{Reserve: new(100)}}}
	l, other := node(t, server.URL(), policy), node(t, server.URL(), policy)
	begin := func(want bool) *weir.Pending {
		t.Helper()
		d, p, _ := l.Begin(t.Context(), request("u1"))
		if d.Allowed != want {
			t.Fatalf("got %+v", d)
		}
		return p
	}
	finish := func(p *weir.Pending, cost int) error {
		p.SetCost(cost)
		return p.Finish(t.Context(), 200)
	}
	resume := func(l *weir.Limiter, ticket string) *weir.Pending {
		p, _ := l.Resume(ticket)
		return p
	}
	before := begin(true)
	early, _ := begin(true).Ticket(t.Context(), "")

	mend := faults["full"](t, server)
	during := begin(true)
	begin(false)
	errs := []error{finish(before, 10), finish(during, 200)}
	late, _ := begin(true).Ticket(t.Context(), "")
	if finish(resume(l, early), 1) == nil {
		t.Error("a ticket was finished without Redis, where it may have been finished already")
	}
	mend()
	awaitShared(t, l)
	errs = append(errs, finish(resume(other, early), 20), finish(resume(other, late), 40))

	mend = faults["full"](t, server)
	_ = finish(resume(l, late), 500) // a second time, at the node that began it
	mend()
	awaitShared(t, l)
	if awaitLeft(t, other, "u1", "3 730"); fmt.Sprint(errs) != "[<nil> <nil> <nil> <nil>]" {
		t.Error(errs)
	}
}

func TestFullMemoryKeepsTheNearlyExhausted(t *testing.T) {
	t.Parallel()
	server := redistest.Single(t)
	l, _ := weir.New(weir.Options{Policy: limitedTo(weir.FixedWindow, "100/hour"), Store: open(t, server.URL(), redisstore.Options{}), MaxPrincipals: 50})
	passes(t, l, "nearly", 95)
	for i := range 500 {
		passes(t, l, fmt.Sprint(i), 1)
	}
	stats := l.Stats()
	server.Kill()
	if n := passes(t, l, "nearly", 100); n != 5 || stats.Principals > 50 || stats.Forgotten > 0 {
		t.Errorf("%d passed, want 5; the memory had %+v", n, stats)
	}
}

func TestClusterBehindOneAddressIsExact(t *testing.T) {
	t.Parallel()
	server := redistest.Slotted(t)
	policy := limitedTo(weir.FixedWindow, "50/hour")
	for want, budgets := range map[int64]map[string]weir.Budget{200: nil, 130: {"all": {Per: []string{"everyone"}, Limit: "130/hour"}}} {
		policy.Budgets = budgets
		var fleet [2]*weir.Limiter
		for i := range fleet {
			fleet[i], _ = weir.New(weir.Options{Policy: policy, Store: open(t, server.URL(), redisstore.Options{Prefix: fmt.Sprint(want)})})
		}
		var passed atomic.Int64
		together(16, func(i int) {
			for n := range 50 {
				if d := decide(t, fleet[i%2], fmt.Sprint(n%4)); d.Fallback {
					t.Errorf("a fallback: %+v", d)
				} else if d.Allowed {
					passed.Add(1)
				}
			}
		})
		if passed.Load() != want {
			t.Errorf("%d passed, want %d", passed.Load(), want)
		}
	}
}

// One key alone fits any slot, so such a Cluster would take it where a single server has it.
func TestClusterBehindOneAddressIsFoundByANodeThatStartsWithoutIt(t *testing.T) {
	t.Parallel()
	server := redistest.Slotted(t)
	policy := weir.Policy{Budgets: map[string]weir.Budget{"all": {Per: []string{"everyone"}, Limit: "10/hour"}}}
	server.Kill()
	late := open(t, server.URL(), redisstore.Options{})
	testenv.Eventually(t, "the outage", func() bool { return !late.Stats().Available })
	server.Restart()
	testenv.Eventually(t, "the Cluster", func() bool {
		return strings.Contains(server.Client().ClusterInfo(t.Context()).Val(), "cluster_state:ok") && late.Stats().Available
	})

	passed := 0
	for _, s := range []*redisstore.Store{late, open(t, server.URL(), redisstore.Options{}), late} {
		l, _ := weir.New(weir.Options{Policy: policy, Store: s})
		passed += passes(t, l, "u1", 7)
	}
	if passed != 10 {
		t.Errorf("%d passed, want 10", passed)
	}
}

func TestOnlyTheSlotThatMovesWaits(t *testing.T) {
	t.Parallel()
	g, log := redistest.Cluster(t), new(journal)
	s := open(t, g.URL, redisstore.Options{Timeout: timeout, Logger: log.logger()})
	l, names := newLimiter(t, s), people(s, 0, 2)
	wantShared(t, l, names[0], 99)
	// With a trial, the decision has one key that is there and one that is not.
	policy := limitedTo(weir.FixedWindow, "100/hour")
	policy.Categories["default"] = weir.Category{Limit: "100/hour", Trial: weir.Trial{Limit: "50/hour"}}
	if err := l.SetPolicy(policy); err != nil {
		t.Fatal(err)
	}
	_, slot := s.Key(person(names[0]), hourly)
	from, to := g.Servers[0], g.Servers[1]
	do(t, to, "cluster", "setslot", slot, "importing", do(t, from, "cluster", "myid"))
	do(t, from, "cluster", "setslot", slot, "migrating", do(t, to, "cluster", "myid"))

	waiting := background(func() { together(5, func(int) { wantFallback(t, l, names[0]) }) })
	for i := range 20 {
		wantShared(t, l, names[1], 99-i)
	}
	<-waiting
	wantShared(t, l, names[1], 79)
	do(t, from, "cluster", "setslot", slot, "stable")
	awaitLeft(t, l, names[0], "94 45")
	log.want(t)
}

func TestErrorsSayWhatToDo(t *testing.T) {
	t.Parallel()
	log := new(journal)
	for _, server := range redistest.Cluster(t).Servers {
		l := newLimiter(t, open(t, server.URL(), redisstore.Options{Logger: log.logger()}))
		for i := 0; len(log.all()) == 0 && i < 1000; i++ {
			decide(t, l, fmt.Sprint(i))
			time.Sleep(time.Millisecond)
		}
	}
	if lines := log.all(); !strings.Contains(lines, "redis+cluster://") {
		t.Errorf("one node of a Cluster: %s", lines)
	}

	// This answers as Redis 6.2 does, which takes the script's first line for Lua.
	old, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer old.Close()
	go func() {
		for conn, err := old.Accept(); err == nil; conn, err = old.Accept() {
			go func() {
				defer conn.Close()
				for b := make([]byte, 1<<20); ; {
					if _, err := conn.Read(b); err != nil {
						return
					}
					_, _ = io.WriteString(conn, "-ERR Error compiling script (new function): user_script:1: unexpected symbol near '#'\r\n")
				}
			}()
		}
	}()
	log = new(journal)
	open(t, "redis://"+old.Addr().String(), redisstore.Options{Logger: log.logger()})
	log.want(t, "Redis 7.0 or later")
}
