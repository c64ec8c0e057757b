package gateway

import (
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"github.com/weir/weir/internal/wire"
)

const (
	connectTimeout = 10 * time.Second // to connect, and again for the TLS handshake
	// maxIdleConns covers the concurrency of a busy node, so that a burst
	// does not end in a storm of closed connections.
	maxIdleConns           = 1024
	idleConnTimeout        = 60 * time.Second
	maxResponseHeaderBytes = 1 << 20
	copyBufferBytes        = 32 << 10
)

// An upstream carries allowed requests to one server, over pooled connections.
type upstream struct {
	target    Target
	transport *http.Transport
	failures  *failures
	errorLog  *log.Logger
	buffers   bufferPool
}

func newUpstream(target Target, f *failures, logger *slog.Logger) *upstream {
	var protocols http.Protocols
	protocols.SetHTTP1(!target.h2c)
	protocols.SetHTTP2(!target.h2c)
	protocols.SetUnencryptedHTTP2(target.h2c)
	return &upstream{
		target:   target,
		failures: f,
		errorLog: slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
		// Proxy is left nil: HTTP_PROXY must not divert the API's traffic.
		transport: &http.Transport{
			Protocols:              &protocols,
			DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout:    connectTimeout,
			MaxIdleConns:           maxIdleConns,
			MaxIdleConnsPerHost:    maxIdleConns,
			IdleConnTimeout:        idleConnTimeout,
			ExpectContinueTimeout:  time.Second,
			MaxResponseHeaderBytes: maxResponseHeaderBytes,
			DisableCompression:     true, // encodings are between the caller and the upstream
		},
	}
}

// forward sends x upstream and streams the answer back.
func (u *upstream) forward(x *exchange) {
	proxy := httputil.ReverseProxy{
		Transport:  u.transport,
		BufferPool: &u.buffers,
		ErrorLog:   u.errorLog,
		Rewrite: func(pr *httputil.ProxyRequest) {
			x.rewrite(pr.Out, u.target)
			x.streamBody(pr.Out)
		},
		ModifyResponse: func(res *http.Response) error {
			wire.SetHeaders(res.Header, &x.decision)
			if res.StatusCode != http.StatusSwitchingProtocols {
				x.closeIfUnread()
			}
			if res.Header["Content-Type"] == nil {
				x.w.Header()["Content-Type"] = nil // or net/http would guess one
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { u.fail(x, err) },
	}
	proxy.ServeHTTP(x.w, x.r)
}

// fail answers an exchange that got no answer from the upstream. What the
// caller brought about is not held against the upstream.
func (u *upstream) fail(x *exchange, err error) {
	switch {
	case x.r.Context().Err() != nil:
		panic(http.ErrAbortHandler) // the caller has gone; returning would send a 200
	case x.body != nil && x.body.broken.Load():
		x.problem(http.StatusBadRequest, "The request body could not be read.")
	default:
		u.failures.record(u.target, err)
		x.problem(http.StatusBadGateway, "The upstream did not answer.")
	}
}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*[copyBufferBytes]byte); ok {
		return b[:]
	}
	return make([]byte, copyBufferBytes)
}

func (p *bufferPool) Put(b []byte) { p.pool.Put((*[copyBufferBytes]byte)(b)) }
