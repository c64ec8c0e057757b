//go:build soak && linux

package e2e

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/pgtest"
	"github.com/weir/weir/internal/testenv/redistest"
)

var (
	soakTime       = flag.Duration("soak-time", 10*time.Minute, "about how long each soak lasts")
	soakPrincipals = flag.Int64("soak-principals", 10_000_000, "distinct people to send; the soak goes on for them, to twice its time")
)

// soakPolicy takes a number that changes with every reload. Each stranger has
// an address of their own, which the edge remembers for a day, so the memory
// store runs at its cap.
const soakPolicy = `version: 1
edge: {limit: 100000000/day}
trusted_proxies: [127.0.0.1]
identity: [{header: {application: X-App, person: X-User, values: {org: X-Org}, from: [127.0.0.1]}}]
categories:
  default: {limit: 5/second;20/5 seconds, tiers: {verified: 600000/minute}}
  exact: {limit: 20/5 seconds, algorithm: sliding-log}
  places: {limit: 3 in flight}
  changing: {limit: %[1]d/second, mode: shadow, algorithm: token-bucket, trial: {limit: %[1]d/minute}}
budgets:
  organization: {categories: exact, per: value.org, limit: 50/5 seconds;100000000/year, algorithm: sliding-log}
routes:
  - {match: /exact, category: exact}
  - {match: /places, category: places}
  - {match: /changing, category: changing}
  - {match: /slow, category: changing, resource: slow}
resources:
  slow: {timeout: 200ms, max_in_flight: 4, breaker: {failures: 5, cooldown: 2s}}
`

// A soak is three nodes, and what has been seen of them.
type soak struct {
	t     *testing.T
	ctx   context.Context
	nodes [3]atomic.Pointer[soakNode] // nil while one is being replaced
	began time.Time

	people, requests, reloads, writes, abusers atomic.Int64

	// organization is whom the audited callers belong to. It changes once Redis has
	// lost its data for the last time, so that one quota can be checked to the end.
	organization atomic.Pointer[string]
	logs         []string

	faults  []span // when something that had been spent could be lost
	samples [3][]soakSample
}

type soakNode struct {
	*gateway
	apiAddr, check string // host:port
	grpc           envoy
	killed         atomic.Bool
}

type span struct{ from, to time.Time }

// A soakSample has a value for each of soakGauges.
type soakSample [3]int

var soakGauges = [...]struct {
	name, metric string
	unit, slack  int
}{
	{"resident MiB", "process_resident_memory_bytes", 1 << 20, 16},
	{"goroutines", "go_goroutines", 1, 50},
	{"file descriptors", "process_open_fds", 1, 30},
}

func TestSoak(t *testing.T) {
	redis, postgres := redistest.Single(t), pgtest.Start(t)
	database := postgres.Database()
	ctx, stop := context.WithCancel(t.Context())
	s := &soak{t: t, ctx: ctx}
	s.organization.Store(new("early"))
	link := newLink(t, redis.Addr)
	launch := func(i int) {
		g := start(t, setup{policy: fmt.Sprintf(soakPolicy, 10), upstream: http.HandlerFunc(soakUpstream), args: []string{
			"--redis", []string{"redis://" + link.Addr().String(), redis.URL(), redis.URL()}[i], "--database", database, "--decision-log", s.newLog(),
			"--check-listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0",
		}})
		testenv.Eventually(t, "/readyz", func() bool { return g.do("GET", g.admin, "/readyz").status == http.StatusOK })
		s.nodes[i].Store(&soakNode{gateway: g, apiAddr: g.listener("api"), check: g.listener("check"), grpc: g.envoy()})
	}
	for i := range s.nodes {
		launch(i)
	}
	if a := s.put(s.nodes[0].Load(), "partner"); a.status/100 != 2 {
		t.Fatalf("registering an application: %v", a)
	}
	time.Sleep(2 * time.Second)
	idle := s.sample(s.nodes[0].Load())

	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	s.began = time.Now()
	s.startLoad(&load)
	at := func(percent time.Duration) { time.Sleep(time.Until(s.began.Add(*soakTime * percent / 100))) }

	at(10)
	victim := s.nodes[2].Swap(nil)
	victim.killed.Store(true)
	s.strike(func() { victim.Signal(os.Kill) }, func() { launch(2) })
	at(20)
	s.strike(redis.Kill, redis.Restart)
	at(35)
	s.organization.Store(new("late"))
	postgres.Stop()
	time.Sleep(*soakTime / 30)
	postgres.Restart()
	at(45)
	s.strike(redis.Freeze, redis.Thaw)
	at(55)
	s.strike(func() { link.setVanished(true) }, func() { link.setVanished(false) })
	at(100)
	for s.people.Load() < *soakPrincipals && time.Since(s.began) < 2**soakTime {
		time.Sleep(time.Second)
	}
	stop()
	load.Wait()

	t.Logf("%v: %d requests, %d distinct people, %d reloads, %d registry writes, %d abusive connections",
		time.Since(s.began).Round(time.Second), s.requests.Load(), s.people.Load(), s.reloads.Load(), s.writes.Load(), s.abusers.Load())
	if s.people.Load() < *soakPrincipals {
		t.Errorf("this machine could not send %d people in twice the time", *soakPrincipals)
	}
	s.checkLevels()
	quotaUsed := s.checkAtRest(idle)
	s.checkHistory(quotaUsed)
}

var soakDownload = bytes.Repeat([]byte("x"), 1<<16)

func soakUpstream(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	switch r.URL.Path {
	case "/slow":
		<-r.Context().Done()
	case "/places":
		time.Sleep(200 * time.Millisecond)
	}
	for endless := r.URL.RawQuery == "endless"; endless; {
		_, err := w.Write(soakDownload)
		endless = err == nil
	}
}

func (s *soak) strike(strike, mend func()) {
	from := time.Now()
	strike()
	time.Sleep(*soakTime / 30)
	mend()
	s.faults = append(s.faults, span{from, time.Now()})
}

func (s *soak) sample(n *soakNode) (values soakSample) {
	lines := n.send("GET", n.admin+"/metrics", "").body
	for i, g := range soakGauges {
		_, rest, _ := strings.Cut(lines, "\n"+g.metric+" ")
		var value float64
		if _, err := fmt.Sscan(rest, &value); err != nil {
			s.fault(n, "reading %s: %v", g.metric, err)
		}
		values[i] = int(value) / g.unit
	}
	return values
}

// checkLevels compares the peaks of the last two fifths of the run, by when the
// memory store is full and every failure is over.
func (s *soak) checkLevels() {
	for node, samples := range s.samples {
		for i, g := range soakGauges {
			var peaks [5]int
			for j, sample := range samples {
				peaks[j*5/len(samples)] = max(peaks[j*5/len(samples)], sample[i])
			}
			s.t.Logf("node %d, peak %s in each fifth: %v", node+1, g.name, peaks)
			if before := slices.Max(peaks[:4]); peaks[4] > before+max(g.slack, before/10) {
				s.t.Error("that is still growing")
			}
		}
	}
}

// checkAtRest waits out the idle connections to the upstream, and stops the nodes.
// It returns what Redis has counted of the later organization's quota.
func (s *soak) checkAtRest(idle soakSample) (quotaUsed int) {
	time.Sleep(65 * time.Second)
	all := decoded[struct {
		Budgets []struct{ Capacity, Remaining int }
	}](s.t, s.nodes[0].Load().api("GET", "/v1/budgets?value.org=late", "")).Budgets
	quotaUsed = all[1].Capacity - all[1].Remaining
	for i := range s.nodes {
		n := s.nodes[i].Load()
		now := s.sample(n)
		s.t.Logf("node %d at rest: %d goroutines and %d file descriptors (%d and %d before the load); %d principals held, %d forgotten",
			i+1, now[1], now[2], idle[1], idle[2], n.metric("weir_memory_principals"), n.metric("weir_memory_forgotten_total"))
		if now[1] > idle[1]+30 || now[2] > idle[2]+30 {
			s.t.Error("something has leaked")
		}
		n.wantMetric(1, "weir_store_available")
		n.wantMetric(1, "weir_database_available")
		for _, name := range []string{"weir_history_dropped_total", "weir_decision_log_dropped_total", "weir_store_backlog", "weir_store_backlog_lost_total"} {
			n.wantMetric(0, name)
		}
		n.wantMetric(0, "weir_policy_reloads_total", "result", "failure")
		if lines := n.Lines("panic"); len(lines) > 0 {
			s.t.Errorf("node %d: %s", i+1, lines[0])
		}
		n.stop()
	}
	return quotaUsed
}
