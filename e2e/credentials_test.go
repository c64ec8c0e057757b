//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const lendingPolicy = `version: 1
usage: true
identity: [{api_key: {header: Authorization}}]
identity_required: true
categories: {default: {limit: 600/minute}, scarce: {limit: 1/hour}}
routes:
  - {match: /health, exempt: true}
  - {match: /scarce, category: scarce}
  - {match: /other, resource: other}
  - {match: /untrusted, resource: untrusted}
  - {match: /late, resource: late}
resources:
  default: {headers_env: {Authorization: PROVIDER_AUTH}}
  other: {timeout: 1m}
  untrusted: {upstream: "UNTRUSTED", headers_env: {Authorization: PROVIDER_AUTH}}
  late: {timeout: 50ms, headers_env: {Authorization: PROVIDER_AUTH}}
budgets:
  tokens: {per: application, limit: 1000000/month, settle: {reserve: 500, from: llm}}
`

func TestUpstreamsCredentialGoesNowhereElse(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	untrusted.StartTLS()
	defer untrusted.Close()
	policy := edit(t, lendingPolicy, "UNTRUSTED", untrusted.URL)
	g := start(t, setup{
		policy: policy,
		env:    []string{"PROVIDER_AUTH=Bearer " + providerSecret},
		args:   []string{"--log-level", "debug", "--decision-log", filepath.Join(folder, "decisions.jsonl"), "--database", filepath.Join(folder, "weir.db")},
		upstream: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/broken":
				panic(http.ErrAbortHandler)
			case "/late":
				_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice that weir has left
				<-r.Context().Done()
			}
		}),
	})
	key := g.issueKey("acme")
	wantNoSecret := func(where string, shown any) {
		t.Helper()
		if text := fmt.Sprint(shown); strings.Contains(text, providerSecret) {
			t.Errorf("the credential is in %s: %.2000s", where, text)
		}
	}

	for _, c := range []struct {
		method, path, key string
		status            int
	}{
		{"POST", "/v1/responses", key, 200}, {"POST", "/v1/responses", "wrong", 401}, {"POST", "/v1/chat/completions", key, 400},
		{"POST", "/scarce", key, 200}, {"POST", "/scarce", key, 429}, {"TRACE", "/", key, 501},
		{"POST", "/broken", key, 502}, {"POST", "/untrusted", key, 502}, {"POST", "/late", key, 504},
		{"GET", "/other", key, 200}, {"GET", "/health", "wrong", 200}, {"GET", "/.weir/usage", key, 200},
	} {
		a := g.send(c.method, g.url+c.path, "not JSON", bearer(c.key)...)
		wantStatus(t, a, c.status)
		wantNoSecret("the answer to "+c.path, a)
	}
	for _, got := range g.arrivals() {
		header := fmt.Sprint(got.header)
		isLent := got.target != "/other" && got.target != "/health"
		if strings.Contains(header, providerSecret) != isLent || isLent && strings.Contains(header, key) {
			t.Errorf("%s reached the upstream with %s", got.target, header)
		}
	}

	g.awaitReload("failure", func() { g.writePolicy(policy + "unknown: 1\n") })
	for _, path := range []string{"/metrics", "/v1/status", "/v1/audit", "/v1/applications/acme", "/v1/budgets?application=acme", "/v1/usage?budget=tokens"} {
		a := g.api(http.MethodGet, path, "")
		wantStatus(t, a, http.StatusOK)
		wantNoSecret(path, a)
	}
	pages := g.dashboardPages()
	wantText(t, pages["/status"], "Sign out")
	for path, page := range pages {
		wantNoSecret("the page "+path, page)
	}

	g.stop()
	wantNoSecret("the log", g.Output())
	wantText(t, readPage(t, filepath.Join(folder, "decisions.jsonl")), "acme")
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(providerSecret)) {
			t.Errorf("the credential is in %s", entry.Name())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}

	// A value that no header can have is an error, which must name only its variable.
	g.writePolicy(policy)
	r := runWeir(t, []string{"PROVIDER_AUTH=Bearer\n" + providerSecret + "\nX"}, "",
		"serve", "--policy", g.policyFile, "--upstream", g.upstream.URL, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")
	wantText(t, r.stderr, "PROVIDER_AUTH")
	wantNoSecret("the error", r)
}

var linkWithoutQuery = regexp.MustCompile(`href="(/[^"?#]*)"`)

// dashboardPages signs in, and returns by path every page that links lead to.
func (g *gateway) dashboardPages() map[string]string {
	g.t.Helper()
	g.client.Jar, _ = cookiejar.New(nil)
	defer func() { g.client.Jar = nil }()
	g.send(http.MethodPost, g.admin+"/sign-in", "token="+adminToken, "Content-Type", "application/x-www-form-urlencoded")
	pages := map[string]string{}
	for paths := []string{"/status"}; len(paths) > 0; paths = paths[1:] {
		if _, seen := pages[paths[0]]; seen {
			continue
		}
		pages[paths[0]] = g.send(http.MethodGet, g.admin+paths[0], "").body
		for _, link := range linkWithoutQuery.FindAllStringSubmatch(pages[paths[0]], -1) {
			paths = append(paths, link[1])
		}
	}
	if len(pages) < 4 {
		g.t.Fatalf("only %d pages were found, from:\n%s", len(pages), pages["/status"])
	}
	return pages
}
