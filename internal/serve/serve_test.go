package serve

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/node"
	"github.com/weir/weir/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start serves h through a gateway. stop drains it and waits.
func start(t *testing.T, opts Options, h http.HandlerFunc) (s *Server, stop func() error) {
	t.Helper()
	upstream := httptest.NewServer(h)
	t.Cleanup(upstream.Close)
	file, err := config.FromLimit("100000/hour", "", 0)
	must(t, err)
	n, err := node.New(node.Options{Policy: file})
	must(t, err)
	opts.Listen, opts.AdminListen = "127.0.0.1:0", "127.0.0.1:0"
	opts.Gateway.Upstream, err = config.ParseUpstream(upstream.URL)
	must(t, err)
	s, err = Listen(n, opts)
	must(t, err)

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- s.Serve(ctx) }()
	stop = sync.OnceValue(func() error { cancel(); return <-done })
	t.Cleanup(func() { must(t, stop()); must(t, n.Close()) })
	return s, stop
}

// get returns the protocol, status and body of the answer, or the error.
func get(transport *http.Transport, url string) string {
	transport.DisableKeepAlives = true
	res, err := (&http.Client{Transport: transport}).Get(url)
	if err != nil {
		return err.Error()
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return fmt.Sprint(res.Proto, " ", res.StatusCode, " ", strings.TrimSpace(string(body)))
}

func want(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func send(t *testing.T, s *Server, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", s.Addr())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, text)
	must(t, err)
	return conn
}

func read(t *testing.T, conn net.Conn) string {
	t.Helper()
	buf := make([]byte, 4096)
	n, err := conn.Read(buf)
	must(t, err)
	return string(buf[:n])
}

func echoProto(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Header.Get("X-Forwarded-Proto"))
}

func awaitDraining(t *testing.T, s *Server) {
	t.Helper()
	for !s.draining.Load() {
		time.Sleep(time.Millisecond)
	}
	want(t, get(&http.Transport{}, "http://"+s.AdminAddr()+"/readyz"), "503 draining")
	want(t, get(&http.Transport{}, "http://"+s.AdminAddr()+"/healthz"), "200 ok")
}

func TestCleartextHTTP2(t *testing.T) {
	s, _ := start(t, Options{}, echoProto)
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	want(t, get(&http.Transport{Protocols: &h2c}, "http://"+s.Addr()), "HTTP/2.0 200 http")
}

// issue writes a new key pair to opts' files, and returns a transport that trusts only it.
func issue(t *testing.T, opts Options) *http.Transport {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	must(t, os.WriteFile(opts.TLSCert, certPEM, 0o600))
	must(t, os.WriteFile(opts.TLSKey, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
}

func TestTLSAndRenewal(t *testing.T) {
	opts := Options{TLSCert: t.TempDir() + "/cert.pem", TLSKey: t.TempDir() + "/key.pem"}
	first := issue(t, opts)
	s, _ := start(t, opts, echoProto)
	want(t, get(first, "https://"+s.Addr()), "HTTP/2.0 200 https")

	second := issue(t, opts)
	s.Reload()
	want(t, get(second, "https://"+s.Addr()), "HTTP/2.0 200 https")

	must(t, os.WriteFile(opts.TLSKey, nil, 0o600))
	s.Reload()
	want(t, get(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: second.TLSClientConfig.RootCAs}}, "https://"+s.Addr()), "HTTP/1.1 200 https")
	want(t, get(&http.Transport{}, "http://"+s.Addr()), "This port speaks HTTPS")
}

func TestHeaderSize(t *testing.T) {
	s, _ := start(t, Options{}, echoProto)
	for size, status := range map[int]string{60 << 10: " 200 ", 80 << 10: " 431 "} {
		want(t, read(t, send(t, s, "GET / HTTP/1.1\r\nHost: a\r\nCookie: "+strings.Repeat("x", size)+"\r\n\r\n")), status)
	}
}

func TestSlowHeadersAreCutOff(t *testing.T) {
	s, _ := start(t, Options{HeaderTimeout: 50 * time.Millisecond}, echoProto)
	for _, text := range []string{"", "GET / HTTP/1.1\r\nHost: a\r\n"} {
		if _, err := io.ReadAll(send(t, s, text)); os.IsTimeout(err) {
			t.Errorf("a connection that stalled after %q stayed open", text)
		}
	}
}

func TestDrainFinishesRequests(t *testing.T) {
	arrived, release := make(chan bool), make(chan bool)
	s, stop := start(t, Options{DrainTimeout: time.Minute}, func(w http.ResponseWriter, _ *http.Request) {
		close(arrived)
		<-release
		fmt.Fprint(w, "finished")
	})
	want(t, get(&http.Transport{}, "http://"+s.AdminAddr()+"/readyz"), "200 ok")
	answer := make(chan string)
	go func() { answer <- get(&http.Transport{}, "http://"+s.Addr()) }()
	<-arrived
	go func() { _ = stop() }()
	awaitDraining(t, s)
	close(release)
	want(t, <-answer, "200 finished")
}

func TestDrainDelayStillTakesRequests(t *testing.T) {
	s, stop := start(t, Options{DrainDelay: 3 * time.Second}, echoProto)
	go func() { _ = stop() }()
	awaitDraining(t, s)
	want(t, get(&http.Transport{}, "http://"+s.Addr()), "200 http")
}

func upgraded(t *testing.T, drainTimeout time.Duration) (*Server, func() error, net.Conn) {
	t.Helper()
	s, stop := start(t, Options{DrainTimeout: drainTimeout}, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, io.LimitReader(conn, 100))
	})
	conn := send(t, s, "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	want(t, read(t, conn), " 101 ")
	return s, stop, conn
}

func TestDrainWaitsForWebSockets(t *testing.T) {
	s, stop, conn := upgraded(t, time.Minute)
	go func() { _ = stop() }()
	awaitDraining(t, s)
	fmt.Fprint(conn, "ping")
	want(t, read(t, conn), "ping")
}

func TestDrainTimeoutCutsWebSockets(t *testing.T) {
	_, stop, conn := upgraded(t, 50*time.Millisecond)
	must(t, stop())
	if _, err := io.ReadAll(conn); os.IsTimeout(err) {
		t.Error("the connection outlived the drain")
	}
}

func TestHeaderLines(t *testing.T) {
	s, _ := start(t, Options{}, echoProto)
	body := strings.Repeat("\n", 20_000)
	conn := send(t, s, "")
	for _, c := range []struct {
		lines  int
		status string
	}{{maxHeaderLines - 2, " 200 "}, {maxHeaderLines - 2, " 200 "}, {maxHeaderLines + 1, " 431 "}} {
		_, err := fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n%s\r\n%s", len(body), strings.Repeat("A: b\r\n", c.lines), body)
		must(t, err)
		want(t, read(t, conn), c.status)
	}
	// These never end, and follow a request on the same connection.
	conn = send(t, s, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	want(t, read(t, conn), " 200 ")
	_, err := io.WriteString(conn, "GET / HTTP/1.1\r\n"+strings.Repeat("A: b\r\n", 2*maxHeaderLines))
	must(t, err)
	want(t, read(t, conn), "500 header lines")
}

func TestConnectionsAreCapped(t *testing.T) {
	s, _ := start(t, Options{MaxConnections: 2}, echoProto)
	const request = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
	first, second := send(t, s, request[:9]), send(t, s, request[:9])
	want(t, read(t, send(t, s, "")), " 503 ")
	want(t, get(&http.Transport{}, "http://"+s.AdminAddr()+"/metrics"), `weir_connections_refused_total{listener="api"} 1`)

	// An idle one makes room.
	_, err := io.WriteString(first, request[9:])
	must(t, err)
	want(t, read(t, first), " 200 ")
	testenv.Eventually(t, "room", func() bool { return strings.Contains(get(&http.Transport{}, "http://"+s.Addr()), " 200 ") })
	_, err = io.WriteString(second, request[9:])
	must(t, err)
	want(t, read(t, second), " 200 ")
}
