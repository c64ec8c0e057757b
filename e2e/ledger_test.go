//go:build unix

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/serve/identity/identitytest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
)

func TestLedgerHasWhatWasServed(t *testing.T) {
	onEachDatabase(t, map[string]func(*testing.T, *billedAPI){
		"under overrides":         ledgerHasCallsUnderOverrides,
		"unlimited and in shadow": ledgerHasUnlimitedAndShadowCalls,
		"by day":                  ledgerIsExportedByDay,
		"as CSV":                  ledgerKeepsItsColumns,
	})
}

func ledgerHasCallsUnderOverrides(_ *testing.T, b *billedAPI) {
	g := b.start()
	for org, override := range map[string]string{
		"exempt":    "--exempt",
		"rate":      "--limit=organization=5000/minute",
		"daily":     "--limit=organization=5000/calendar day",
		"unlimited": "--limit=organization=unlimited",
	} {
		g.serve(10, org, "X-Plan", "pro")
		id := g.app("override", "add", "--value", "org="+org, override, "--reason", "synthetic")
		g.serve(30, org, "X-Plan", "pro")
		g.app("override", "remove", id)
	}
	g.spendQuota("refused")
	b.awaitExactLedger(g)
}

func ledgerHasUnlimitedAndShadowCalls(t *testing.T, b *billedAPI) {
	g := b.start()
	g.serve(30, "unlimited", "X-Plan", "enterprise")
	g.serve(30, "pro", "X-Plan", "pro")
	g.reload(billingPolicy + "mode: shadow\n")
	g.serve(30, "shadow")
	b.awaitExactLedger(g)

	// An export has the quota that is in force, which need not be the one that was.
	g.reload(edit(t, billingPolicy, monthlyLimit, "25/month"))
	quotas := map[string]int{}
	for _, row := range g.export() {
		if row.Quota != nil {
			quotas[row.Parts["value.org"]] = *row.Quota
		}
	}
	if want := map[string]int{"pro": 5000000, "shadow": 25}; !maps.Equal(quotas, want) {
		t.Errorf("the quotas are %v, want %v", quotas, want)
	}
}

// Two zones that are 25 hours apart never have the same date, so a reload gives the ledger a second day.
func ledgerIsExportedByDay(t *testing.T, b *billedAPI) {
	if left := time.Until(time.Now().Truncate(time.Hour).Add(time.Hour)); left < testenv.Patience {
		time.Sleep(left) // it may be midnight in either
	}
	now := time.Now().UTC()
	first, second := now.Add(-11*time.Hour).Format(time.DateOnly), now.Add(14*time.Hour).Format(time.DateOnly)
	b.policy += "timezone: Pacific/Pago_Pago\n"
	g := b.start()
	g.serve(3, "acme")
	g.reload(billingPolicy + "timezone: Pacific/Kiritimati\n")
	g.serve(5, "acme")

	for question, want := range map[string][]string{
		"--since " + first:                               {"8"},
		"--since " + first + " --until " + second:        {"8"},
		"--since " + first + " --until " + first:         {"3"},
		"--since " + second + " --until " + second:       {"5"},
		"--period " + first:                              {"3"},
		"--since " + first + " --by day":                 {first + " 3", second + " 5"},
		"--since 2020-01-01 --until 2020-12-31 --by day": nil,
	} {
		var got []string
		for _, row := range g.export(strings.Fields(question)...) {
			got = append(got, strings.TrimSpace(fmt.Sprint(row.Day, " ", row.Used)))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", question, got, want)
		}
	}
	wantStatus(t, g.api(http.MethodGet, "/v1/usage?budget=organization&by=day&since="+first+"&until="+first, ""), http.StatusOK, `"day":"`+first+`"`, `"used":3`)
	wantFailure(t, g.appAs(adminToken, "", "usage", "--budget", "organization", "--since", second, "--until", first), 1, "last day is before the first")
}

func ledgerKeepsItsColumns(t *testing.T, b *billedAPI) {
	b.policy = "version: 1\nidentity: [{header: {application: X-App, from: [127.0.0.1]}}]\n" +
		"categories: {default: {limit: 20/month}}\nbudgets: {customers: {per: application, limit: 30/month}}\n"
	g := b.start()
	month := time.Now().UTC().Format("2006-01")
	wantRows := func(rows ...string) {
		t.Helper()
		for budget, quota := range map[string]string{"default": "20", "customers": "30"} {
			want := strings.Join(append([]string{"budget,period,application,used,quota,principal"}, rows...), "\n")
			want = strings.NewReplacer("BUDGET", budget, "MONTH", month, "QUOTA", quota).Replace(want)
			if got := g.app("usage", "--budget", budget, "--csv"); got != want {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		}
	}
	wantRows()
	wantStatus(t, g.get("/", "X-App", "acme"), http.StatusOK)
	wantRows("BUDGET,MONTH,acme,1,QUOTA,")
	wantStatus(t, g.get("/"), http.StatusOK)
	wantRows("BUDGET,MONTH,,1,QUOTA,address=127.0.0.1", "BUDGET,MONTH,acme,1,QUOTA,")
}

// The example's own overrides exempt one person, and give acme a rate in place of its quota.
func TestLedgerOfTheSaaSExample(t *testing.T) {
	t.Parallel()
	b := newBilledAPI(t)
	g := start(t, setup{policy: example(t, "saas-api.yaml"), upstream: b, env: []string{"JWT_SECRET=" + jwtSecret}})
	for org, person := range map[string]string{"acme": "u1", "bolt": "u2", "monitored": "uptime-monitor"} {
		token := identitytest.HS256(t, jwtSecret, identitytest.Claims{"sub": person, "org_id": org})
		for range 7 {
			wantStatus(t, g.get("/"+org, bearer(token)...), http.StatusOK)
		}
	}
	b.awaitExactLedger(g)
}

// The resource "hung" times out twice, and then its breaker opens. The rate is a sliding
// log, so that what is left of it does not depend on the time.
var unservedPolicy = strings.Replace(billingPolicy, "{limit: 100000/minute}", "{limit: 100/hour, algorithm: sliding-log}", 1) + `
routes: [{match: /hang, resource: hung}]
resources: {hung: {timeout: 50ms, breaker: {failures: 2, cooldown: 1h}}}
`

func TestWhatWeirAnswersItselfIsNotBilled(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, b *billedAPI) {
		log := filepath.Join(t.TempDir(), "decisions.jsonl")
		b.policy = unservedPolicy
		g := b.start("--decision-log", log)
		g.serve(3, "acme")
		statuses := map[int]int{}
		for range monthlyQuota {
			statuses[g.get("/hang", memberOf("acme")...).status]++
		}
		g.upstream.Close()
		for range monthlyQuota {
			statuses[g.callAs("acme").status]++
		}
		if want := map[int]int{504: 2, 503: monthlyQuota - 2, 502: monthlyQuota}; !maps.Equal(statuses, want) {
			t.Fatalf("the statuses were %v, want %v", statuses, want)
		}
		g.awaitLeft(monthlyQuota-3, monthlyLimit, memberOf("acme")...)
		g.awaitLeft(100-3-2*monthlyQuota, "100/hour", memberOf("acme")...)
		b.awaitExactLedger(g)
		g.stop()

		lines, err := os.ReadFile(log)
		if unserved := strings.Count(string(lines), `"unserved":true`); err != nil || unserved != 2*monthlyQuota {
			t.Errorf("the log has %d unserved lines, want %d: %v", unserved, 2*monthlyQuota, err)
		}
		// Twice the quota was sent, so a replay that gave nothing back would refuse some.
		if totals, text := replayJSON(t, "--policy", g.policyFile, log); totals.Requests < 3+2*monthlyQuota || totals.Refused != 0 {
			t.Errorf("the replay differs: %s", text)
		}
		g.writePolicy(edit(t, unservedPolicy, "100/hour", "30/hour"))
		if totals, text := replayJSON(t, "--policy", g.policyFile, log); totals.Refused != 3+2*monthlyQuota-30 {
			t.Errorf("the replay does not keep rates charged: %s", text)
		}
	}
	sideBySide(t, map[string]func(*testing.T){
		"in memory": func(t *testing.T) { test(t, newBilledAPI(t)) },
		"on Redis": func(t *testing.T) {
			b := newBilledAPI(t)
			b.redis = redistest.Single(t)
			test(t, b)
		},
	})
}

func TestNodesWithADatabaseEachRefuseToExport(t *testing.T) {
	t.Parallel()
	b := newBilledAPI(t)
	b.redis = redistest.Single(t)
	nodes := map[string]*gateway{}
	for _, name := range []string{"east", "west"} {
		b.database = filepath.Join(t.TempDir(), "weir.db")
		nodes[name] = b.start("--node", name)
		nodes[name].serve(8, "acme")
	}
	sum := 0
	for name, other := range map[string]string{"east": "west", "west": "east"} {
		g := nodes[name]
		g.WaitFor("shares this Redis but not this database")
		wantFailure(t, g.appAs(adminToken, "", "usage", "--budget", "organization", "--csv"), 1, "only part of the ledger", other, "partial")
		sum += g.billed("--partial")["acme"]
	}
	if served := b.servedSoFar()["acme"]; sum != served {
		t.Errorf("the parts add up to %d, and the upstream served %d", sum, served)
	}
}

func TestNoDatabaseMeansNoLedger(t *testing.T) {
	t.Parallel()
	const warning = "there is no ledger without a database"
	b := newBilledAPI(t)
	b.database = "off"
	g := b.start()
	g.WaitFor(`"level":"WARN"`, warning, "organization")
	g.spendQuota("acme")
	wantFailure(t, g.appAs(adminToken, "", "usage", "--budget", "organization"), 1, "database")

	b.policy = limited("5/hour")
	unmetered := b.start()
	unmetered.stop()
	if lines := unmetered.Lines(warning); len(lines) > 0 {
		t.Errorf("a policy with no quota is warned: %q", lines)
	}
}

func TestLedgerAlerts(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "prometheus")
	awaitOnly := func(t *testing.T, g *gateway, alert string) {
		query := scraping(t, g)
		firing := func(names string) int { return len(query(`ALERTS{alertstate="firing",alertname=~"` + names + `"}`)) }
		testenv.Eventually(t, alert+" alone", func() bool {
			g.callAs("acme", "X-Plan", "pro")
			return firing(alert) == 1 && firing("WeirLedger.*") == 1
		})
	}
	withoutDatabase := func(t *testing.T, folder string) *gateway {
		b := newBilledAPI(t)
		b.database = "postgres://weir@" + testenv.FreeAddr(t) + "/weir"
		b.folder = folder
		return b.start()
	}
	sideBySide(t, map[string]func(*testing.T){
		"waiting": func(t *testing.T) { awaitOnly(t, withoutDatabase(t, t.TempDir()), "WeirLedgerWaiting") },
		"unsaved": func(t *testing.T) { awaitOnly(t, withoutDatabase(t, unwritableFolder(t)), "WeirLedgerUnsaved") },
		"lost before the first scrape": func(t *testing.T) {
			b := newBilledAPI(t)
			b.start().kill()
			appendToJournal(t, b.database+"-ledger", "damaged\n")
			awaitOnly(t, b.start(), "WeirLedgerLost")
		},
	})
}
