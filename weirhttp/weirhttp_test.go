package weirhttp_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

var ok = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })

// limiter returns a Limiter whose clock stands 20 s into a minute.
func limiter(t *testing.T, limit string, p weir.Policy) *weir.Limiter {
	t.Helper()
	l, err := weir.New(weir.Options{Limit: limit, Policy: p, Now: func() time.Time { return time.Unix(1_800_000_020, 0) }})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// send makes a request such as "GET /x" from peer, with headers as "Name: value".
func send(h http.Handler, request, peer string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, target, nil)
	r.RemoteAddr = peer
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

const peer = "192.0.2.1:1000"

// summary is "status limit remaining reset retry-after", with - for an absent header.
func summary(status int, h http.Header) string {
	s := fmt.Sprint(status)
	for _, name := range []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "Retry-After"} {
		if values := h.Values(name); len(values) == 0 {
			s += " -"
		} else {
			s += " " + strings.Join(values, "+")
		}
	}
	return s
}

func expect(t *testing.T, w *httptest.ResponseRecorder, want string) {
	t.Helper()
	res := w.Result()
	defer res.Body.Close()
	if got := summary(res.StatusCode, res.Header); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func expectHeader(t *testing.T, h http.Header, name string, want ...string) {
	t.Helper()
	if got := h.Values(name); !slices.Equal(got, want) {
		t.Errorf("%s = %q, want %q", name, got, want)
	}
}

func TestBudgetRunsDown(t *testing.T) {
	h := weirhttp.New(limiter(t, "2/minute", weir.Policy{}), weirhttp.Options{})(ok)
	expect(t, send(h, "GET /", peer), "200 2 1 55 -")
	expect(t, send(h, "GET /", peer), "200 2 0 55 -")
	w := send(h, "GET /", peer, "Origin: https://app.example")
	expect(t, w, "429 2 0 55 55")
	expectHeader(t, w.Header(), "Cache-Control", "no-store")
	expectHeader(t, w.Header(), "Content-Type", "application/problem+json")
	expectHeader(t, w.Header(), "Access-Control-Allow-Origin", "*")
	expectHeader(t, w.Header(), "Access-Control-Expose-Headers", "X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, Retry-After")
	const body = `{"type":"https://iana.org/assignments/http-problem-types#quota-exceeded","title":"Too Many Requests","status":429,` +
		`"detail":"The limit of 2/minute is used up.","violated-policies":["default-60s"],` +
		`"error":{"type":"rate_limit_error","code":"rate_limit_exceeded","message":"The limit of 2/minute is used up."}}` + "\n"
	if w.Body.String() != body {
		t.Errorf("body %s, want %s", w.Body, body)
	}
	expect(t, send(h, "GET /", "192.0.2.2:1000"), "200 2 1 55 -")
}

func TestAnswers(t *testing.T) {
	cost := func(n int) weirhttp.Options { return weirhttp.Options{Cost: func(*http.Request) int { return n }} }
	routes := weir.Policy{
		Categories: map[string]weir.Category{"export": {Limit: "7/minute"}},
		Routes:     []weir.Route{{Match: "/health", Exempt: true}, {Match: "/a/export", Category: "export", Cost: 3}},
	}
	for _, c := range []struct {
		name, limit string
		policy      weir.Policy
		opts        weirhttp.Options
		request     string
		want        string
	}{
		{"unlimited", "unlimited", weir.Policy{}, cost(0), "GET /", "200 - - - -"},
		{"closed", "0/minute", weir.Policy{}, cost(0), "GET /", "429 0 0 60 -"},
		{"closed in shadow", "0/minute", weir.Policy{Mode: weir.Shadow}, cost(0), "GET /", "200 - - - -"},
		{"three digits", "600/minute", weir.Policy{}, cost(0), "GET /", "200 600 599 55 -"},
		{"burst", "10/second burst 40", weir.Policy{Algorithm: weir.TokenBucket}, cost(0), "GET /", "200 40 39 1 -"},
		{"least remaining", "5/second;9/minute", weir.Policy{}, cost(0), "GET /", "200 5 4 1 -"},
		{"cost", "5/minute", weir.Policy{}, cost(2), "GET /", "200 5 3 55 -"},
		{"cost that never fits", "5/minute", weir.Policy{}, cost(6), "GET /", "400 5 5 0 -"},
		{"negative cost", "5/minute", weir.Policy{}, cost(-1), "GET /", "500 - - - -"},
		{"exempt", "5/minute", routes, cost(0), "GET /health", "200 - - - -"},
		{"route", "5/minute", routes, cost(0), "HEAD /A//%65xport/?q=1", "200 7 4 55 -"},
		{"absolute target", "5/minute", routes, cost(0), "GET http://api.example/a/export", "200 7 4 55 -"},
		{"ambiguous path", "5/minute", routes, cost(0), "GET /health/../a/export", "400 7 7 0 -"},
		{"chosen category", "5/minute", routes, weirhttp.Options{Category: func(*http.Request) string { return "export" }}, "GET /", "200 7 6 55 -"},
		{"unknown category", "5/minute", routes, weirhttp.Options{Category: func(*http.Request) string { return "x" }}, "GET /", "500 - - - -"},
	} {
		t.Run(c.name, func(t *testing.T) {
			expect(t, send(weirhttp.New(limiter(t, c.limit, c.policy), c.opts)(ok), c.request, peer), c.want)
		})
	}
}

func TestPolicyWordsTheRefusal(t *testing.T) {
	h := weirhttp.New(limiter(t, "1/second;5/minute", weir.Policy{
		Algorithm: weir.FixedWindow,
		Headers:   []weir.HeaderSet{weir.IETFDraft10},
		Refusal:   weir.Refusal{Body: `{"message":"slow down"}`},
		CORS:      weir.CORS{Origins: []string{"https://App.example/"}, Credentials: true},
	}), weirhttp.Options{})(ok)
	send(h, "GET /", peer)
	w := send(h, "GET /", peer, "Origin: https://app.example")
	expect(t, w, "429 - - - 1")
	expectHeader(t, w.Header(), "RateLimit", `"default-1s";r=0;t=1`)
	expectHeader(t, w.Header(), "RateLimit-Policy", `"default-1s";q=1;w=1, "default-60s";q=5;w=60`)
	expectHeader(t, w.Header(), "Content-Type", "application/json")
	expectHeader(t, w.Header(), "Access-Control-Allow-Origin", "https://app.example")
	expectHeader(t, w.Header(), "Access-Control-Allow-Credentials", "true")
	expectHeader(t, w.Header(), "Access-Control-Expose-Headers", "RateLimit, RateLimit-Policy, Retry-After")
	if got := w.Body.String(); got != `{"message":"slow down"}` {
		t.Errorf("body %s", got)
	}
	w = send(h, "GET /", peer, "Origin: https://other.example")
	expectHeader(t, w.Header(), "Access-Control-Allow-Origin")
	expectHeader(t, w.Header(), "Vary", "Origin")
}

func TestHeadersOnEveryKindOfAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		status  int
	}{
		"silent": {func(http.ResponseWriter, *http.Request) {}, 200},
		"error":  {http.NotFound, 404},
		"flush":  {func(w http.ResponseWriter, _ *http.Request) { w.(http.Flusher).Flush() }, 200},
		"read from": {func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("x"))
		}, 200},
		"panic": {func(http.ResponseWriter, *http.Request) { panic("broken") }, 500},
		"its own headers after a 103": {func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Add("X-RateLimit-Limit", "999")
			w.WriteHeader(http.StatusCreated)
		}, 201},
		"deadline": {func(w http.ResponseWriter, _ *http.Request) {
			if http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)) != nil {
				w.WriteHeader(http.StatusNotImplemented)
			}
		}, 200},
	} {
		t.Run(name, func(t *testing.T) {
			h := weirhttp.New(limiter(t, "5/minute", weir.Policy{}), weirhttp.Options{})(c.handler)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				defer func() {
					if recover() != nil {
						w.WriteHeader(http.StatusInternalServerError)
					}
				}()
				h.ServeHTTP(w, r)
			}))
			defer server.Close()
			res, err := server.Client().Get(server.URL)
			if err != nil {
				t.Fatal(err)
			}
			defer res.Body.Close()
			if got, want := summary(res.StatusCode, res.Header), fmt.Sprint(c.status, " 5 4 55 -"); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestHijack(t *testing.T) {
	server := httptest.NewServer(weirhttp.Limit("5/minute")(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "hijacked with %s left\n", w.Header().Get("X-RateLimit-Remaining"))
	})))
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
	if got, _ := bufio.NewReader(conn).ReadString('\n'); got != "hijacked with 4 left\n" {
		t.Errorf("got %q", got)
	}
}

func TestExposeHeadersAreMerged(t *testing.T) {
	h := weirhttp.Limit("5/minute")(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Access-Control-Expose-Headers"] = []string{"ETag", "retry-after"}
	}))
	expectHeader(t, send(h, "GET /", peer).Header(), "Access-Control-Expose-Headers",
		"ETag, retry-after, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset")
}

func TestRoutesSeeAStrippedPrefixInEveryFormOfTarget(t *testing.T) {
	policy := weir.Policy{
		Categories: map[string]weir.Category{"export": {Limit: "1/minute"}},
		Routes:     []weir.Route{{Match: "/api/export", Category: "export"}},
	}
	for _, target := range []string{"/api/export", "http://example.com/api/export?all", "http:/api/export"} {
		h := http.StripPrefix("/api", weirhttp.New(limiter(t, "", policy), weirhttp.Options{})(ok))
		send(h, "GET "+target, peer)
		if got := send(h, "GET "+target, peer).Code; got != http.StatusTooManyRequests {
			t.Errorf("the second request for %s got %d, want 429", target, got)
		}
	}
}

func TestClientAddress(t *testing.T) {
	trusting := weir.Policy{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}
	const proxy, xff = "10.0.0.1:1", "X-Forwarded-For: "
	for _, c := range []struct {
		peer    string
		headers []string
		want    string
	}{
		{peer, []string{xff + "203.0.113.7"}, "192.0.2.1"},
		{proxy, nil, "10.0.0.1"},
		{proxy, []string{xff + "198.51.100.1", xff + "203.0.113.7"}, "203.0.113.7"},
		{proxy, []string{xff + "198.51.100.1, 203.0.113.7:1111 ,, 10.0.0.2"}, "203.0.113.7"},
		{proxy, []string{xff + "::ffff:203.0.113.7"}, "203.0.113.7"},
		{proxy, []string{xff + "::ffff:cb00:7107"}, "203.0.113.7"},
		{proxy, []string{xff + "2001:db8:0:1::1"}, "2001:db8:0:1::"},
		{proxy, []string{xff + "[2001:db8:0:1::2]:443"}, "2001:db8:0:1::"},
		{proxy, []string{xff + "198.51.100.1, unknown, 10.0.0.2"}, "10.0.0.2"},
		{proxy, []string{xff + `for=198.51.100.1, proto=https;For="[2001:db8::1]:80"`}, "2001:db8::"},
		{"[::ffff:10.0.0.1]:1", []string{xff + "203.0.113.7"}, "203.0.113.7"},
		{"[fe80::1%eth0]:1", nil, "fe80::"},
		{"203.0.113.9", nil, "203.0.113.9"},
	} {
		var got weir.Decision
		h := weirhttp.New(limiter(t, "5/minute", trusting), weirhttp.Options{})(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			got, _ = weirhttp.FromContext(r.Context())
		}))
		if send(h, "GET /", c.peer, c.headers...); got.Principal.Address.String() != c.want {
			t.Errorf("%s with %q: got %v, want %s", c.peer, c.headers, got.Principal, c.want)
		}
	}
}

func TestForgedAddressEarnsNothingAndWarnsOnce(t *testing.T) {
	var log bytes.Buffer
	h := weirhttp.New(limiter(t, "2/minute", weir.Policy{}), weirhttp.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})(ok)
	send(h, "GET /", peer, "X-Forwarded-For: 203.0.113.1")
	send(h, "GET /", peer, "X-Forwarded-For: 203.0.113.2")
	expect(t, send(h, "GET /", peer, "X-Forwarded-For: 203.0.113.3"), "429 2 0 55 55")
	if strings.Count(log.String(), "if 192.0.2.1 is your proxy, add it to trusted_proxies") != 1 {
		t.Errorf("want one warning, got:\n%s", &log)
	}
}

func TestShadowShowsOnlyToTheOperator(t *testing.T) {
	var log bytes.Buffer
	outcomes := map[weir.Outcome]int{}
	h := weirhttp.New(limiter(t, "1/minute", weir.Policy{Mode: weir.Shadow}), weirhttp.Options{
		Logger:     slog.New(slog.NewTextHandler(&log, nil)),
		OnDecision: func(_ weir.Request, d weir.Decision) { outcomes[d.Outcome]++ },
	})(ok)
	for i := range 3000 {
		w := send(h, "GET /?token=secret", fmt.Sprintf("10.0.%d.%d:1", i/3/256, i/3%256))
		if w.Code != http.StatusOK || len(w.Header()) != 1 {
			t.Fatalf("the caller saw %d %v", w.Code, w.Header())
		}
	}
	if outcomes[weir.Allowed] != 1000 || outcomes[weir.WouldRefuse] != 2000 {
		t.Errorf("outcomes %v", outcomes)
	}
	if n := strings.Count(log.String(), "would_refuse"); n != 60 || strings.Contains(log.String(), "secret") {
		t.Errorf("want 60 lines and no query, got %d:\n%.300s", n, &log)
	}
}

func TestAShadowEdgeLogsTheAddress(t *testing.T) {
	var log bytes.Buffer
	h := weirhttp.New(limiter(t, "60/minute", weir.Policy{Edge: weir.Edge{Limit: "1/second", Mode: weir.Shadow}}), weirhttp.Options{
		Logger:   slog.New(slog.NewTextHandler(&log, nil)),
		Identify: func(*http.Request) weir.Identity { return weir.Identity{Person: "u1"} },
	})(ok)
	send(h, "GET /", peer)
	send(h, "GET /", peer)
	if !strings.Contains(log.String(), "by=edge") || !strings.Contains(log.String(), " address=192.0.2.1 ") {
		t.Errorf("logged: %s", &log)
	}
}

func TestEdge(t *testing.T) {
	policy := weir.Policy{Algorithm: weir.FixedWindow, Edge: weir.Edge{Limit: "4/second"}}
	for _, alone := range []bool{false, true} {
		l := limiter(t, "60/minute", policy)
		identified, observed := 0, 0
		opts := weirhttp.Options{
			Identify:   func(*http.Request) weir.Identity { identified++; return weir.Identity{Person: "u1"} },
			OnDecision: func(weir.Request, weir.Decision) { observed++ },
		}
		h := weirhttp.New(l, opts)(ok)
		if alone {
			h = weirhttp.Edge(l, opts)(h)
		}
		expect(t, send(h, "OPTIONS /", peer, "Origin: https://app.example", "Access-Control-Request-Method: GET"), "200 - - - -")
		expect(t, send(h, "OPTIONS /", peer), "200 60 59 60 -")
		expect(t, send(h, "GET /", peer), "200 60 58 60 -")
		expect(t, send(h, "GET /", peer), "200 60 57 60 -")
		expect(t, send(h, "GET /", peer), "429 4 0 1 1")
		if identified != 3 || observed != 5 {
			t.Errorf("edge alone %v: identified %d and observed %d, want 3 and 5", alone, identified, observed)
		}
	}
}

func TestEdgeCountsWhatAuthenticationTurnsAway(t *testing.T) {
	observed := 0
	opts := weirhttp.Options{OnDecision: func(weir.Request, weir.Decision) { observed++ }}
	h := weirhttp.Edge(limiter(t, "60/minute", weir.Policy{Edge: weir.Edge{Limit: "1/minute"}}), opts)(http.NotFoundHandler())
	expect(t, send(h, "GET /", peer), "404 - - - -")
	expect(t, send(h, "GET /", peer), "429 1 0 55 55")
	if observed != 2 {
		t.Errorf("observed %d, want 2", observed)
	}
}

func TestMistakesPanicBeforeTheFirstRequest(t *testing.T) {
	for name, mistake := range map[string]func(){
		"no limit":          func() { weirhttp.Limit("") },
		"a bad limit":       func() { weirhttp.Limit("60/fortnight") },
		"New of no Limiter": func() { weirhttp.New(nil, weirhttp.Options{}) },
		"Edge of none":      func() { weirhttp.Edge(nil, weirhttp.Options{}) },
	} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%s did not panic", name)
				}
			}()
			mistake()
		}()
	}
}

func TestRefusalHoldsNoPlaceOfATrial(t *testing.T) {
	l, err := weir.New(weir.Options{Policy: weir.Policy{Categories: map[string]weir.Category{"default": {Limit: "1/hour", Trial: weir.Trial{Limit: "5 in flight"}}}}})
	if err != nil {
		t.Fatal(err)
	}
	var lines bytes.Buffer
	log := weir.NewDecisionLog(&lines, weir.DecisionLogOptions{})
	handler := weirhttp.New(l, weirhttp.Options{OnDecision: log.Record})(http.NotFoundHandler())
	for range 4 {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil))
	}
	usage, err := l.Usage(t.Context(), weir.Principal{Address: netip.MustParseAddr("192.0.2.1")}, "")
	if err = errors.Join(err, log.Close()); err != nil || usage[0].Remaining != 0 || usage[1].Remaining != 5 || strings.Count(lines.String(), "\n") != 4 {
		t.Errorf("usage is %+v, the error %v, and the log:\n%s", usage, err, &lines)
	}
}
