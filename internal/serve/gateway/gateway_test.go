package gateway

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/node"
)

const limited = "version: 1\nalgorithm: fixed-window\ncategories: {default: {limit: 100/hour}}\n"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type fixture struct {
	*httptest.Server
	node *node.Node
}

func start(t *testing.T, policy string, h http.HandlerFunc) *fixture {
	t.Helper()
	upstream := httptest.NewServer(h)
	t.Cleanup(upstream.Close)
	return inFrontOf(t, policy, upstream.URL)
}

func inFrontOf(t *testing.T, policy, url string) *fixture {
	t.Helper()
	file, err := config.Parse("policy.yaml", []byte(policy))
	must(t, err)
	n, err := node.New(node.Options{Policy: file})
	must(t, err)
	target, err := config.ParseUpstream(url)
	must(t, err)
	g := New(n, Options{Upstream: target}, slog.New(slog.DiscardHandler))
	f := &fixture{Server: httptest.NewServer(g), node: n}
	t.Cleanup(func() {
		f.Close()
		g.Close()
		must(t, n.Close())
	})
	return f
}

// send writes a request by hand, since a client would tidy it.
func (f *fixture) send(t *testing.T, line string, headers ...string) (net.Conn, *bufio.Reader) {
	t.Helper()
	conn, err := net.Dial("tcp", f.Listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	write(t, conn, strings.Join(append([]string{line + " HTTP/1.1", "Host: api.test"}, headers...), "\r\n")+"\r\n\r\n")
	return conn, bufio.NewReader(conn)
}

func write(t *testing.T, w io.Writer, s string) {
	t.Helper()
	_, err := io.WriteString(w, s)
	must(t, err)
}

type answer struct{ *http.Response }

func receive(t *testing.T, r *bufio.Reader) answer {
	t.Helper()
	res, err := http.ReadResponse(r, nil)
	must(t, err)
	return answer{res}
}

func (f *fixture) do(t *testing.T, line string, headers ...string) answer {
	t.Helper()
	_, r := f.send(t, line, headers...)
	return receive(t, r)
}

func wantHeaders(t *testing.T, h http.Header, want map[string]string) {
	t.Helper()
	for name, value := range want {
		if got := strings.Join(h.Values(name), "|"); got != value {
			t.Errorf("%s = %q, want %q", name, got, value)
		}
	}
}

func (f *fixture) upstreamErrors(t *testing.T) float64 {
	t.Helper()
	families, err := f.node.Metrics().Gather()
	must(t, err)
	for _, family := range families {
		if family.GetName() == "weir_upstream_errors_total" {
			return family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	return -1
}

func TestTargetAndHostArriveAsSent(t *testing.T) {
	f := start(t, limited, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Seen", r.Host+" "+strings.TrimPrefix(r.RequestURI, "http://api.test"))
	})
	for _, target := range []string{
		"/", "/a//b/./c/", "//a", "/a/../b", "/%65%2f%2F;v=1", "/a%2Fb|{c}", "//a%2Fb|c", "/é", `/a\b`, "/a?", "/a?b=1;c=%zz&a=+&&", "/|?",
	} {
		wantHeaders(t, f.do(t, "GET "+target).Header, map[string]string{"Seen": "api.test " + target})
	}
	wantHeaders(t, f.do(t, "GET http://api.test/a%2Fb?c").Header, map[string]string{"Seen": "api.test /a%2Fb?c"})
	wantHeaders(t, f.do(t, "GET http://api.test").Header, map[string]string{"Seen": "api.test /"})
}

func TestTargetsThatAreNoPathStayHere(t *testing.T) {
	f := start(t, limited, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the upstream got %s", r.RequestURI) })
	for line, want := range map[string]int{
		"GET /a/export#x": 400, "GET x:http://api.test/a": 400, "GET *": 400, "CONNECT api.test:443": 501,
	} {
		if res := f.do(t, line); res.StatusCode != want {
			t.Errorf("%s: status %d, want %d", line, res.StatusCode, want)
		}
	}
}

func TestRequestHeaders(t *testing.T) {
	claims := []string{
		"X-Forwarded-For: 198.51.100.1", "X-Forwarded-For: 203.0.113.7", "X-Forwarded-Host: shop.test", "X-Forwarded-Proto: https",
		"X-Forwarded-Port: 443", "Forwarded: for=203.0.113.7", "X-Real-IP: 203.0.113.7", "X_Forwarded_For: 203.0.113.9",
	}
	from := func(peer string) string { return "identity: [{header: {person: X-User, from: [" + peer + "]}}]\n" }
	for name, c := range map[string]struct {
		policy string
		send   []string
		want   map[string]string
	}{
		"untrusted peer": {limited, claims, map[string]string{
			"X-Forwarded-For": "127.0.0.1", "X-Forwarded-Host": "api.test", "X-Forwarded-Proto": "http", "X-Forwarded-Port": "",
			"Forwarded": "", "X-Real-IP": "", "X_Forwarded_For": "", "Accept-Encoding": "", "User-Agent": "",
		}},
		"trusted peer": {limited + "trusted_proxies: [127.0.0.1]", append(slices.Clone(claims), "Connection: X-Forwarded-For, X-Real-IP"), map[string]string{
			"X-Forwarded-For": "198.51.100.1, 203.0.113.7, 127.0.0.1", "X-Forwarded-Host": "shop.test", "X-Forwarded-Proto": "https",
			"X-Forwarded-Port": "443", "Forwarded": "for=203.0.113.7", "X-Real-IP": "203.0.113.7", "X_Forwarded_For": "",
		}},
		"other spellings": {limited + "forward_identity: {person: X-Person}", []string{"X.Forwarded.For: 203.0.113.9", "X~Real_IP: 203.0.113.9", "X.Person: u", "X.Other: 1"}, map[string]string{
			"X.Forwarded.For": "", "X~Real_IP": "", "X.Person": "", "X.Other": "1",
		}},
		"another spelling of a method override": {settledWithAPlace, []string{"X_HTTP_Method_Override: POST"}, map[string]string{"X_HTTP_Method_Override": ""}},
		"another address header":                {limited + "client_address_header: cf-connecting-ip", []string{"CF-Connecting-IP: 203.0.113.7"}, map[string]string{"CF-Connecting-IP": ""}},
		"forged identity":                       {limited + from("192.0.2.1"), []string{"X-User: u", "X_User: u", "Connection: X-User"}, map[string]string{"X-User": "", "X_User": ""}},
		"forged in shadow":                      {limited + from("192.0.2.1") + "mode: shadow", []string{"X-User: u"}, map[string]string{"X-User": "u"}},
		"forged when off":                       {limited + from("192.0.2.1") + "mode: off", []string{"X-User: u"}, map[string]string{"X-User": "u"}},
		"forged, edge enforced":                 {limited + from("192.0.2.1") + "mode: shadow\nedge: {limit: 9/hour, mode: enforce}", []string{"X-User: u"}, map[string]string{"X-User": ""}},
		"forged, every category in shadow": {
			"version: 1\ncategories: {default: {limit: 9/hour, mode: shadow}}\n" + from("192.0.2.1"), []string{"X-User: u"}, map[string]string{"X-User": "u"},
		},
		"Connection names the identity": {limited + from("127.0.0.1"), []string{"X-User: u", "X-Hop: 1", "Connection: x-user, x-hop"}, map[string]string{"X-User": "u", "X-Hop": ""}},
		"upgrade to HTTP/2":             {limited, []string{"Connection: Upgrade, HTTP2-Settings", "Upgrade: websocket, H2C", "HTTP2-Settings: AA"}, map[string]string{"Upgrade": "", "Connection": ""}},
	} {
		t.Run(name, func(t *testing.T) {
			seen := make(chan http.Header, 1)
			f := start(t, c.policy, func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header })
			if res := f.do(t, "GET /", c.send...); res.StatusCode != 200 {
				t.Fatal(res.Status)
			}
			wantHeaders(t, <-seen, c.want)
		})
	}
}

func TestUpstreamHeadersAreReplacedOnlyWhenEnforced(t *testing.T) {
	for mode, want := range map[string]map[string]string{
		"enforce": {"X-RateLimit-Limit": "100", "X-RateLimit-Remaining": "99", "X-RateLimit-Reset": "3600", "Content-Type": ""},
		"shadow":  {"X-RateLimit-Limit": "7|8", "X-RateLimit-Remaining": "", "Access-Control-Expose-Headers": "ETag"},
	} {
		f := start(t, limited+"mode: "+mode, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			w.Header()["X-RateLimit-Limit"] = []string{"7", "8"}
			w.Header()["Content-Type"] = nil
			w.Header().Set("Access-Control-Expose-Headers", "ETag")
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprint(w, "<html>")
		})
		_, r := f.send(t, "GET /")
		if hints := receive(t, r); hints.StatusCode != http.StatusEarlyHints {
			t.Fatal(hints.Status)
		}
		wantHeaders(t, receive(t, r).Header, want)
	}
}

func TestRefusalNeverReachesTheUpstream(t *testing.T) {
	var calls atomic.Int32
	f := start(t, strings.Replace(limited, "100", "1", 1), func(http.ResponseWriter, *http.Request) { calls.Add(1) })
	f.do(t, "GET /")
	if res := f.do(t, "GET /"); res.StatusCode != 429 || calls.Load() != 1 {
		t.Errorf("status %d after %d upstream calls, want 429 after 1", res.StatusCode, calls.Load())
	}
}

func TestDeadUpstream(t *testing.T) {
	f := start(t, limited, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	res := f.do(t, "GET /", "Origin: https://app.test")
	if res.StatusCode != 502 || f.upstreamErrors(t) != 1 {
		t.Errorf("status %d with %v errors counted, want 502 and 1", res.StatusCode, f.upstreamErrors(t))
	}
	wantHeaders(t, res.Header, map[string]string{
		"X-RateLimit-Limit": "100", "X-RateLimit-Remaining": "99", "X-RateLimit-Reset": "3600", "Access-Control-Allow-Origin": "*",
	})
}

func TestCallersFaultsAreNotTheUpstreams(t *testing.T) {
	arrived, cancelled := make(chan bool), make(chan bool)
	f := start(t, limited, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.Method == http.MethodGet {
			close(arrived)
			<-r.Context().Done()
			close(cancelled)
		}
	})
	conn, _ := f.send(t, "GET /")
	<-arrived
	conn.Close()
	<-cancelled

	conn, r := f.send(t, "POST /", "Transfer-Encoding: chunked")
	write(t, conn, "not a chunk\r\n")
	if res := receive(t, r); res.StatusCode != 400 {
		t.Errorf("a malformed body got %s", res.Status)
	}
	conn.Close()
	f.Close()
	if n := f.upstreamErrors(t); n != 0 {
		t.Errorf("%v upstream errors", n)
	}
}

func TestConnectionsAreReused(t *testing.T) {
	f := start(t, limited, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Peer", r.RemoteAddr)
	})
	conn, r := f.send(t, "GET /")
	peers := map[string]bool{receive(t, r).Header.Get("Peer"): true}
	for range 20 {
		write(t, conn, "POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 2\r\n\r\nhi")
		peers[receive(t, r).Header.Get("Peer")] = true
	}
	// On a busy machine the transport now and then gives up on one.
	if len(peers) > 10 {
		t.Errorf("21 requests took %d upstream connections", len(peers))
	}
}

func TestBodiesStreamBothWaysAtOnce(t *testing.T) {
	f := start(t, limited, func(w http.ResponseWriter, r *http.Request) {
		rc := http.NewResponseController(w)
		_ = rc.EnableFullDuplex()
		w.Header().Set("Content-Type", "text/event-stream")
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			fmt.Fprintf(w, "data: %s\n", lines.Text())
			_ = rc.Flush()
		}
	})
	conn, r := f.send(t, "POST /", "Transfer-Encoding: chunked")
	var events *bufio.Reader
	for i := range 3 {
		write(t, conn, fmt.Sprintf("2\r\n%d\n\r\n", i))
		if events == nil {
			res := receive(t, r)
			if !res.Close {
				t.Error("the connection stays open though the body may never be read to its end")
			}
			events = bufio.NewReader(res.Body)
		}
		if got, err := events.ReadString('\n'); got != fmt.Sprintf("data: %d\n", i) {
			t.Fatalf("event %d = %q, %v", i, got, err)
		}
	}
	write(t, conn, "0\r\n\r\n")
	if rest, err := io.ReadAll(events); err != nil || len(rest) > 0 {
		t.Errorf("the stream ended with %q, %v", rest, err)
	}
}

func TestWebSocket(t *testing.T) {
	f := start(t, limited, func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\nX-RateLimit-Limit: 7\r\n\r\n", r.Header.Get("Upgrade"))
		_, _ = io.Copy(conn, buffered.Reader)
	})
	conn, r := f.send(t, "GET /", "Connection: keep-alive, Upgrade", "Upgrade: websocket")
	wantHeaders(t, receive(t, r).Header, map[string]string{
		"Upgrade": "websocket", "X-RateLimit-Limit": "100", "X-RateLimit-Remaining": "99", "X-RateLimit-Reset": "3600",
	})
	write(t, conn, "ping\n")
	if got, err := r.ReadString('\n'); got != "ping\n" {
		t.Errorf("echo = %q, %v", got, err)
	}
}

func TestH2CUpstreamWithTrailers(t *testing.T) {
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", "Status")
		fmt.Fprint(w, r.Proto, " ", r.RequestURI)
		_ = http.NewResponseController(w).Flush()
		w.Header().Set("Status", "0")
	}))
	upstream.Config.Protocols = new(http.Protocols)
	upstream.Config.Protocols.SetUnencryptedHTTP2(true)
	upstream.Start()
	t.Cleanup(upstream.Close)
	res := inFrontOf(t, limited, "h2c://"+upstream.Listener.Addr().String()).do(t, "GET //a%2F|b")
	if body, _ := io.ReadAll(res.Body); string(body) != "HTTP/2.0 //a%2F|b" || res.Trailer.Get("Status") != "0" {
		t.Errorf("got %q with trailers %v", body, res.Trailer)
	}
}

func TestTheDashboardsSessionStaysHere(t *testing.T) {
	f := start(t, limited, func(w http.ResponseWriter, r *http.Request) { w.Header()["Got"] = r.Header["Cookie"] })
	for sent, want := range map[string]string{
		"weir_session=s":                         "",
		"weir_session=s; a=1":                    "a=1",
		"a=1; weir_session=s\r\nCookie: b=\"2\"": `a=1; b="2"`,
		"my_weir_session=1; a=weir_session=2":    "my_weir_session=1; a=weir_session=2",
	} {
		wantHeaders(t, f.do(t, "GET /", "Cookie: "+sent).Header, map[string]string{"Got": want})
	}
}
