package serve

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/weir/weir/internal/engine/answer"
)

const (
	// DefaultMaxConnections leaves each a connection to the upstream, within the
	// usual 65,536 open files.
	DefaultMaxConnections = 30_000
	// maxHeaderLines is five times what Apache and Envoy allow. A short line takes
	// twenty times its size once it is parsed, so a cap on bytes is not enough.
	maxHeaderLines = 500
	// idleSearch is how many connections are looked at for an idle one to close.
	idleSearch = 64
)

// connections is a listener that caps how many it has open. It also speaks TLS, so
// that its connections see the requests in the clear.
type connections struct {
	net.Listener
	name      string
	most      int
	tls       *tls.Config // may be nil
	plainHTTP bool
	log       *slog.Logger
	errorLog  *log.Logger
	refused   prometheus.Counter
	sometimes rate.Sometimes
	// unanswered counts those that are open and have never been written to.
	unanswered atomic.Int64
	serving    sync.WaitGroup

	mu   sync.Mutex
	open map[*connection]struct{}
}

// start calls serve in the background. If the socket fails it says so on failed.
func (l *connections) start(serve func(net.Listener) error, failed chan<- error) {
	l.log.Info("listening", "address", l.Addr().String())
	l.serving.Go(func() {
		if err := serve(l); err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			failed <- fmt.Errorf("%s listener: %w", l.name, err)
		}
	})
}

func (l *connections) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &connection{Conn: conn, socket: conn, listener: l}
		if l.tls != nil {
			c.Conn = tls.Server(conn, l.tls)
		}
		if l.admit(c) {
			return c, nil
		}
		l.refused.Inc()
		l.sometimes.Do(func() {
			l.log.Warn("refusing connections, since too many are open", "open", l.most, "fix", "raise --max-connections")
		})
		if l.plainHTTP { // an empty socket takes this at once
			writeProblem(conn, http.StatusServiceUnavailable, "The server has as many connections as it can take.")
		}
		_ = conn.Close()
	}
}

// admit reports whether there is room for c, which it makes by closing an idle connection.
func (l *connections) admit(c *connection) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	looked := 0
	for other := range l.open {
		looked++
		if len(l.open) < l.most || looked > idleSearch {
			break
		}
		if other.idle.Load() {
			delete(l.open, other)
			_ = other.socket.Close() // its goroutine then finds that, and closes the rest
		}
	}
	if len(l.open) >= l.most {
		return false
	}
	l.open[c] = struct{}{}
	l.unanswered.Add(1)
	return true
}

func (l *connections) count() float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return float64(len(l.open))
}

// newConnections caps socket, and adds its metrics to the node's.
func (s *Server) newConnections(name string, socket net.Listener, tlsConfig *tls.Config) *connections {
	logger, labels := s.log.With("listener", name), prometheus.Labels{"listener": name}
	l := &connections{
		Listener: socket, name: name, most: cmp.Or(s.opts.MaxConnections, DefaultMaxConnections), tls: tlsConfig, plainHTTP: tlsConfig == nil && name != "grpc",
		log: logger, errorLog: newServerLog(logger), sometimes: rate.Sometimes{Interval: 5 * time.Second}, open: map[*connection]struct{}{},
	}
	add := promauto.With(s.node.Metrics())
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "weir_connections", Help: "Connections that are open.", ConstLabels: labels}, l.count)
	l.refused = add.NewCounter(prometheus.CounterOpts{Name: "weir_connections_refused_total", Help: "Connections refused at --max-connections.", ConstLabels: labels})
	return l
}

// writeProblem answers on a connection that net/http will not.
func writeProblem(conn io.Writer, status int, detail string) {
	body := answer.Problem(status, detail)
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", // the caller may have gone
		status, http.StatusText(status), answer.ProblemType, len(body), body)
}

var tooManyLines = "A request may have " + strconv.Itoa(maxHeaderLines) + " header lines."

// A connection stops net/http from reading too many lines of one request's headers.
type connection struct {
	net.Conn
	socket   net.Conn // under any TLS
	listener *connections

	idle, awaitsHeaders, answered, failed atomic.Bool
	lines                                 atomic.Int64
	begun, http2                          bool // these belong to whoever reads
}

// noteState is the server's ConnState. A connection is active from when a request's headers have been read.
func noteState(conn net.Conn, state http.ConnState) {
	if c, ok := conn.(*connection); ok {
		c.lines.Store(0)
		c.idle.Store(state == http.StateIdle)
		c.awaitsHeaders.Store(state == http.StateIdle || state == http.StateNew)
	}
}

func (c *connection) Read(p []byte) (int, error) {
	// If net/http wants more before it has the headers, all the lines so far were theirs.
	counting := !c.http2 && c.awaitsHeaders.Load()
	if counting && c.lines.Load() > maxHeaderLines+1 {
		return 0, c.fail(c, http.StatusRequestHeaderFieldsTooLarge, tooManyLines)
	}
	n, err := c.Conn.Read(p)
	if !c.begun {
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			return 0, c.fail(plain.Conn, http.StatusBadRequest, "This port speaks HTTPS.")
		}
		c.begun = true
		if err != nil && c.Conn != c.socket && !errors.Is(err, io.EOF) {
			c.listener.errorLog.Print("TLS handshake: ", err)
		}
		c.http2 = bytes.HasPrefix(p[:n], []byte("PRI * HTTP/2.0")) // which has no lines, and counts each field as 32 bytes more
	}
	if counting && n > 0 {
		c.idle.Store(false)
		c.lines.Add(int64(bytes.Count(p[:n], []byte{'\n'})))
	}
	return n, err
}

// fail answers in net/http's place, and returns an error that it takes for a hang-up.
func (c *connection) fail(to io.Writer, status int, detail string) error {
	if c.failed.CompareAndSwap(false, true) {
		_ = c.SetWriteDeadline(time.Now().Add(defaultHeaderTimeout))
		writeProblem(to, status, detail)
		_ = c.CloseWrite()
		time.Sleep(200 * time.Millisecond) // closing on unread data resets the connection, and could take the answer with it
	}
	return &net.OpError{Op: "read", Err: errors.New(detail)}
}

func (c *connection) Write(p []byte) (int, error) {
	c.noteAnswered()
	return c.Conn.Write(p)
}

func (c *connection) noteAnswered() {
	if !c.answered.Load() && !c.answered.Swap(true) {
		c.listener.unanswered.Add(-1)
	}
}

// CloseWrite is how net/http and a proxied WebSocket end their half.
func (c *connection) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

func (c *connection) Close() error {
	c.noteAnswered()
	c.listener.mu.Lock()
	delete(c.listener.open, c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}

// RemoteAddr gives the peer of a Unix socket, which is on this machine, the loopback address.
func (c *connection) RemoteAddr() net.Addr {
	if _, ok := c.socket.(*net.UnixConn); ok {
		return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}
	}
	return c.socket.RemoteAddr()
}
