package direct

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"syscall"
	"time"

	"golang.org/x/net/http/httpguts"
)

var (
	errStale    = errors.New("the idle connection had been closed, or written to") // and nothing was sent
	errNoAnswer = errors.New("the connection ended with no answer")
)

// A conn carries one exchange at a time.
type conn struct {
	t         *Transport
	host      string
	socket    net.Conn
	raw       syscall.RawConn
	limit     io.LimitedReader // between socket and in
	in        *bufio.Reader
	out       *bufio.Writer
	broken    bool // a write has failed
	idleSince time.Time
}

func (t *Transport) dial(r *http.Request) (*conn, error) {
	address, err := httpguts.PunycodeHostPort(net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), "80")))
	if err != nil {
		return nil, err
	}
	socket, err := t.general.DialContext(r.Context(), "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &conn{t: t, host: r.URL.Host, socket: socket, limit: io.LimitedReader{R: socket}, out: bufio.NewWriter(socket)}
	c.in = bufio.NewReader(&c.limit)
	if c.raw, err = socket.(syscall.Conn).SyscallConn(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) close() { _ = c.socket.Close() }

// exchange gives c up: to the pool when the answer has been read to its end,
// and otherwise by closing it.
func (c *conn) exchange(r *http.Request, reused bool) (*http.Response, error) {
	b := &body{conn: c, ctx: r.Context(), unwatch: context.AfterFunc(r.Context(), c.close)}
	var res *http.Response
	var err error
	if reused {
		err = c.sendIfQuiet(r)
	} else {
		err = c.send(r)
	}
	if err == nil {
		res, err = c.receive(r)
	}
	if err != nil {
		b.release(false)
		return nil, cmp.Or(context.Cause(b.ctx), err)
	}

	b.reusable = !c.broken && !res.Close && res.StatusCode >= http.StatusOK
	if res.Body == http.NoBody {
		b.release(b.reusable)
	} else {
		b.from, res.Body = res.Body, b
	}
	return res, nil
}

// send leaves a broken connection for receive to report: a server that finds
// the headers too long answers, and hangs up, before they have all been sent.
func (c *conn) send(r *http.Request) error {
	err := r.Write(c.out)
	if c.broken = c.out.Flush() != nil; c.broken { // a failed write fails here again
		return nil
	}
	return err
}

// receive reads up to the final answer's body, and reports those before it.
func (c *conn) receive(r *http.Request) (*http.Response, error) {
	most := c.t.general.MaxResponseHeaderBytes
	c.limit.N = most
	if _, err := c.in.Peek(1); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	for {
		res, err := http.ReadResponse(c.in, r)
		switch {
		case err != nil && c.limit.N <= 0:
			return nil, fmt.Errorf("the response headers are over %d bytes", most)
		case err != nil:
			return nil, err
		case res.StatusCode/100 != 1 || res.StatusCode == http.StatusSwitchingProtocols:
			c.limit.N = math.MaxInt64
			return res, nil
		}
		if trace := httptrace.ContextClientTrace(r.Context()); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(res.StatusCode, textproto.MIMEHeader(res.Header)); err != nil {
				return nil, err
			}
			c.limit.N = most
		}
	}
}

// A body holds its conn until it ends. Read and Close are for one goroutine;
// another cancels the request's context.
type body struct {
	from     io.Reader // never closed, since that would read it to its end
	conn     *conn     // nil once released
	ctx      context.Context
	unwatch  func() bool
	reusable bool
	err      error
}

func (b *body) Read(p []byte) (n int, err error) {
	if b.conn == nil {
		return 0, cmp.Or(b.err, http.ErrBodyReadAfterClose)
	}
	if n, b.err = b.from.Read(p); b.err != nil {
		whole := errors.Is(b.err, io.EOF)
		if b.release(whole && b.reusable); !whole {
			b.err = cmp.Or(context.Cause(b.ctx), b.err)
		}
	}
	return n, b.err
}

func (b *body) Close() error {
	if b.conn != nil {
		b.release(false)
	}
	return nil
}

func (b *body) release(reuse bool) {
	// Bytes past the answer's end would be taken for the next caller's answer.
	if c := b.conn; b.unwatch() && reuse && c.in.Buffered() == 0 {
		c.t.pool.put(c)
	} else {
		c.close()
	}
	b.conn = nil
}
