package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

// verifying is a policy with tiers, keys and verification, and no edge.
const verifying = `version: 1
algorithm: fixed-window
identity:
  - api_key: {}
  - header: {application: X-App, person: X-User, from: [127.0.0.1]}
categories: {default: {limit: 60/hour, tiers: {verified: 600/hour}}}
verification: {tier: verified}
`

func TestOwnersRoutes(t *testing.T) {
	t.Parallel()
	const id = "maps/é 1"
	g := start(t, setup{policy: verifying})
	g.register(id, `{"owner":"u1"}`)
	ask := func(method, body string) answer { return g.send(method, g.url+ownersPath(id), body, "X-User", "u1") }

	for _, c := range []struct {
		body   string
		status int
		want   string
	}{
		{`note=hello`, 400, "JSON object"},
		{`{"note":"a"} {}`, 400, "JSON object"},
		{`{"note":`, 400, "JSON"},
		{`{"note":7}`, 400, "note"},
		{`{"tier":"verified"}`, 400, "tier"},
		{"{\"note\":\"\xff\"}", 400, "UTF-8"},
		{`{"note":"\u0000"}`, 400, "control character"},
		{`{"note":"` + strings.Repeat("é", 2001) + `"}`, 400, "2000 characters"},
		{`{"note":"` + strings.Repeat("a", 1<<20) + `"}`, 413, "1048576 bytes"},
	} {
		wantStatus(t, ask(http.MethodPost, c.body), c.status, c.want)
	}
	wantStatus(t, ask(http.MethodDelete, ""), http.StatusMethodNotAllowed)
	wantStatus(t, ask(http.MethodGet, ""), http.StatusOK, `"state":"none"`)

	preflight := g.do(http.MethodOptions, g.url, ownersPath(id),
		"Origin", "https://console.example", "Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "authorization")
	if preflight.status != http.StatusNoContent || preflight.header.Get("Access-Control-Allow-Origin") == "" || preflight.header.Get("Access-Control-Allow-Headers") != "authorization" {
		t.Errorf("a preflight got %v", preflight)
	}

	// After a rejection the owner sees why, and may ask again.
	wantStatus(t, ask(http.MethodPost, `{"note":"first"}`), http.StatusAccepted)
	g.app("reject", id, "--reason", "No website.")
	wantStatus(t, ask(http.MethodGet, ""), http.StatusOK, `"state":"rejected"`, "No website.")
	wantStatus(t, ask(http.MethodPost, `{"note":"second"}`), http.StatusAccepted, "second")

	if n := len(g.arrivals()); n != 0 {
		t.Errorf("%d of these reached the upstream", n)
	}
	wantAllowed(t, g.get("/", "X-User", "u1"), 60, 59)

	// The routes' own limit holds even with the API's off, and for strangers.
	g.reload(verifying + "mode: off\n")
	for range 60 {
		wantStatus(t, g.get(ownersPath(id), "X-User", "u2"), http.StatusNotFound)
	}
	wantRefused(t, g.get(ownersPath(id), "X-User", "u2"), 60)
	g.reload(verifying)
	wantRefused(t, g.get(ownersPath(id), "X-User", "u2"), 60)
	wantStatus(t, ask(http.MethodGet, ""), http.StatusOK)

	// Without verification the path is the API's.
	g.reload(edit(t, verifying, "verification: {tier: verified}", ""))
	wantAllowed(t, ask(http.MethodGet, ""), 60, 58)
}

func TestOwnersAskBehindAProxy(t *testing.T) {
	t.Parallel()
	g := &gateway{t: t, policyFile: filepath.Join(t.TempDir(), "policy.yaml"), client: &http.Client{Timeout: testenv.Patience}}
	g.writePolicy(verifying)
	cmd := exec.Command(testenv.Weir(t), "serve", "--policy", g.policyFile, "--log-format", "json",
		"--check-listen", "127.0.0.1:0", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")
	cmd.Env, cmd.Dir = []string{"GORACE=atexit_sleep_ms=0", "WEIR_ADMIN_TOKEN=" + adminToken}, t.TempDir()
	g.Process = testenv.Start(t, cmd)
	g.url, g.admin = "http://"+g.listener("api"), "http://"+g.listener("admin")

	g.register("acme", `{"owner":"u1"}`)
	wantStatus(t, g.do(http.MethodPost, g.url, ownersPath("acme"), "X-User", "u1"), http.StatusAccepted)
	g.app("approve", "acme")
	wantStatus(t, g.send(http.MethodPost, "http://"+g.listener("check")+"/v1/decide", `{"application":"acme"}`), http.StatusOK, `"remaining":599`)
	wantStatus(t, g.get("/.weir/other"), http.StatusNotFound)
}

func TestAPIKeys(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: verifying})
	g.register("acme", `{}`)
	first, second := g.app("key", "issue", "acme", "--name", "build server"), g.app("key", "issue", "acme")
	with := func(key string) answer { return g.get("/", "X-API-Key", key) }

	wantAllowed(t, with(first), 60, 59)
	wantAllowed(t, with(second), 60, 58)
	if got := g.arrivals()[0].header.Get("X-API-Key"); got != first {
		t.Errorf("the upstream got the key as %q", got)
	}
	wantStatus(t, with(first+"A"), http.StatusUnauthorized)
	// Keys that are not weir's, and none, share the address's budget.
	wantAllowed(t, with("unknown"), 60, 59)
	wantAllowed(t, g.get("/"), 60, 58)

	g.app("set", "acme", "--tier", "verified")
	wantAllowed(t, with(first), 600, 597)
	wantStatus(t, g.do(http.MethodGet, g.admin, "/v1/applications", bearer(first)...), http.StatusUnauthorized)

	id := strings.Split(first, "_")[2]
	g.app("key", "revoke", "acme", id)
	wantStatus(t, with(first), http.StatusUnauthorized)
	wantAllowed(t, with(second), 600, 596)
	// Whoever finds a leaked key has the whole of it to hand.
	g.app("key", "revoke", "acme", second)
	wantStatus(t, with(second), http.StatusUnauthorized)

	listed := g.app("key", "list", "acme")
	wantText(t, listed, "KEY ID NAME ISSUED REVOKED", id+" build server")
	g.stop()
	stored, err := os.ReadFile(filepath.Join(filepath.Dir(g.policyFile), "weir.db"))
	if err != nil || !strings.Contains(string(stored), id) {
		t.Fatalf("the key's id is not in weir.db: %v", err)
	}
	if secret := strings.Split(first, "_")[3]; strings.Contains(listed+g.Output()+string(stored), secret) {
		t.Error("a key is in the list, the log or the database")
	}
}

func TestPrintedLinkSignsIn(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: verifying, env: []string{"WEIR_ADMIN_TOKEN="}})
	var line struct{ Link string }
	if err := json.Unmarshal([]byte(g.WaitFor(`"link":"`+g.admin+"/")), &line); err != nil {
		t.Fatal(err)
	}
	link, err := url.Parse(line.Link)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"/", "/v1/status"} {
		wantStatus(t, g.do(http.MethodGet, g.admin, path), http.StatusUnauthorized)
		wantStatus(t, g.do(http.MethodGet, g.admin, path, bearer("")...), http.StatusUnauthorized)
	}

	g.client.Jar, _ = cookiejar.New(nil)
	res, err := g.client.Get(line.Link)
	if err != nil {
		t.Fatal(err)
	}
	res.Body.Close()
	if res.StatusCode != http.StatusOK || res.Request.URL.String() != g.admin+"/" {
		t.Errorf("the link led to %s at %s", res.Status, res.Request.URL)
	}
	token := link.Query().Get("token")
	wantText(t, g.appAs(token, "", "set", "acme").stdout, "acme")
	g.stop()
	if lines := g.Lines(token); len(lines) != 1 {
		t.Errorf("the token is in %d lines of the log, want 1", len(lines))
	}
}

func TestDatabaseOff(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: verifying, args: []string{"--database", "off"}})
	g.WaitFor("no effect without a database")
	wantStatus(t, g.do(http.MethodGet, g.admin, "/readyz"), http.StatusOK)
	wantAllowed(t, g.get("/", "X-API-Key", "any"), 60, 59)
	wantAllowed(t, g.do(http.MethodPost, g.url, ownersPath("acme")), 60, 58)

	wantText(t, g.app("budgets", "--address", "127.0.0.1"), "60/hour 58")
	g.app("reset", "--address", "127.0.0.1")
	wantAllowed(t, g.get("/"), 60, 59)
	wantFailure(t, g.appAs(adminToken, "", "list"), 1, "--database off")
	wantStatus(t, g.api(http.MethodGet, "/", ""), http.StatusOK)

	g.stop()
	if files, _ := os.ReadDir(filepath.Dir(g.policyFile)); len(files) != 1 {
		t.Errorf("the folder has %v, want the policy alone", files)
	}
	if strings.Contains(g.Output(), adminToken) {
		t.Error("the admin's token is in the log")
	}
}
