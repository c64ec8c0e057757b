//go:build unix

package e2e

import (
	"encoding/json"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/pgtest"
	"github.com/weir/weir/internal/testenv/redistest"
)

const (
	monthlyQuota  = 20
	monthlyLimit  = "20/month"
	billingPolicy = `version: 1
usage: true
trusted_proxies: [127.0.0.1]
` + byMember + `
categories: {default: {limit: 100000/minute}}
budgets:
  organization:
    per: value.org
    limit: 20/month
    tiers: {pro: 5000000/month, enterprise: unlimited}
`
)

// A billedAPI is an upstream that counts what it serves for each organization, and what
// its nodes have in common. A test may change the fields for the next node that it starts.
type billedAPI struct {
	t                        *testing.T
	policy, database, folder string
	redis                    *redistest.Server // nil for memory

	mu     sync.Mutex
	served map[string]int
}

// newBilledAPI returns one on SQLite, with its budgets in memory.
func newBilledAPI(t *testing.T) *billedAPI {
	awaitWholeDay()
	return &billedAPI{t: t, policy: billingPolicy, database: filepath.Join(t.TempDir(), "weir.db"), served: map[string]int{}}
}

// usePostgres also names a folder, since each node of a test has a working folder of its own.
func (b *billedAPI) usePostgres(server *pgtest.Server) {
	b.database = server.Database()
	b.folder = filepath.Join(b.t.TempDir(), "weir-ledger")
}

// ServeHTTP serves /ORGANIZATION. It never answers /hang.
func (b *billedAPI) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/hang" {
		<-r.Context().Done()
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.served[r.URL.Path[1:]]++
}

func (b *billedAPI) servedSoFar() map[string]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.served)
}

func (b *billedAPI) start(args ...string) *gateway {
	b.t.Helper()
	common := []string{"--database", b.database}
	if b.folder != "" {
		common = append(common, "--ledger-dir", b.folder)
	}
	if b.redis != nil {
		common = append(common, "--redis", b.redis.URL())
	}
	return start(b.t, setup{policy: b.policy, upstream: b, args: slices.Concat(common, args)})
}

// awaitExactLedger waits until g exports just what the upstream has served.
func (b *billedAPI) awaitExactLedger(g *gateway) {
	b.t.Helper()
	var got, want map[string]int
	defer func() {
		if !maps.Equal(got, want) {
			b.t.Logf("the ledger has %v, and the upstream served %v", got, want)
		}
	}()
	testenv.Eventually(b.t, "the ledger to have what was served", func() bool {
		got, want = g.billed(), b.servedSoFar()
		return maps.Equal(got, want)
	})
}

// A billedRow is a line of weir app usage --json.
type billedRow struct {
	Period, Day, Key string
	Parts            map[string]string
	Used             int
	Quota            *int
}

// export runs weir app usage for the budget "organization".
func (g *gateway) export(args ...string) (rows []billedRow) {
	g.t.Helper()
	for line := range strings.Lines(g.app(slices.Concat([]string{"usage", "--budget", "organization", "--json"}, args)...)) {
		var row billedRow
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			g.t.Fatalf("%q: %v", line, err)
		}
		rows = append(rows, row)
	}
	return rows
}

// billed adds up an export by organization. Callers with none are under "".
func (g *gateway) billed(args ...string) map[string]int {
	g.t.Helper()
	totals := map[string]int{}
	for _, row := range g.export(args...) {
		totals[row.Parts["value.org"]] += row.Used
	}
	return totals
}

func memberOf(org string, more ...string) []string {
	return append([]string{"X-User", "member-of-" + org, "X-Org", org}, more...)
}

func (g *gateway) callAs(org string, header ...string) answer {
	return g.send(http.MethodGet, g.url+"/"+org, "", memberOf(org, header...)...)
}

// serve sends requests that must all pass.
func (g *gateway) serve(requests int, org string, header ...string) {
	g.t.Helper()
	for range requests {
		wantStatus(g.t, g.callAs(org, header...), http.StatusOK)
	}
}

func (g *gateway) spendQuota(org string) {
	g.t.Helper()
	g.serve(monthlyQuota, org)
	wantStatus(g.t, g.callAs(org), http.StatusTooManyRequests)
}

// awaitRefusal spends nothing while it waits for an organization's quota to be used up.
func (g *gateway) awaitRefusal(org string) {
	g.t.Helper()
	g.awaitLeft(0, monthlyLimit, memberOf(org)...)
	wantStatus(g.t, g.callAs(org), http.StatusTooManyRequests)
}

// awaitRestore calls lose, and waits until g has restored a quota.
func (g *gateway) awaitRestore(lose func()) {
	g.t.Helper()
	before := g.metric("weir_quotas_restored_total")
	lose()
	testenv.Eventually(g.t, "a quota to be restored", func() bool { return g.metric("weir_quotas_restored_total") > before })
}

func (g *gateway) awaitReady() {
	g.t.Helper()
	testenv.Eventually(g.t, "/readyz", func() bool { return g.do(http.MethodGet, g.admin, "/readyz").status == http.StatusOK })
}

func flushAll(t *testing.T, server *redistest.Server) {
	t.Helper()
	if err := server.Client().FlushAll(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
}

// sideBySide runs subtests all at once, whatever -parallel says. It is for those that mostly wait.
func sideBySide(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

// onEachDatabase runs each test on SQLite, and on PostgreSQL.
func onEachDatabase(t *testing.T, tests map[string]func(*testing.T, *billedAPI)) {
	t.Parallel()
	for _, database := range []string{"SQLite", "PostgreSQL"} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			var server *pgtest.Server
			if database == "PostgreSQL" {
				server = pgtest.Start(t)
			}
			all := map[string]func(*testing.T){}
			for name, test := range tests {
				all[name] = func(t *testing.T) {
					b := newBilledAPI(t)
					if server != nil {
						b.usePostgres(server)
					}
					test(t, b)
				}
			}
			sideBySide(t, all)
		})
	}
}
