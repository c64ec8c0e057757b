package gateway

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/weir/weir/internal/testenv"
)

// brittle has a breaker that opens at the first failure.
const brittle = limited + "resources: {default: {breaker: {failures: 1}}}\n"

func unencryptedHTTP2() *http.Protocols {
	var p http.Protocols
	p.SetUnencryptedHTTP2(true)
	return &p
}

// askHTTP2 returns the status of a request that a client would not send.
func askHTTP2(t *testing.T, address, method, host, path string) string {
	t.Helper()
	c, err := net.Dial("tcp", address)
	must(t, err)
	defer c.Close()
	must(t, c.SetDeadline(time.Now().Add(testenv.Patience)))
	var block bytes.Buffer
	fields := hpack.NewEncoder(&block)
	for _, f := range [][2]string{{":method", method}, {":scheme", "http"}, {":authority", host}, {":path", path}} {
		must(t, fields.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]}))
	}
	write(t, c, http2.ClientPreface)
	frames := http2.NewFramer(c, c)
	frames.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	must(t, frames.WriteSettings())
	must(t, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true}))
	for {
		frame, err := frames.ReadFrame()
		must(t, err)
		if headers, ok := frame.(*http2.MetaHeadersFrame); ok {
			return headers.PseudoValue("status")
		}
	}
}

// eager returns the URL of an upstream that gives the answer to a request line
// at once, and hangs up. If there is none, it reads the headers and says ok.
func eager(t *testing.T, answerTo func(line string) string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			for lines := bufio.NewScanner(c); lines.Scan(); {
				if answer := answerTo(lines.Text()); answer != "" {
					_, _ = io.WriteString(c, answer)
					break
				}
				if lines.Text() == "" {
					_, _ = io.WriteString(c, ok)
				}
			}
			_ = c.Close()
		}
	}()
	return "http://" + l.Addr().String()
}

func TestAMalformedMethodOrHostStaysHere(t *testing.T) {
	// This upstream agrees to anything, so a 400 can only be weir's.
	f := inFrontOf(t, brittle, eager(t, func(string) string { return "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n" }))
	h2 := httptest.NewUnstartedServer(f.Config.Handler)
	h2.Config.Protocols = unencryptedHTTP2()
	h2.Start()
	defer h2.Close()
	for _, c := range [][4]string{
		{"GET /other?", "api.test", "/a", "400"},
		{"GET", "api.test/other?", "//a|b", "400"},
		{"GET", "api test", "/a", "400"},
		{"GET", "xn--é", "/a", "400"},
		{"M-SEARCH", "[2001:db8::1]:80", "/fine", "200"},
	} {
		if got := askHTTP2(t, h2.Listener.Addr().String(), c[0], c[1], c[2]); got != c[3] {
			t.Errorf("%q got %s", c, got)
		}
	}
	if res := f.do(t, "GET http://xn--é/a"); res.StatusCode != http.StatusBadRequest {
		t.Errorf("over HTTP/1.1: got %s", res.Status)
	}
}

// Servers refuse long headers as soon as they have read too much, and hang up.
func TestAnAnswerBeforeTheRequestHasEnded(t *testing.T) {
	f := inFrontOf(t, brittle, eager(t, func(line string) string {
		if strings.HasPrefix(line, "GET /long") {
			return "HTTP/1.1 431 Too Large\r\nContent-Length: 0\r\n\r\n"
		}
		return ""
	}))
	for i := range 20 {
		if i%2 == 1 {
			f.do(t, "GET /") // leaves a connection to reuse
		}
		if res := f.do(t, "GET /long", "Cookie: "+strings.Repeat("x", 500_000)); res.StatusCode != http.StatusRequestHeaderFieldsTooLarge {
			t.Fatalf("request %d got %s", i, res.Status)
		}
	}
}

func TestAnUpgradeThatHTTP2CannotCarryIsNoFailure(t *testing.T) {
	for _, scheme := range []string{"h2c", "https"} {
		t.Run(scheme, func(t *testing.T) {
			api := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Seen", r.Proto+" "+r.Header.Get("Upgrade"))
			}))
			defer api.Close()
			f := inFrontOf(t, brittle, scheme+"://"+api.Listener.Addr().String())
			want := map[string]string{"websocket": "HTTP/2.0", "other/1": "HTTP/2.0"}
			if scheme == "h2c" {
				api.Config.Protocols = unencryptedHTTP2()
				api.Start()
			} else {
				api.EnableHTTP2 = true
				api.StartTLS()
				roots := api.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
				f.Config.Handler.(*Gateway).roots = roots
				want = map[string]string{"websocket": "HTTP/1.1 websocket", "other/1": "HTTP/1.1 other/1"}
			}
			for offer, seen := range want {
				res := f.do(t, "GET /", "Connection: Upgrade", "Upgrade: "+offer)
				if res.StatusCode != http.StatusOK || res.Header.Get("Seen") != seen {
					t.Errorf("%s got %s, and was seen as %q", offer, res.Status, res.Header.Get("Seen"))
				}
			}
		})
	}
}

func TestIPv6Upstream(t *testing.T) {
	l, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip(err)
	}
	api := &httptest.Server{Listener: l, Config: &http.Server{Handler: http.NotFoundHandler(), ReadHeaderTimeout: testenv.Patience}}
	api.Start()
	defer api.Close()
	if res := inFrontOf(t, limited, api.URL).do(t, "GET /"); res.StatusCode != http.StatusNotFound {
		t.Errorf("got %s", res.Status)
	}
}
