// Package transport carries requests to one upstream, over pooled connections.
//
// HTTP/2 is left to [http.Transport]. For HTTP/1 that hands each exchange to a
// writing and a reading goroutine and back, which is a third of a proxy's work,
// and it neither heeds Keep-Alive nor bounds how often it repeats a request. So
// HTTP/1 runs here, on the caller's goroutine. net/http still writes and parses
// every message that is not plain: see plain.go.
package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/internal/config"
)

const (
	connectTimeout = 10 * time.Second // to connect, and again for the TLS handshake
	// maxIdle covers the concurrency of a busy node, so that a burst does not end
	// in a storm of closed connections.
	maxIdle     = 1024
	idleTimeout = 60 * time.Second
	// continueTimeout is how long a body waits to be asked for, after Expect: 100-continue.
	continueTimeout = time.Second
	// MaxHeaderBytes bounds an answer's headers.
	MaxHeaderBytes = 1 << 20
)

var errHTTP2 = errors.New("the upstream chose HTTP/2")

// A Request is what to send. One with a body needs GetBody.
type Request struct {
	*http.Request
	// Streamed says that the body is still arriving, so reading it may block.
	Streamed bool
	// Unwanted, if set, ends when the upstream is to be told that nobody wants the answer, which is
	// still read. Only HTTP/1 has a way to say that: this side of the connection is closed.
	Unwanted context.Context
	// Inform is given informational answers, such as 103, until Send returns.
	Inform func(status int, header http.Header)
}

// A Transport holds the connections to one upstream.
type Transport struct {
	target      config.Upstream
	tls         *tls.Config // nil without TLS
	pool        pool
	http2       *http.Transport
	speaksHTTP2 atomic.Bool
}

// New returns a Transport that trusts roots, or if that is nil the system's.
func New(target config.Upstream, roots *x509.CertPool) *Transport {
	t := &Transport{target: target, pool: pool{most: maxIdle, timeout: idleTimeout}}
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(target.H2C)
	if target.Scheme == "https" {
		protocols.SetHTTP1(true) // for an upstream that gives HTTP/2 up
		protocols.SetHTTP2(true)
		host, _ := httpguts.PunycodeHostPort((&url.URL{Host: target.Host}).Hostname()) // a bad one fails to dial
		t.tls = &tls.Config{RootCAs: roots, ServerName: cmp.Or(host, target.Host), MinVersion: tls.VersionTLS12}
	}
	t.speaksHTTP2.Store(target.H2C)
	// Proxy is left nil: HTTP_PROXY must not divert the API's traffic.
	t.http2 = &http.Transport{
		Protocols:              &protocols,
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return t.dialSocket(ctx) },
		TLSClientConfig:        t.tls.Clone(),
		TLSHandshakeTimeout:    connectTimeout,
		IdleConnTimeout:        idleTimeout,
		ExpectContinueTimeout:  continueTimeout,
		MaxResponseHeaderBytes: MaxHeaderBytes,
		DisableCompression:     true, // encodings are between the caller and the upstream
	}
	return t
}

// CloseIdle closes the connections that are not in use.
func (t *Transport) CloseIdle() {
	t.http2.CloseIdleConnections()
	t.pool.closeAll()
}

// Send returns once the final answer's headers have come. After a 101 the answer's
// body is the connection, an [io.ReadWriteCloser].
//
// A request goes again if the upstream provably did not begin on it: none of it was
// sent, or HTTP/2 says so. One that changes nothing is also repeated, once, if a
// used connection ends with no answer.
func (t *Transport) Send(r Request) (*http.Response, error) {
	if !t.speaksHTTP2.Load() || r.Header["Upgrade"] != nil {
		res, err := t.sendHTTP1(r)
		if !errors.Is(err, errHTTP2) {
			return res, err
		}
		t.speaksHTTP2.Store(true)
	}
	res, err := t.sendHTTP2(r)
	if err == nil && res.ProtoMajor == 1 {
		t.speaksHTTP2.Store(false)
	}
	return res, err
}

func (t *Transport) sendHTTP1(r Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	for c := t.pool.take(); c != nil; c = t.pool.take() {
		res, err := c.exchange(r, true)
		if errors.Is(err, errStale) {
			continue
		}
		if !errors.Is(err, errNoAnswer) || !changesNothing(r.Method) {
			return res, err
		}
		if r.Body != nil {
			r.Request = r.WithContext(r.Context()) // the first may still be being written
			if r.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
		break
	}
	c, err := t.dial(r)
	if err != nil {
		return nil, err
	}
	return c.exchange(r, false)
}

func changesNothing(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions || method == http.MethodTrace
}

func (t *Transport) sendHTTP2(r Request) (*http.Response, error) {
	// net/http reports informational answers on a goroutine of its own, which may be late.
	var informing sync.Mutex
	inform := r.Inform
	defer func() {
		informing.Lock()
		defer informing.Unlock()
		inform = nil
	}()
	trace := &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
		informing.Lock()
		defer informing.Unlock()
		if inform != nil {
			inform(status, http.Header(header))
		}
		return nil
	}}
	return t.http2.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
}

func (t *Transport) dialSocket(ctx context.Context) (net.Conn, error) {
	dialer := net.Dialer{Timeout: connectTimeout}
	if t.target.Socket != "" {
		return dialer.DialContext(ctx, "unix", t.target.Socket)
	}
	u := url.URL{Host: t.target.Host}
	address, err := httpguts.PunycodeHostPort(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), t.target.Scheme))) // a scheme names its port
	if err != nil {
		return nil, err
	}
	return dialer.DialContext(ctx, "tcp", address)
}

// dial returns a connection for HTTP/1, or errHTTP2.
func (t *Transport) dial(r Request) (*conn, error) {
	socket, err := t.dialSocket(r.Context())
	if err != nil {
		return nil, err
	}
	if t.tls == nil {
		return newConn(&t.pool, socket, socket)
	}
	settings := t.tls.Clone()
	if r.Header["Upgrade"] == nil { // HTTP/2 has no upgrades
		settings.NextProtos = []string{"h2", "http/1.1"}
	}
	ctx, cancel := context.WithTimeout(r.Context(), connectTimeout)
	defer cancel()
	secure := tls.Client(socket, settings)
	err = secure.HandshakeContext(ctx)
	if err == nil && secure.ConnectionState().NegotiatedProtocol == "h2" {
		err = errHTTP2
	}
	if err != nil {
		_ = secure.Close()
		return nil, err
	}
	return newConn(&t.pool, socket, secure)
}
