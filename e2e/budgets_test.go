//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/serve/identity/identitytest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
)

const byMember = "identity: [{header: {person: X-User, tier: X-Plan, values: {org: X-Org}, from: [127.0.0.1]}}]"

// atOnce makes n calls together, and returns how many were answered 200.
func atOnce(n int, call func(i int) answer) int {
	var passed atomic.Int64
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() {
			if call(i).status == http.StatusOK {
				passed.Add(1)
			}
		})
	}
	callers.Wait()
	return int(passed.Load())
}

func TestFleetHoldsPeopleAndTheirOrganizationExactly(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]string{"one server": redistest.Single(t).URL(), "cluster": redistest.Cluster(t).URL} {
		fleet := startFleet(t, 3, limited("20/hour", byMember, "budgets: {organization: {per: value.org, limit: 53/hour}}"), url, testenv.Patience)
		var passed [5]atomic.Int64
		total := atOnce(150, func(i int) answer {
			a := fleet[i%3].get("/", "X-User", fmt.Sprint("u", i%5), "X-Org", "acme")
			if a.status == http.StatusOK {
				passed[i%5].Add(1)
			}
			return a
		})
		if total != 53 {
			t.Errorf("%s: %d passed, want 53", name, total)
		}
		for i := range passed {
			want := fmt.Sprintf(`"limit":"20/hour","capacity":20,"remaining":%d,`, 20-passed[i].Load())
			wantStatus(t, fleet[0].api("GET", fmt.Sprint("/v1/budgets?person=u", i), ""), http.StatusOK, want)
		}
	}
}

// verdictsIn returns what each line of a decision log says was decided, in order of time.
func verdictsIn(t *testing.T, log string) (all []string) {
	t.Helper()
	text, err := os.ReadFile(log)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		var d struct {
			Time, Path, Person, Category, Budget, Outcome, By, Limit, Trial string
			Remaining                                                       int
			RetryAfter                                                      int `json:"retry_after"`
		}
		if err := json.Unmarshal([]byte(line), &d); err != nil {
			t.Fatal(err)
		}
		if d.Category != "weir:own" { // the release logged only what the edge made of these
			all = append(all, fmt.Sprintf("%+v", d))
		}
	}
	return slices.Sorted(slices.Values(all))
}

func TestShadowRunWithEveryKindOfKeyReplaysExactly(t *testing.T) {
	t.Parallel()
	const calls, secret = 600, "synthetic secret "
	log, again := filepath.Join(t.TempDir(), "live.jsonl"), filepath.Join(t.TempDir(), "replayed.jsonl")
	// Each budget has a category of its own, so that it binds however the callers
	// race. The bucket ties them together, and makes outcomes depend on the millisecond.
	g := start(t, setup{args: []string{"--decision-log", log}, env: []string{"JWT_SECRET=" + jwtSecret}, policy: `version: 1
mode: shadow
algorithm: sliding-log
identity: [{jwt: {secret_env: JWT_SECRET, person: sub, values: {org: org_id}}}]
categories: {o: {limit: 500/hour}, p: {limit: 500/hour}, h: {limit: 500/hour}, q: {limit: 500/hour}}
budgets:
  organization: {categories: [o], per: value.org, limit: 9/hour, trial: {limit: 7/hour}}
  project: {categories: [p], per: path.project, limit: 8/hour}
  key: {categories: [h], per: header.X-Key, limit: 7/hour}
  search: {categories: [q], per: [query.q, person], limit: 2/hour}
  together: {per: everyone, limit: 200/second burst 90, algorithm: token-bucket}
overrides: [{value.org: org-2, limits: {organization: 3/hour}}]
routes:
  - {match: /o/**, category: o}
  - {match: "/p/{project}/*", category: p}
  - {match: /h/**, category: h}
  - {match: /q/**, category: q}
`})
	var tokens []string
	for i := range 5 {
		tokens = append(tokens, identitytest.HS256(t, jwtSecret, identitytest.Claims{"sub": fmt.Sprint("u", i), "org_id": fmt.Sprint("org-", i%3)}))
	}
	var passed int
	for from := 0; from < calls; from += 20 {
		passed += atOnce(20, func(i int) answer {
			rng := rand.New(rand.NewPCG(uint64(from+i), 0))
			pick := func(from ...string) string { return from[rng.IntN(len(from))] }
			path := fmt.Sprintf("/%s/%s/%d?q=%s", pick("o", "p", "h", "q"), pick("maps", "MAPS", "m%61ps", "docs"), from+i, url.QueryEscape(pick("", secret+"1", secret+"2")))
			return g.get(path, append(bearer(pick(tokens...)), "X-Key", pick("", secret+"3", secret+"4"))...)
		})
	}
	g.stop()

	text, err := os.ReadFile(log)
	if err != nil || passed != calls || strings.Contains(string(text), "synthetic") {
		t.Fatalf("%d passed in shadow, and the log must hold no header or query value: %v\n%.999s", passed, err, text)
	}
	wantText(t, string(text), `"budget":"organization"`, `"budget":"project"`, `"budget":"key"`, `"budget":"search"`)
	want := replayTotals{Requests: calls, Refused: strings.Count(string(text), `"outcome":"would_refuse"`), Principals: len(tokens)}
	got, whole := replayJSON(t, "--policy", g.policyFile, "--decisions", again, log)
	if live, replayed := verdictsIn(t, log), verdictsIn(t, again); got != want || !slices.Equal(live, replayed) {
		t.Errorf("got %+v, want %+v\nreplayed %s\n    live %s", got, want, replayed, live)
	}
	// Without --decisions, one path stands for all that are counted alike.
	if _, compact := replayJSON(t, "--policy", g.policyFile, log); compact != whole {
		t.Errorf("without --decisions, got %s\nwant %s", compact, whole)
	}
}

func TestEveryDoorKnowsEveryPartOfAKey(t *testing.T) {
	t.Parallel()
	policy := limited("99/hour", byMember, `routes: [{match: "/p/{id}"}]`, "budgets: {b: {per: [value.org, path.id, header.X-Key, query.q], limit: 4/hour}}")
	g := start(t, setup{policy: policy, args: slices.Concat(checkArgs, grpcArgs)})
	headers := []string{"X-User", "u1", "X-Org", "acme", "X-Key", "k"}
	const question = `{"person":"u1","values":{"org":"acme"},"headers":{"x-key":"k"},"method":"GET","path":"/p/A?q=1"}`
	wantAllowed(t, g.get("/p/a?q=1", headers...), 4, 3)
	wantAllowed(t, g.do("GET", "http://"+g.listener("check"), "/check", append(headers, "X-Forwarded-Method", "GET", "X-Forwarded-Uri", "/p/%61?q=%31")...), 4, 2)
	wantAllowed(t, relayed(g.envoy().ask(0, entries("method", "GET", "path", "/p/a?q=1", "person", "u1"), entries("org", "acme", "header.x-key", "k"))), 4, 1)
	wantStatus(t, g.decide(question), http.StatusOK, `"allowed":true`, `"remaining":0`)
	wantStatus(t, g.decide(question), http.StatusOK, `"allowed":false`, `"budget":"b"`)
	g.wantMetric(4, "weir_budget_decisions_total", "budget", "b", "outcome", "allowed")
	g.wantMetric(1, "weir_budget_decisions_total", "budget", "b", "outcome", "refused")

	key := []string{"--budget", "b", "--value", "org=acme", "--value", "path.id=A", "--value", "header.X-Key=k", "--value", "query.q=1"}
	wantText(t, g.app(append([]string{"budgets"}, key...)...), "b enforce 4/hour 0", "header.x-key=sha256:")
	testenv.Eventually(t, "the history to name the key", func() bool { return strings.Contains(g.api("GET", "/v1/history", "").body, "value.org=acme path.id=a") })
	g.app(append([]string{"reset"}, key...)...)
	wantAllowed(t, g.get("/p/a?q=1", headers...), 4, 3)
	wantText(t, g.app("budgets", "--person", "u1"), "default enforce 99/hour 94")
}

func TestWhatWeakensABudgetIsLogged(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("1/hour", byMember, "budgets: {organization: {per: value.org, limit: 5/hour}, team: {per: value.org, limit: 5/hour, when_missing: skip}}"), args: []string{"--max-principals", "8"}})
	for i := range 12 {
		g.get("/", "X-User", fmt.Sprint("u", i))
	}
	g.WaitFor("has never had its key", `"budget":"organization"`)
	g.WaitFor("overflow", "--max-principals")
	g.wantMetric(0, "weir_budget_skipped_total", "budget", "organization")
	g.wantMetric(12, "weir_budget_skipped_total", "budget", "team")
}

func TestOverridesInTheRegistry(t *testing.T) {
	t.Parallel()
	policy := "version: 1\nalgorithm: fixed-window\ncategories: {default: {limit: 50/hour, tiers: {pro: 60/hour, none: 0/minute}}}\n" + byMember + "\n"
	args := []string{"--database", filepath.Join(t.TempDir(), "weir.db")}
	one, other := start(t, setup{policy: policy + "budgets: {organization: {per: value.org, limit: 40/hour, when_missing: skip}}", args: args}), start(t, setup{policy: policy, args: args})
	u1 := []string{"X-User", "u1", "X-Plan", "pro"}

	if r := one.appAs(adminToken, "", "budgets", "--person", "u1"); !strings.Contains(r.stderr, "credentials is not known here") {
		t.Errorf("the look-up does not say that a token may have another tier: %+v", r)
	}
	id := one.app("override", "add", "--person", "u1", "--tier", "none", "--for", "1h", "--reason", "runaway")
	wantStatus(t, one.get("/", u1...), http.StatusTooManyRequests)
	wantText(t, one.app("override", "list"), id+" person=u1 tier none", "runaway")
	one.app("override", "remove", id)
	wantAllowed(t, one.get("/", u1...), 60, 59)

	wantStatus(t, one.api("POST", "/v1/overrides", `{"value.org":"acme","limits":{"organization":"45/hour","default":"70/hour"},"until":"2999-03-31"}`),
		http.StatusCreated, `"value.org":"acme"`, `"until":"2999-04-01T00:00:00Z"`)
	wantAllowed(t, one.get("/", "X-User", "u2", "X-Org", "acme"), 45, 44)
	wantStatus(t, one.api("POST", "/v1/overrides", `{"address":"127.0.0.0/8","person":"mallory","block":true}`), http.StatusCreated)
	for added := time.Now(); other.get("/", "X-User", "mallory").status != http.StatusForbidden; time.Sleep(50 * time.Millisecond) {
		if time.Since(added) > 2*time.Second && other.get("/", "X-User", "mallory").status != http.StatusForbidden {
			t.Fatal("the other node does not block after 2 seconds")
		}
	}
	// Its policy has no such budget, and the rest of that override still holds.
	wantAllowed(t, other.get("/", "X-User", "u2", "X-Org", "acme"), 70, 69)
	other.WaitFor("overrides do not fit the policy")
	if a := one.get("/", "X-User", "mallory"); a.header.Get("Retry-After") != "" {
		t.Errorf("a block has a wait: %v", a)
	}
	one.wantMetric(1, "weir_decisions_total", "by", "block")
	wantStatus(t, one.api("GET", "/v1/audit", ""), http.StatusOK, `"action":"override.remove"`, `person=u1: tier none, until`, `"reason":"runaway"`)

	for body, says := range map[string]string{
		`{"block":true}`: "names nobody", `{"person":"u1"}`: "does nothing", `{"person":"u1","tier":"gold"}`: "none, pro",
		`{"person":"u1","limits":{"nope":"1/hour"}}`: "not a category or a budget", `{"address":"office","block":true}`: "not an address",
		`{"person":"u1","block":true,"until":"2001-01-01"}`: "in the past", `{"path.id":"7","block":true}`: "not a usable name",
	} {
		wantStatus(t, one.api("POST", "/v1/overrides", body), http.StatusBadRequest, says)
	}
}
