package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/instance"
	"github.com/weir/weir/internal/serve"
	"github.com/weir/weir/internal/serve/gateway"
	"github.com/weir/weir/internal/serve/node"
)

const (
	adminToken = "the-admin-token-of-these-tests"
	asAdmin    = "Authorization: Bearer " + adminToken

	policy = `version: 1
algorithm: fixed-window
trusted_proxies: [127.0.0.1]
edge: {limit: 1000/hour, trial: 500/hour}
identity:
  - header: {application: X-App, person: X-User, from: [127.0.0.1]}
categories:
  default: {limit: 2/hour, tiers: {verified: 20/hour}, trial: {limit: 1/hour, tiers: {verified: 10/hour}}}
  reports: {limit: 1/hour, mode: shadow}
  idle: {limit: 1/hour;9/year, mode: off}
routes:
  - {match: /health, exempt: true}
  - {match: /reports, category: reports}
  - {match: /idle, category: idle}
  - {match: /failing, category: idle, resource: search}
resources:
  search: {breaker: {failures: 1, cooldown: 1h, min_principals: 1}}
  default: {mode: shadow, timeout: 1m}
verification: {tier: verified}
`
)

var setup = registry.Cause{Actor: "admin"}

// A running weir has all of its parts, and real listeners.
type running struct {
	*instance.Instance
	t          *testing.T
	server     *serve.Server
	url        string // of the admin listener
	policyFile string
}

func start(t *testing.T, policy string, changes ...func(*instance.Options)) *running {
	t.Helper()
	w := &running{t: t, policyFile: filepath.Join(t.TempDir(), "policy.yaml")}
	w.check(os.WriteFile(w.policyFile, []byte(policy), 0o600))
	opts := instance.Options{
		Node:     node.Options{PolicyFile: w.policyFile, Name: "node-1"},
		Database: database.Memory, History: 30 * 24 * time.Hour, AdminToken: adminToken, Logger: slog.New(slog.DiscardHandler),
	}
	for _, change := range changes {
		change(&opts)
	}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/failing" {
			w.WriteHeader(http.StatusBadGateway)
		}
		if r.URL.Path == "/hanging" {
			<-t.Context().Done()
		}
	}))
	t.Cleanup(api.Close)
	upstream, err := config.ParseUpstream(api.URL)
	w.check(err)
	w.Instance, err = instance.New(t.Context(), opts)
	w.check(err)
	w.server, err = w.Listen(serve.Options{Listen: "127.0.0.1:0", AdminListen: "127.0.0.1:0", Gateway: gateway.Options{Upstream: upstream}, DrainTimeout: time.Second})
	w.check(err)
	w.url = "http://" + w.server.AdminAddr()

	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- w.server.Serve(ctx) }()
	t.Cleanup(func() {
		stop()
		<-served
		w.check(w.Close())
	})
	return w
}

func (w *running) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// An answer is what one request got.
type answer struct {
	*http.Response
	t             *testing.T
	request, body string
}

var transport = &http.Transport{DisableKeepAlives: true}

// send takes a request such as "GET /path", and headers such as "Name: value".
func (w *running) send(base, request, body string, headers ...string) answer {
	w.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequest(method, base+path, strings.NewReader(body))
	w.check(err)
	if !strings.HasPrefix(path, "/v1/") {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for _, line := range headers {
		if name, value, ok := strings.Cut(line, ": "); ok {
			req.Header.Set(name, value)
		}
	}
	res, err := transport.RoundTrip(req)
	w.check(err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	w.check(err)
	return answer{res, w.t, fmt.Sprintf("%.200s %q", request, headers), string(text)}
}

var misrendered = regexp.MustCompile(`%!|ZgotmplZ|no value&gt;|&lt;nil&gt;|NaN|Inf%| style=|<style|<script>| on[a-z]+="|(src|href|action)="(https?:)?//`)

// do calls the admin listener, and checks what has to hold for every answer.
func (w *running) do(request, body string, headers ...string) answer {
	w.t.Helper()
	a := w.send(w.url, request, body, headers...)
	csp := a.Header.Get("Content-Security-Policy")
	if !strings.HasPrefix(csp, "default-src 'none';") || !strings.Contains(csp, "frame-ancestors 'none'") || strings.Contains(csp, "unsafe") || strings.ContainsAny(csp, "*:") ||
		a.Header.Get("X-Content-Type-Options") != "nosniff" || a.Header.Get("Cache-Control") != "no-store" || a.Header.Get("Access-Control-Allow-Origin") != "" {
		w.t.Errorf("%s: lax headers %v", a.request, a.Header)
	}
	if found := misrendered.FindString(a.body); found != "" && strings.HasPrefix(a.Header.Get("Content-Type"), "text/html") {
		w.t.Errorf("%s: the page has %q:\n%s", a.request, found, a.body)
	}
	return a
}

// get opens a page or route as the admin.
func (w *running) get(path string) answer {
	w.t.Helper()
	return w.do("GET "+path, "", asAdmin)
}

var tags = regexp.MustCompile(`<[^>]*>`)

// text returns what a reader sees, on one line.
func (a answer) text() string {
	if !strings.HasPrefix(a.Header.Get("Content-Type"), "text/html") {
		return a.body
	}
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(a.body, " "))), " ")
}

func (a answer) want(status int, texts ...string) answer {
	a.t.Helper()
	if a.StatusCode != status {
		a.t.Errorf("%s: got %d, want %d: %.1000s", a.request, a.StatusCode, status, a.text())
	}
	for _, text := range texts {
		if !strings.Contains(a.text(), text) {
			a.t.Errorf("%s: no %q in: %.3000s", a.request, text, a.text())
		}
	}
	return a
}

func (a answer) decode(v any) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.body), v); err != nil {
		a.t.Fatalf("%s: %v in %s", a.request, err, a.body)
	}
}

// form encodes names and values, in turn.
func form(pairs ...string) string {
	v := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		v.Set(pairs[i], pairs[i+1])
	}
	return v.Encode()
}

// signIn returns the header that bears a new session.
func (w *running) signIn(token string) string {
	w.t.Helper()
	cookies := w.do("POST /sign-in", form("token", token)).want(http.StatusSeeOther).Cookies()
	if len(cookies) != 1 {
		w.t.Fatalf("signing in set the cookies %v", cookies)
	}
	return "Cookie: " + cookies[0].Name + "=" + cookies[0].Value
}

func (w *running) moderator(name string) (token string) {
	w.t.Helper()
	m, err := w.Registry.AddModerator(w.t.Context(), setup, name, "")
	w.check(err)
	return m.Token
}

func (w *running) operator(name string) (token string) {
	w.t.Helper()
	m, err := w.Registry.AddModerator(w.t.Context(), setup, name, registry.RoleOperator)
	w.check(err)
	return m.Token
}

// pending registers an application whose owner has asked for verification.
func (w *running) pending(id, name, owner, note string) {
	w.t.Helper()
	_, err := w.Registry.Put(w.t.Context(), setup, registry.Edit{ID: id, Name: &name, Owner: &owner})
	w.check(err)
	_, _, err = w.Registry.Ask(w.t.Context(), id, owner, note)
	w.check(err)
}

// traffic sends requests through the gateway, and has them written to the history.
func (w *running) traffic(n int, path string, headers ...string) {
	w.t.Helper()
	for range n {
		w.send("http://"+w.server.Addr(), "GET "+path, "", headers...)
	}
	if w.History != nil {
		w.History.Collect(time.Now())
		w.check(w.History.Write(w.t.Context()))
	}
}

// changes returns the length of the audit trail.
func (w *running) changes() int64 {
	w.t.Helper()
	page, err := w.Registry.Audit(w.t.Context(), "", "", registry.Paging{Limit: 1})
	if w.check(err); len(page.Items) == 0 {
		return 0
	}
	return page.Items[0].ID
}

func attribute(n *html.Node, name string) (value string, has bool) {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val, true
		}
	}
	return "", false
}

// filledIn returns what a browser would send for the page's first form with an
// action, once each of the names in typed has been given the text after it.
func (a answer) filledIn(action string, typed ...string) url.Values {
	a.t.Helper()
	_, rest, found := strings.Cut(a.body, `data-do="`+action+`">`)
	rest, _, _ = strings.Cut(rest, "</form>")
	root, err := html.Parse(strings.NewReader(strings.ToValidUTF8(rest, "\uFFFD")))
	if !found || err != nil {
		a.t.Fatalf("%s has no form to %s: %s", a.request, action, a.text())
	}
	fields := url.Values{}
	for n := range root.Descendants() {
		value, _ := attribute(n, "value")
		kind, _ := attribute(n, "type")
		if _, checked := attribute(n, "checked"); kind == "radio" && !checked {
			continue
		}
		if name, named := attribute(n, "name"); named && n.Data == "input" {
			fields.Add(name, value)
		} else if n.Data == "option" && n.Parent.Data == "select" {
			name, _ := attribute(n.Parent, "name")
			if _, selected := attribute(n, "selected"); selected || !fields.Has(name) {
				fields.Set(name, value)
			}
		}
	}
	for pair := range slices.Chunk(typed, 2) {
		if !fields.Has(pair[0]) {
			a.t.Fatalf("the form to %s has no field %s", action, pair[0])
		}
		fields.Set(pair[0], pair[1])
	}
	return fields
}

// submit fills in one of a page's forms, and sends it as whoever opened the page.
func (w *running) submit(page answer, action string, typed ...string) answer {
	w.t.Helper()
	return w.do("POST "+page.Request.URL.RequestURI(), page.filledIn(action, typed...).Encode(),
		"Authorization: "+page.Request.Header.Get("Authorization"), "Cookie: "+page.Request.Header.Get("Cookie"))
}
