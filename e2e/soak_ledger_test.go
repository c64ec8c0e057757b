//go:build soak && linux

package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv/pgtest"
	"github.com/weir/weir/internal/testenv/redistest"
)

// There are three kinds of organization. Steady ones never reach their quota, and changing
// ones have overrides come and go. Capped ones ask for more than theirs, and a new one
// comes every few seconds, so that each fault meets some that have spent it and some that are about to.
const (
	steadyOrgs, changingOrgs = 200, 8
	cappedQuota              = 100
	// cappedAtOnce are calling at any time. Each does so for that many times cappedEvery.
	cappedAtOnce, cappedEvery = 12, 2 * time.Second

	// ledgerSoakRound is about how long it takes to cause each fault once.
	ledgerSoakRound = 70 * time.Second

	soakCallers = 20
	soakRate    = 1000 // requests a second

	// killLoses is the manual's bound on what kill -9 loses, and restoreTakes its bound on a restore.
	killLoses, restoreTakes = 100 * time.Millisecond, 5 * time.Second
)

// A ledgerSoak is three nodes, and all that their upstream has served.
type ledgerSoak struct {
	t        *testing.T
	api      *billedAPI
	postgres *pgtest.Server
	nodes    [3]ledgerSoakNode
	began    time.Time

	mu     sync.Mutex
	sent   int
	capped map[string][]cappedCall // by organization

	overrides int
	faults    map[string]int
	struck    []struckFault
	// mayLose has, by organization, what killed nodes had passed on in their last 100 ms.
	mayLose map[string]int
}

// A ledgerSoakNode is a place in the fleet. Its folder outlasts each process.
type ledgerSoakNode struct {
	folder  string
	current atomic.Pointer[gateway] // nil while it is out of service

	mu     sync.Mutex
	served []servedAt // by the current process
}

type struckFault struct {
	name string
	span
}

type cappedCall struct {
	at     time.Time
	passed bool
}

type servedAt struct {
	org string
	at  time.Time
}

// TestLedgerSoak spends half of its time without kill -9, and half with it.
func TestLedgerSoak(t *testing.T) {
	if left := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); left < 2**soakTime {
		time.Sleep(left) // the month may turn
	}
	t.Run("without kill -9", func(t *testing.T) { soakLedger(t, false) })
	t.Run("with kill -9", func(t *testing.T) { soakLedger(t, true) })
}

func soakLedger(t *testing.T, kill bool) {
	postgres := pgtest.Start(t)
	s := &ledgerSoak{t: t, api: newBilledAPI(t), postgres: postgres, capped: map[string][]cappedCall{}, faults: map[string]int{}, mayLose: map[string]int{}}
	s.api.policy = edit(t, billingPolicy, monthlyLimit, fmt.Sprint(cappedQuota, "/month"))
	s.api.database = postgres.Database()
	s.api.redis = redistest.Single(t)
	for i := range s.nodes {
		s.nodes[i].folder = filepath.Join(t.TempDir(), "weir-ledger")
		s.launch(i).awaitReady()
	}

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	s.began = time.Now()
	for range soakCallers {
		load.Go(func() { repeatEvery(ctx, soakCallers*time.Second/soakRate, s.call) })
	}
	load.Go(func() { s.changeOverrides(ctx) })
	for time.Since(s.began) < *soakTime/2-ledgerSoakRound || s.struck == nil {
		s.strikeInTurn(kill)
	}
	time.Sleep(max(2*restoreTakes, *soakTime/2-time.Since(s.began)))
	stop()
	load.Wait()
	took := time.Since(s.began)

	for i := range s.nodes {
		s.stop(i)
	}
	s.checkTotals(s.launch(0).billed(), took)
	s.checkQuotas()
}

func repeatEvery(ctx context.Context, interval time.Duration, do func()) {
	time.Sleep(rand.N(interval))
	for tick := time.Tick(interval); ctx.Err() == nil; <-tick {
		do()
	}
}

func (s *ledgerSoak) launch(i int) *gateway {
	n := &s.nodes[i]
	upstream := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.api.ServeHTTP(w, r)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.served = append(n.served, servedAt{r.URL.Path[1:], time.Now()})
	})
	g := start(s.t, setup{policy: s.api.policy, upstream: upstream, args: []string{
		"--node", fmt.Sprint("n", i), "--redis", s.api.redis.URL(), "--database", s.api.database, "--ledger-dir", n.folder,
	}})
	n.current.Store(g)
	return g
}

// stop sends SIGTERM while requests are still on their way to the node. It must exit with status 0.
func (s *ledgerSoak) stop(i int) {
	g := s.nodes[i].current.Swap(nil)
	g.stop()
	g.upstream.Close()
	if lines := g.Lines(`"level":"ERROR"`, "the ledger"); len(lines) > 0 {
		s.t.Errorf("node %d logged %s", i, lines[0])
	}
}

func (s *ledgerSoak) kill(i int) {
	n := &s.nodes[i]
	g := n.current.Load()
	killedAt := time.Now()
	g.kill()
	n.current.Store(nil)
	g.upstream.Close() // which waits for what it is serving
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.served {
		if killedAt.Sub(r.at) <= killLoses {
			s.mayLose[r.org]++
		}
	}
	n.served = nil
}

// strikeInTurn causes each fault once, alone and then during others, in an order of its own.
func (s *ledgerSoak) strikeInTurn(kill bool) {
	const outage = 3 * time.Second
	redis := s.api.redis
	replace := func() {
		i := rand.IntN(len(s.nodes))
		if kill {
			s.faults["nodes killed"]++
			s.kill(i)
		} else {
			s.faults["nodes stopped"]++
			s.stop(i)
		}
		time.Sleep(rand.N(time.Second))
		s.launch(i)
	}
	flush := func() {
		s.faults["flushes"]++
		flushAll(s.t, redis)
	}
	withoutRedis := func(meanwhile func()) {
		s.faults["restarts of Redis"]++
		redis.Kill()
		time.Sleep(outage / 2)
		meanwhile()
		time.Sleep(outage / 2)
		redis.Restart()
	}
	withoutDatabase := func(meanwhile func()) {
		s.faults["outages of PostgreSQL"]++
		s.postgres.Stop()
		time.Sleep(outage / 2)
		meanwhile()
		time.Sleep(outage / 2)
		s.postgres.Restart()
	}
	nothing := func() {}
	strikes := map[string]func(){
		"a node":                       replace,
		"a flush":                      flush,
		"Redis":                        func() { withoutRedis(nothing) },
		"Redis and a node":             func() { withoutRedis(replace) },
		"PostgreSQL and a node":        func() { withoutDatabase(replace) },
		"PostgreSQL and a flush":       func() { withoutDatabase(flush) },
		"PostgreSQL, Redis and a node": func() { withoutDatabase(func() { withoutRedis(replace) }) },
	}
	for name, strike := range strikes {
		time.Sleep(rand.N(3 * restoreTakes)) // some come before the last is mended, and others well after
		from := time.Now()
		strike()
		s.struck = append(s.struck, struckFault{name, span{from, time.Now()}})
	}
}

// call sends a request to a node that is in service, if the one that it picks is.
func (s *ledgerSoak) call() {
	n := &s.nodes[rand.IntN(len(s.nodes))]
	g := n.current.Load()
	if g == nil {
		return
	}
	org, plan := fmt.Sprint("steady", rand.IntN(steadyOrgs)), "pro"
	switch kind := rand.IntN(10); {
	case kind < 2:
		org = fmt.Sprint("changing", rand.IntN(changingOrgs))
	case kind < 4:
		org, plan = fmt.Sprint("capped", int(time.Since(s.began)/cappedEvery)+rand.IntN(cappedAtOnce)), "free"
	}
	sentAt := time.Now()
	a := g.callAs(org, "X-Plan", plan)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent++
	switch {
	case a.status == 0: // its node has just ended
	case plan == "free" && (a.status == http.StatusOK || a.status == http.StatusTooManyRequests):
		s.capped[org] = append(s.capped[org], cappedCall{sentAt, a.status == http.StatusOK})
	case a.status == http.StatusOK:
	case strings.HasPrefix(org, "changing") && (a.status == http.StatusTooManyRequests || a.status == http.StatusForbidden):
	default:
		s.t.Errorf("%s got %v", org, a)
	}
}

// changeOverrides keeps a few in force. It goes on through the errors that faults cause.
func (s *ledgerSoak) changeOverrides(ctx context.Context) {
	effects := []string{
		`"exempt":true`, `"block":true`, `"tier":"enterprise"`, `"month_starts":14`, `"limits":{"organization":"unlimited"}`,
		`"limits":{"organization":"5/second"}`, `"limits":{"organization":"5000/calendar day"}`, `"limits":{"organization":"50/month"}`,
	}
	var inForce []string
	repeatEvery(ctx, 250*time.Millisecond, func() {
		g := s.nodes[rand.IntN(len(s.nodes))].current.Load()
		if g == nil {
			return
		}
		if len(inForce) >= changingOrgs {
			if a := g.api(http.MethodDelete, "/v1/overrides/"+inForce[0], ""); a.status/100 == 2 || a.status == http.StatusNotFound {
				inForce = inForce[1:]
			}
			return
		}
		body := fmt.Sprintf(`{"values":{"org":"changing%d"},%s,"reason":"synthetic"}`, rand.IntN(changingOrgs), effects[rand.IntN(len(effects))])
		switch a := g.api(http.MethodPost, "/v1/overrides", body); a.status {
		case http.StatusCreated:
			s.overrides++
			inForce = append(inForce, fmt.Sprint(decoded[struct{ ID any }](s.t, a).ID))
		case http.StatusBadRequest:
			s.t.Errorf("%s: %s", body, a.body)
		}
	})
}

func (s *ledgerSoak) checkTotals(billed map[string]int, took time.Duration) {
	served := s.api.servedSoFar()
	for org := range billed {
		if served[org] == 0 {
			s.t.Errorf("%q is billed, and was never served", org)
		}
	}
	var allServed, allBilled, mayLose int
	for _, org := range slices.Sorted(maps.Keys(served)) {
		allServed += served[org]
		allBilled += billed[org]
		mayLose += s.mayLose[org]
		if lost := served[org] - billed[org]; lost < 0 || lost > s.mayLose[org] {
			s.t.Errorf("%s was served %d and is billed %d, of which kills may have lost %d", org, served[org], billed[org], s.mayLose[org])
		}
	}
	s.t.Logf("%v: %d requests, %d overrides, %v", took.Round(time.Second), s.sent, s.overrides, s.faults)
	s.t.Logf("the upstream served %d to %d keys, and the export has %d: %d lost, of %d that were served in the %v before a kill",
		allServed, len(served), allBilled, allServed-allBilled, mayLose, killLoses)
	if allServed == 0 || s.overrides == 0 {
		s.t.Error("that proves nothing")
	}
}

// checkQuotas allows a capped organization to pass its quota only in a fault, or before the
// restore that follows is due. None may be refused while it has much of its quota left.
func (s *ledgerSoak) checkQuotas() {
	served := s.api.servedSoFar()
	var (
		spent, overrun, most, mostShort int
		longest                         time.Duration
	)
	mostByFault := map[string]int{}
	for org, calls := range s.capped {
		slices.SortFunc(calls, func(a, b cappedCall) int { return a.at.Compare(b.at) })
		passed, byFault := 0, map[string]int{}
		for _, call := range calls {
			if !call.passed {
				continue
			}
			passed++
			if passed > cappedQuota {
				byFault[s.faultAt(call.at)]++
			}
		}
		for name, over := range byFault {
			mostByFault[name] = max(mostByFault[name], over)
		}
		if late := byFault[""]; late > 0 {
			s.t.Errorf("%s passed its quota %d times, over %v after a fault", org, late, restoreTakes)
		}
		if passed == len(calls) && passed <= cappedQuota {
			continue
		}
		spent++
		over := served[org] - cappedQuota
		mostShort = max(mostShort, -over)
		if over > 0 {
			overrun++
			most = max(most, over)
			between := calls[len(calls)-1].at.Sub(calls[0].at) / time.Duration(len(calls))
			longest = max(longest, time.Duration(over)*between)
		}
	}
	s.t.Logf("%d keys reached their quota of %d, and %d overran it: by at most %d requests, and %.1f seconds of a key's traffic; the most that one was short is %d",
		spent, cappedQuota, overrun, most, longest.Seconds(), mostShort)
	for _, name := range slices.Sorted(maps.Keys(mostByFault)) {
		s.t.Logf("by at most %d requests in a fault of %s", mostByFault[name], name)
	}
	if spent == 0 || mostShort > soakCallers {
		s.t.Error("no quota was reached, or one was short by more than the calls that can be under way")
	}
}

// faultAt returns the name of the latest fault whose restore was not yet due at t, or "".
func (s *ledgerSoak) faultAt(t time.Time) string {
	for _, f := range slices.Backward(s.struck) {
		if t.After(f.from.Add(-time.Second)) && t.Before(f.to.Add(restoreTakes)) {
			return f.name
		}
	}
	return ""
}
