package e2e

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
)

// wantGuarded checks an answer of a guard's: its status, the three headers and CORS.
func wantGuarded(t *testing.T, a answer, status int) {
	t.Helper()
	if a.status != status || a.number("X-RateLimit-Remaining") < 0 || a.header.Get("Access-Control-Allow-Origin") != "*" {
		t.Fatalf("got %d %v, want %d with the headers", a.status, a.header, status)
	}
}

func TestHangingWarehouse(t *testing.T) {
	t.Parallel()
	var hanging atomic.Bool
	var cancelled atomic.Int64
	hanging.Store(true)
	warehouse := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hanging.Load() {
			<-r.Context().Done()
			cancelled.Add(1)
		}
		_, _ = io.WriteString(w, "report")
	}))
	defer warehouse.Close()
	policy := edit(t, example(t, "internal-api.yaml"), "timeout: 60s", "timeout: 500ms\n    upstream: "+warehouse.URL)
	policy = edit(t, policy, "cooldown: 30s", "cooldown: 4s")
	g := start(t, setup{policy: edit(t, policy, "\nmode: shadow", "\nmode: enforce")})

	var callers sync.WaitGroup
	answers := make([]answer, 5)
	for i := range answers {
		callers.Go(func() { answers[i] = g.get("/v1/reports/a", "X-Identity-Id", strconv.Itoa(i)) })
	}
	callers.Wait()
	for _, a := range answers {
		wantGuarded(t, a, http.StatusGatewayTimeout)
	}
	testenv.Eventually(t, "the calls to be cancelled", func() bool { return cancelled.Load() == 5 })
	wantGuarded(t, g.get("/v1/reports/a"), http.StatusServiceUnavailable)
	if a := g.get("/v1/things"); a.status != http.StatusOK {
		t.Errorf("a read got %d", a.status)
	}
	g.wantMetric(1, "weir_breaker_open", "resource", "warehouse")
	g.wantMetric(5, "weir_resource_timeouts_total", "resource", "warehouse")
	g.wantMetric(0, "weir_upstream_errors_total")
	g.WaitFor("upstream did not answer", warehouse.Listener.Addr().String(), "the resource's timeout")

	// A reload keeps the breaker open, and the policy's mode is not the resource's.
	hanging.Store(false)
	g.reload(policy)
	a := g.get("/v1/reports/a")
	if wait := a.number("Retry-After"); a.status != http.StatusServiceUnavailable || wait < 1 || wait > 4 {
		t.Fatalf("got %d %v, want 503 with the rest of the cooldown", a.status, a.header)
	}
	g.wantMetric(2, "weir_resource_refused_total", "by", "breaker")
	time.Sleep(time.Duration(a.number("Retry-After")) * time.Second)
	for range 2 {
		if a := g.get("/v1/reports/a"); a.body != "report" {
			t.Fatalf("after Retry-After, got %d %s", a.status, a.body)
		}
	}
	g.wantMetric(0, "weir_breaker_open")
}

func TestWhatOpensABreaker(t *testing.T) {
	t.Parallel()
	arrived := make(chan struct{}, 100)
	g := start(t, setup{
		policy: limited("1000/hour", "resources: {default: {timeout: 1s, breaker: {failures: 1, cooldown: 1h}}}"),
		upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch _, _ = io.Copy(io.Discard, r.Body); r.URL.Path {
			case "/slow":
				arrived <- struct{}{}
				<-r.Context().Done()
			case "/missing":
				w.WriteHeader(http.StatusNotFound)
			case "/broken":
				w.WriteHeader(http.StatusInternalServerError)
			}
		}),
	})
	send := func(ctx context.Context, path string, body io.Reader) int {
		r, _ := http.NewRequestWithContext(ctx, "POST", g.url+path, body)
		res, err := g.client.Do(r)
		if err != nil {
			return 0
		}
		defer res.Body.Close()
		return res.StatusCode
	}

	for range 100 {
		ctx, hangUp := context.WithCancel(t.Context())
		go func() { <-arrived; hangUp() }()
		if status := send(ctx, "/slow", nil); status != 0 {
			t.Fatalf("a caller that hung up got %d", status)
		}
	}
	upload := func(pieces int, end bool) int {
		body, w := io.Pipe()
		defer w.Close()
		go func() {
			for range pieces {
				_, _ = io.WriteString(w, strings.Repeat("x", 8192))
				time.Sleep(100 * time.Millisecond)
			}
			if end {
				w.Close()
			}
		}()
		return send(t.Context(), "/", body)
	}
	if slow, stalled := upload(15, true), upload(1, false); slow != http.StatusOK || stalled != http.StatusRequestTimeout {
		t.Errorf("a slow upload got %d and a stalled one %d", slow, stalled)
	}
	g.get("/missing")
	g.get("/", "Connection", "Upgrade", "Upgrade", "\xe9")
	g.wantMetric(0, "weir_breaker_open_principals")

	g.get("/broken")
	wantGuarded(t, g.get("/"), http.StatusServiceUnavailable)
}

func TestDeadUpstreamOpensABreaker(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("9/hour", "resources: {default: {breaker: {failures: 1}}}")})
	g.upstream.Close()
	wantGuarded(t, g.get("/"), http.StatusBadGateway)
	wantGuarded(t, g.get("/"), http.StatusServiceUnavailable)
}

func TestMaxInFlightCountsStreams(t *testing.T) {
	t.Parallel()
	g := start(t, setup{
		policy: limited("9/hour", "resources: {default: {max_in_flight: 1, queue: {wait: 0s}}}"),
		upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/stream" {
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			}
		}),
	})
	stream, err := g.client.Get(g.url + "/stream")
	if err != nil {
		t.Fatal(err)
	}
	wantGuarded(t, g.get("/"), http.StatusServiceUnavailable)
	stream.Body.Close()
	testenv.Eventually(t, "the slot to be free", func() bool { return g.metric("weir_resource_in_flight") == 0 })
	wantAllowed(t, g.get("/"), 9, 6)
	g.wantMetric(1, "weir_resource_refused_total", "by", "max_in_flight")
}

func TestAlertsAndDocsNameRealMetrics(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("9/hour", "resources: {default: {breaker: {failures: 1}}}",
		"budgets: {all: {per: everyone, limit: 9/hour, trial: {limit: 5/hour}}, organization: {per: value.org, limit: 9/hour}}")})
	g.get("/")
	for _, file := range []string{"deploy/alerts.yaml", "docs/reference/metrics.md", "docs/guides/troubleshooting.md"} {
		text, err := os.ReadFile("../" + file)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range regexp.MustCompile(`weir_\w+`).FindAllString(string(text), -1) {
			if len(g.series(name)) == 0 {
				t.Errorf("%s names %s, which is not in /metrics", file, name)
			}
		}
	}
}
