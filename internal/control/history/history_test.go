//go:build unix

package history

import (
	"context"
	"log/slog"
	"net/netip"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/dbtest"
	"github.com/weir/weir/internal/testenv/pgtest"
)

func TestHistory(t *testing.T) {
	dbtest.Suite{
		Both: map[string]func(*testing.T, string){
			"nodes add up":                nodesAddUp,
			"edge and trial":              edgeAndTrial,
			"timelines":                   timelines,
			"run writes, also at the end": runWrites,
			"a backlog is written whole":  backlog,
			"expiry":                      expiry,
			"each has its own last time":  lastRefused,
			"odd principals":              oddPrincipals,
			"a flood":                     flood,
			"changed limits start afresh": changedLimits,
			"most refused in a period":    mostRefusedInAPeriod,
			"recent callers":              recentCallers,
			"callers are bounded":         callersAreBounded,
			"the latest callers are kept": onlyTheLatestCallersAreKept,
		},
		Postgres: map[string]func(*testing.T, *pgtest.Server){"outage": outage},
	}.Run(t)
}

// A node feeds a History from a limiter whose clock stands still.
type node struct {
	*testing.T
	*History
	limiter *weir.Limiter
	file    *config.File
	observe func(*weir.Record)
}

func policy(mode weir.Mode, limit string) weir.Policy {
	return weir.Policy{Mode: mode, Categories: map[string]weir.Category{"default": {Limit: limit}}}
}

func newNode(t *testing.T, name string, p weir.Policy) *node {
	n := &node{T: t, History: New(dbtest.Open(t, name), 30*day, slog.New(slog.DiscardHandler))}
	n.load(p)
	return n
}

func fileOf(p weir.Policy) *config.File {
	return &config.File{Policy: p, Budgets: must(weir.New(weir.Options{Policy: p})).Budgets()}
}

// load starts a policy, with fresh budgets.
func (n *node) load(p weir.Policy) {
	var observe func(*weir.Record)
	n.limiter = must(weir.New(weir.Options{Policy: p, Now: func() time.Time { return time.Unix(1e9, 0) }, OnFinish: func(r *weir.Record) { observe(r) }}))
	n.file = fileOf(p)
	observe = n.Observer(n.file)
	n.observe = observe
}

var address = weir.Principal{Address: netip.MustParseAddr("203.0.113.7")}

func (n *node) send(person string, requests int) {
	for range requests {
		must(n.limiter.Decide(n.Context(), weir.Request{Person: person, Address: address.Address}))
	}
}

func (n *node) write(at time.Time) {
	n.Helper()
	n.Collect(at)
	if err := n.Write(n.Context()); err != nil {
		n.Error(err)
	}
}

func (n *node) totals(span time.Duration) map[string]Counts {
	all := map[string]Counts{}
	for category, t := range must(n.Traffic(n.Context(), Last(span))) {
		all[category] = t.Total
	}
	return all
}

func (n *node) most() []Refusal {
	return must(n.Refused(n.Context(), Listed(30*day), 1, shownPrincipals)).Items
}

func (n *node) review(i int) Review {
	return must(n.Review(n.Context(), Watches(n.file)[i]))
}

func (n *node) equal(what string, got, want any) {
	n.Helper()
	if !reflect.DeepEqual(got, want) {
		n.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func refusal(person string, requests int64, last time.Time) Refusal {
	return Refusal{Principal: weir.Principal{Person: person}, Category: "default", Requests: requests, Last: last}
}

// yesterday is far from any midnight, and within what is kept.
var yesterday = time.Now().UTC().Truncate(day).Add(-12 * time.Hour)

func nodesAddUp(t *testing.T, name string) {
	p := policy(weir.Enforce, "5/minute")
	var all sync.WaitGroup
	nodes := []*node{newNode(t, name, p), newNode(t, name, p)}
	for _, n := range nodes {
		for _, person := range []string{"u1", "u2"} {
			all.Go(func() {
				for range 10 {
					n.send(person, 3)
					n.write(yesterday)
				}
			})
		}
	}
	all.Wait()
	for _, n := range nodes {
		n.equal("close", n.db.Close(), nil)
	}

	n := newNode(t, name, p)
	n.equal("totals", n.totals(7*day), map[string]Counts{"default": {Allowed: 20, Refused: 100}})
	n.equal("most", n.most(), []Refusal{refusal("u1", 50, yesterday), refusal("u2", 50, yesterday)})
}

func edgeAndTrial(t *testing.T, name string) {
	p := weir.Policy{Categories: map[string]weir.Category{"default": {Limit: "6/minute", Trial: weir.Trial{Limit: "2/minute"}}}}
	p.Edge.Limit, p.Edge.Trial = "7/minute", "9/minute"
	n := newNode(t, name, p)
	n.send("u1", 10)
	n.write(yesterday)
	n.equal("totals", n.totals(7*day), map[string]Counts{Edge: {Allowed: 7, Refused: 3}, "default": {2, 1, 4}})
	n.equal("most", n.most(), []Refusal{{Principal: address, Category: Edge, Requests: 3, Last: yesterday}, refusal("u1", 1, yesterday)})
	edge, trial := n.review(0), n.review(1)
	n.equal("the edge's trial", []any{edge.Requests, edge.Most}, []any{int64(10), []Refusal{{Principal: address, Category: Edge, Requests: 1, Last: yesterday}}})
	n.equal("the category's", []any{trial.Requests, trial.Most}, []any{int64(7), []Refusal{refusal("u1", 5, yesterday)}})
}

func TestCountingAllocatesNothing(t *testing.T) {
	n := &node{T: t, History: New(nil, day, nil)}
	n.load(policy(weir.Shadow, "0/minute"))
	d := must(n.limiter.Decide(t.Context(), weir.Request{Person: "u1"}))
	record := weir.NewRecord(weir.Request{Address: address.Address}, d)
	n.equal("allocations", testing.AllocsPerRun(100, func() { n.observe(record) }), 0.0)
}

func timelines(t *testing.T, name string) {
	n, now := newNode(t, name, policy(weir.Enforce, "1000/minute")), time.Now()
	// The first is from a node whose clock is ahead.
	for ago, requests := range map[time.Duration]int{-10 * time.Minute: 1, 30 * time.Minute: 2, 3 * time.Hour: 4, 3 * day: 8} {
		n.send("u1", requests)
		n.write(now.Add(-ago))
	}
	for span, want := range map[time.Duration][3]int64{ // seconds in a step, steps, requests
		0: {60, 1, 1}, time.Hour: {60, 60, 3}, day: {900, 96, 7}, 7 * day: {7200, 84, 15}, 366 * day: {604800, 53, 15},
	} {
		line := must(n.Traffic(t.Context(), Last(span)))["default"]
		n.equal(span.String(), [3]int64{line.StepSeconds, int64(len(line.Steps)), line.Total.Allowed}, want)
		if span == time.Hour {
			i := now.Add(-30*time.Minute).Sub(line.Start) / time.Minute
			n.equal("steps", []Counts{line.Steps[i], line.Steps[59]}, []Counts{{Allowed: 2}, {Allowed: 1}})
		}
	}
}

func runWrites(t *testing.T, name string) {
	n := newNode(t, name, policy(weir.Enforce, "3/minute"))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { n.History.Run(ctx) })
	n.send("u1", 2)
	testenv.Eventually(t, "a write", func() bool { return n.totals(time.Hour)["default"].Allowed == 2 })
	n.send("u1", 2)
	stop()
	running.Wait()
	n.equal("totals", n.totals(time.Hour)["default"], Counts{Allowed: 3, Refused: 1})
}

// backlog has more minutes, and more days, than one transaction takes.
func backlog(t *testing.T, name string) {
	const minutes, days = minutesPerWrite + 1, listsPerWrite + 1
	n := newNode(t, name, policy(weir.Enforce, "0/minute"))
	for i := range minutes {
		n.send("u1", 1)
		n.Collect(yesterday.Add(-time.Duration(i%days)*day - time.Duration(i/days)*time.Minute))
	}
	n.write(yesterday)
	n.equal("totals", n.totals(30 * day)["default"], Counts{Refused: minutes})
	n.equal("most", n.most(), []Refusal{refusal("u1", minutes, yesterday)})
}

func expiry(t *testing.T, name string) {
	n := newNode(t, name, policy(weir.Shadow, "0/minute"))
	for _, ago := range []time.Duration{20_000, 300, 32, 31, 28} {
		n.send("u1", 1)
		n.Collect(yesterday.Add(-ago * day))
	}
	n.write(yesterday)
	r, kept := n.review(0), yesterday.Add(-28*day)
	n.equal("review", []any{r.First, r.Requests, r.Most}, []any{kept, int64(1), []Refusal{refusal("u1", 1, kept)}})
	n.equal("totals", n.totals(366 * day)["default"], Counts{WouldRefuse: 1})
}

func outage(t *testing.T, server *pgtest.Server) {
	n := newNode(t, server.Database(), policy(weir.Enforce, "2/minute"))
	n.send("u1", 3)
	n.write(yesterday)

	server.Stop()
	for _, person := range []string{"u1", "u2"} {
		n.send(person, 3)
		n.Collect(yesterday.Add(time.Duration(person[1]-'0') * time.Hour))
		n.equal("the write failed", n.Write(t.Context()) != nil, true)
	}

	server.Restart()
	testenv.Eventually(t, "a write", func() bool { return n.Write(t.Context()) == nil })
	n.equal("totals", n.totals(7 * day)["default"], Counts{Allowed: 4, Refused: 5})
	n.equal("most", n.most(), []Refusal{refusal("u1", 4, yesterday.Add(time.Hour)), refusal("u2", 1, yesterday.Add(2*time.Hour))})
	n.equal("dropped", n.Dropped(), int64(0))
}

func TestWhatWaitsIsBounded(t *testing.T) {
	n := &node{T: t, History: New(nil, day, nil)}
	n.load(policy(weir.Enforce, "0/minute"))
	for i := range int64(maxPending - maxPendingLists) {
		n.pending.addCounts(slot{at: i}, Counts{Allowed: 1})
	}
	for i := range time.Duration(maxPendingLists + 5) {
		n.send("u1", 2)
		n.Collect(yesterday.Add(i * day))
	}
	n.equal("minutes, lists and dropped", []int{len(n.pending.minutes), len(n.pending.lists), int(n.Dropped())}, []int{maxPending, maxPendingLists, 10})
}
