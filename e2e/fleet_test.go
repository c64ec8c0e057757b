//go:build unix

package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
)

// The default leaves a loaded machine room to be slow. With -v and 50ms, the
// test of failures shows how weir does at its own default.
var redisTimeout = flag.Duration("redis-timeout", time.Second, "weir's --redis-timeout in TestRedisFails")

const byPerson = "identity: [{header: {person: X-User, from: [127.0.0.1]}}]"

func startFleet(t *testing.T, nodes int, policy, url string, timeout time.Duration) []*gateway {
	t.Helper()
	fleet := make([]*gateway, nodes)
	for i := range fleet {
		fleet[i] = start(t, setup{policy: policy, args: []string{"--redis", url, "--redis-timeout", timeout.String()}})
	}
	return fleet
}

func TestFleetSharesOneExactBudget(t *testing.T) {
	t.Parallel()
	fleet := startFleet(t, 3, limited("100/hour;500/day", byPerson), redistest.Single(t).URL(), testenv.Patience)
	var passed, refused atomic.Int64
	var callers sync.WaitGroup
	for i := range 200 {
		callers.Go(func() {
			switch fleet[i%3].get("/", "X-User", "u1").status {
			case http.StatusOK:
				passed.Add(1)
			case http.StatusTooManyRequests:
				refused.Add(1)
			}
		})
	}
	callers.Wait()
	if passed.Load() != 100 || refused.Load() != 100 {
		t.Errorf("%d passed and %d were refused, want 100 each", passed.Load(), refused.Load())
	}

	// With the hourly limit gone, the daily one shows: 100 spent, and this one.
	fleet[0].reload(limited("500/day", byPerson))
	wantAllowed(t, fleet[0].get("/", "X-User", "u1"), 500, 399)
	for _, g := range fleet {
		g.wantMetric(0, "weir_store_failures_total")
	}
}

func TestRedisFails(t *testing.T) {
	type failure struct {
		url          string
		strike, mend func()
	}
	for name, prepare := range map[string]func(*testing.T) failure{
		"killed, and later started": func(t *testing.T) failure { r := redistest.Single(t); return failure{r.URL(), r.Kill, r.Restart} },
		"frozen":                    func(t *testing.T) failure { r := redistest.Single(t); return failure{r.URL(), r.Freeze, r.Thaw} },
		"restarted empty at once":   func(t *testing.T) failure { r := redistest.Single(t); return failure{r.URL(), nil, r.Restart} },
		"failed over": func(t *testing.T) failure {
			g := redistest.Sentinel(t)
			return failure{g.URL, g.Master().Kill, func() {
				testenv.Eventually(t, "a new master", func() bool { return g.Master() != nil })
			}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := prepare(t)
			fleet := startFleet(t, 2, limited("3/hour", byPerson), f.url, *redisTimeout)
			people := 0
			shared := func() bool {
				people++
				person := fmt.Sprint("probe", people)
				fleet[0].get("/", "X-User", person)
				return fleet[1].get("/", "X-User", person).number("X-RateLimit-Remaining") == 1
			}
			testenv.Eventually(t, "shared counting", shared)
			stopLoad := load(t, fleet)

			if f.strike != nil {
				f.strike()
				fleet[0].WaitFor(`"msg":"store unavailable"`)
				// Each node still limits, and stays ready.
				for range 3 {
					fleet[0].get("/", "X-User", "during")
				}
				if name != "failed over" { // which may be over by now
					wantRefused(t, fleet[0].get("/", "X-User", "during"), 3)
					fleet[0].wantMetric(0, "weir_store_available")
				}
				if a := fleet[0].do("GET", fleet[0].admin, "/readyz"); a.status != http.StatusOK {
					t.Errorf("/readyz is %d", a.status)
				}
			}
			f.mend()
			mended := time.Now()
			testenv.Eventually(t, "shared counting to be back", shared)
			back, longest := time.Since(mended), stopLoad()
			t.Logf("shared counting was back in %v; the longest request took %v", back, longest)
			if back > 5*time.Second || longest > 2**redisTimeout {
				t.Error("that is over 5 seconds, or over twice the timeout")
			}
		})
	}
}

// load keeps the fleet busy until the function that it returns is called, which
// gives the longest request. Any answer but 200 or 429 fails the test.
func load(t *testing.T, fleet []*gateway) (stop func() time.Duration) {
	var stopped atomic.Bool
	var callers sync.WaitGroup
	longest := make([]time.Duration, 8)
	for i := range longest {
		callers.Go(func() {
			for n := 0; !stopped.Load(); n++ {
				began := time.Now()
				if a := fleet[i%len(fleet)].get("/", "X-User", fmt.Sprint("load", i, n%50)); a.status != http.StatusOK && a.status != http.StatusTooManyRequests {
					t.Errorf("under load, an answer was %d", a.status)
					return
				}
				longest[i] = max(longest[i], time.Since(began))
				time.Sleep(time.Millisecond)
			}
		})
	}
	stop = func() time.Duration {
		stopped.Store(true)
		callers.Wait()
		return slices.Max(longest)
	}
	t.Cleanup(func() { stop() })
	return stop
}

func TestOnStoreFailure(t *testing.T) {
	t.Parallel()
	down := "redis://" + testenv.FreeAddr(t)
	for mode, want := range map[string][]int{"local": {200, 429, 429}, "allow": {200, 200, 429}, "refuse": {503, 503, 429}} {
		// The third is the edge's, which never asks Redis.
		g := startFleet(t, 1, limited("1/hour", "on_store_failure: "+mode, "edge: {limit: 2/hour}"), down, time.Second)[0]
		if got := []int{g.get("/").status, g.get("/").status, g.get("/").status}; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", mode, got, want)
		}
		g.wantMetric(2, "weir_store_failures_total")
		g.WaitFor(`"msg":"store unavailable"`)
		g.stop()
		if lines := g.Lines("connection refused"); len(lines) != 1 {
			t.Errorf("%s: want one line about Redis, got %q", mode, lines)
		}
	}
}
