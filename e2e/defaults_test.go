//go:build unix

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/serve/identity/identitytest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
)

const byKey = "identity: [{api_key: {}}]"

func TestRevokedKeyIsRefused(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("1000/month", byKey, "routes: [{match: /health, exempt: true}]")})
	g.register("acme", `{}`)
	key := decoded[struct{ ID, Key string }](t, g.api("POST", "/v1/applications/acme/keys", `{}`))
	wantAllowed(t, g.get("/", "X-API-Key", key.Key), 1000, 999)
	g.app("key", "revoke", "acme", key.ID)

	for _, spoilt := range []string{key.Key, key.Key[:len(key.Key)-1], "Bearer weir_key_"} {
		wantStatus(t, g.get("/", "X-API-Key", spoilt), http.StatusUnauthorized, "revoked, or was never issued")
	}
	wantUntouched(t, g.get("/health", "X-API-Key", key.Key))
	wantAllowed(t, g.get("/", "X-API-Key", "the API's own kind of key"), 1000, 999)
	g.reload(limited("1000/month", byKey, "mode: shadow"))
	wantUntouched(t, g.get("/", "X-API-Key", key.Key))
	g.wantMetric(3, "weir_decisions_total", "by", "identity", "outcome", "refused")
	g.wantMetric(1, "weir_decisions_total", "by", "identity", "outcome", "would_refuse")
	if n := len(g.arrivals()); n != 4 {
		t.Errorf("%d requests reached the API, want 4", n)
	}
}

func TestCredentialThatCannotBeCheckedGets503(t *testing.T) {
	t.Parallel()
	nowhere := testenv.FreeAddr(t)
	for source, credential := range map[string]string{
		"api_key: {header: Authorization}":                            "weir_key_0123",
		"introspection: {url: 'http://" + nowhere + "', person: sub}": "opaque",
		"jwt: {jwks_url: 'http://" + nowhere + "', person: sub}":      identitytest.HS256(t, jwtSecret, identitytest.Claims{"sub": "u1"}),
	} {
		g := start(t, setup{
			policy: limited("9/hour", "identity: [{"+source+"}]", "identity_required: true"),
			args:   []string{"--database", "postgres://weir@" + nowhere + "/weir"},
		})
		if a := g.get("/", bearer(credential)...); a.status != http.StatusServiceUnavailable || a.number("Retry-After") != 1 {
			t.Errorf("%s: got %v", source, a)
		}
		wantStatus(t, g.get("/"), http.StatusUnauthorized)
	}
}

func TestCallerWithNoKeyMeetsTheTokenBudget(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: edit(t, example(t, "llm-api.yaml"), "identity_required: true", "identity_required: false"), upstream: http.HandlerFunc(scripted),
		env: append(newReceiver(t).env(), "PROVIDER_AUTH=Bearer sk")})
	for i := range 40 {
		g.post("/?as=json&tokens=90000", [][]string{nil, bearer("sk-of-another-kind")}[i%2]...)
	}
	if n := len(g.arrivals()); n != 2 {
		t.Errorf("%d calls of 90,000 tokens passed a limit of 100,000", n)
	}
	testenv.Eventually(t, "the totals", func() bool {
		csv := g.app("usage", "--budget", "tokens", "--csv")
		return strings.HasPrefix(csv, "budget,period,application,used,quota,input,cached,output,estimated,principal") &&
			strings.Contains(csv, ",180000,50000000,180000,0,0,0,address=127.0.0.1")
	})
}

// A caller who leaves out or spoils their credential is turned away, or meets a limit.
func TestExamplesHoldBackACallerWithNoCredential(t *testing.T) {
	t.Parallel()
	policies := map[string]string{"weir init": runWeir(t, nil, "", "init").stdout}
	files, _ := filepath.Glob(filepath.Join(testenv.Root(t), "examples", "*.yaml"))
	for _, file := range files {
		policies[filepath.Base(file)] = example(t, filepath.Base(file))
	}
	for name, policy := range policies {
		policy = strings.Replace(policy, "\nmode: shadow", "\nmode: enforce", 1)
		policy = strings.Replace(policy, "127.0.0.1:4445", testenv.FreeAddr(t), 1)
		g := start(t, setup{policy: policy, env: append(newReceiver(t).env(), "JWT_SECRET="+jwtSecret, "INTROSPECTION_SECRET="+jwtSecret, "PROVIDER_AUTH=Bearer sk")})
		for _, credential := range [][]string{nil, bearer("a.b.c"), bearer("weir_key_0")} {
			a := g.get("/v1/things", credential...)
			if a.status != http.StatusUnauthorized && a.number("X-RateLimit-Limit") < 1 {
				t.Errorf("%s with %q: got %v", name, credential, a)
			}
		}
	}
}

func TestOverrideOfARateKeepsTheQuota(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("10/hour;30/month") + byPerson})
	g.app("override", "add", "--person", "u1", "--limit", "default=50/hour")
	for left := 29; left >= 0; left-- {
		wantAllowed(t, g.get("/", "X-User", "u1"), 30, left)
	}
	wantRefused(t, g.get("/", "X-User", "u1"), 30)
}

func TestWhatWasSpentUnderTheCounterCarriesOver(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"--database", filepath.Join(t.TempDir(), "weir.db")}, {"--redis", redistest.Single(t).URL(), "--redis-timeout", "30s"}} {
		for i, algorithm := range []string{"algorithm: sliding-window-counter", "", ""} {
			g := start(t, setup{policy: "version: 1\ncategories: {default: {limit: 9/300 days}}\n" + algorithm, args: args})
			for n := range 3 {
				wantAllowed(t, g.get("/"), 9, 8-3*i-n)
			}
			g.stop()
		}
	}
}

func TestRequestsWithBadKeysReplayAlike(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log, again, policy := filepath.Join(dir, "live.jsonl"), filepath.Join(dir, "again.jsonl"), filepath.Join(dir, "policy.yaml")
	g := start(t, setup{policy: limited("2/hour", byKey), args: []string{"--decision-log", log}})
	for _, key := range []string{"weir_key_a", "", "weir_key_b", "", ""} {
		g.get("/", "X-API-Key", key)
	}
	g.stop()
	if err := os.WriteFile(policy, []byte(limited("2/hour")), 0o600); err != nil {
		t.Fatal(err)
	}
	if ran := runWeir(t, nil, "", "replay", "--policy", policy, "--decisions", again, log); ran.status != 0 {
		t.Fatalf("%+v", ran)
	}
	if got, want := verdictsIn(t, again), verdictsIn(t, log); len(want) != 5 || !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
