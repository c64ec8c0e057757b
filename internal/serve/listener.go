package serve

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/wire/respond"
)

const (
	// maxHeaderBytes is twice what nginx allows by default, and leaves room
	// for large tokens and cookies.
	maxHeaderBytes       = 64 << 10
	defaultHeaderTimeout = 10 * time.Second
	// idleTimeout outlasts the 60 to 600 seconds for which load balancers keep
	// idle connections, so that they never reuse one that weir is closing.
	idleTimeout      = 620 * time.Second
	firstRequestWait = time.Second
)

// A listener is an HTTP server on one socket. Unlike [http.Server] it keeps
// track of upgraded connections, and so can drain them too.
type listener struct {
	socket   *connections
	server   *http.Server
	inFlight atomic.Int64
	cutOff   context.Context // ends every request
	cancel   context.CancelFunc
}

func newListener(socket *connections, h http.Handler, opts Options) *listener {
	ctx, cancel := context.WithCancel(context.Background())
	l := &listener{socket: socket, cutOff: ctx, cancel: cancel}

	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true) // as the server sees it, also under the socket's TLS
	l.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			l.inFlight.Add(1)
			defer l.inFlight.Add(-1)
			lines := 0
			for _, values := range r.Header {
				lines += len(values)
			}
			if lines <= maxHeaderLines {
				h.ServeHTTP(w, r)
			} else {
				w.Header().Set("Connection", "close")
				respond.Problem(w, r, weir.CORS{}, nil, http.StatusRequestHeaderFieldsTooLarge, tooManyLines)
			}
			respond.Linger(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		Protocols:         &protocols,
		ConnState:         noteState,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: cmp.Or(opts.HeaderTimeout, defaultHeaderTimeout),
		IdleTimeout:       idleTimeout,
		ErrorLog:          socket.errorLog,
	}
	return l
}

func (l *listener) addr() string {
	if l == nil {
		return ""
	}
	return l.socket.Addr().String()
}

// drain takes requests for delay, and then stops.
func (l *listener) drain(delay, timeout time.Duration) {
	// Callers that reconnect now can be sent to another node.
	l.server.SetKeepAlivesEnabled(delay == 0)
	time.Sleep(delay)
	if cut := l.stop(timeout); cut > 0 {
		l.socket.log.Warn("requests cut off at the drain timeout", "requests", cut)
	}
}

// stop takes no more requests and waits for those in flight. It cuts off the
// ones still running after timeout, and returns how many they were.
func (l *listener) stop(timeout time.Duration) (cut int64) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	// Shutdown drops a request that it finds half read. So connections that have
	// been accepted get a moment for their first, and later ones are left in the
	// socket, which under systemd the next process has.
	_ = l.socket.Close()
	l.socket.serving.Wait()
	l.server.SetKeepAlivesEnabled(false)
	for began := time.Now(); l.socket.unanswered.Load() > 0 && time.Since(began) < firstRequestWait && ctx.Err() == nil; {
		time.Sleep(time.Millisecond)
	}
	_ = l.server.Shutdown(ctx) // what a timeout leaves is cut off below
	l.waitIdle(ctx)

	cut = l.inFlight.Load()
	l.cancel()
	_ = l.server.Close()

	// Handlers that were cut off take a moment to return.
	ctx, cancel = context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	l.waitIdle(ctx)
	return cut
}

func (l *listener) waitIdle(ctx context.Context) {
	for l.inFlight.Load() > 0 && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
}
