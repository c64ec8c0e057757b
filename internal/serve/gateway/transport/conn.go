package transport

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
	"os"
	"syscall"
	"time"
)

var (
	errStale    = errors.New("the idle connection had been closed, or written to") // and nothing was sent
	errNoAnswer = errors.New("the connection ended with no answer")
)

// A conn carries one HTTP/1 exchange at a time.
type conn struct {
	pool   *pool
	socket net.Conn
	raw    syscall.RawConn
	stream net.Conn         // socket, or TLS over it
	limit  io.LimitedReader // between stream and in
	in     *bufio.Reader
	out    *bufio.Writer

	broken    bool          // a write has failed
	upload    *upload       // this exchange's, if its body is streamed
	keepAlive time.Duration // how long it may be idle
	expires   time.Time
}

func newConn(p *pool, socket, stream net.Conn) (_ *conn, err error) {
	c := &conn{pool: p, socket: socket, stream: stream, limit: io.LimitedReader{R: stream}, out: bufio.NewWriter(unbuffered{stream}), keepAlive: p.timeout}
	c.in = bufio.NewReader(&c.limit)
	if c.raw, err = socket.(syscall.Conn).SyscallConn(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// unbuffered has bufio write each part of a streamed body as it comes.
type unbuffered struct{ io.Writer }

func (u unbuffered) ReadFrom(r io.Reader) (int64, error) { return io.Copy(u.Writer, r) }

func (c *conn) close() { _ = c.socket.Close() }

func (c *conn) closeWrite() error { return c.stream.(interface{ CloseWrite() error }).CloseWrite() }

// exchange gives c up: to the pool when the answer has been read to its end,
// and otherwise by closing it.
func (c *conn) exchange(r Request, reused bool) (res *http.Response, err error) {
	b := &body{conn: c, ctx: r.Context(), unwatch: context.AfterFunc(r.Context(), c.close)}
	if r.Unwanted != nil {
		unwatch, stillWanted := b.unwatch, context.AfterFunc(r.Unwanted, func() { _ = c.closeWrite() }) // or it has been closed
		b.unwatch = func() bool {
			open := stillWanted()
			return unwatch() && open
		}
	}
	c.upload = nil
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

	b.reusable = !c.broken && !res.Close
	c.heedKeepAlive(res.Header)
	switch {
	case res.StatusCode == http.StatusSwitchingProtocols:
		res.Body = tunnel{c.in, c}
	case res.Body == http.NoBody:
		b.release(b.reusable)
	default:
		b.from, res.Body = res.Body, b
	}
	return res, nil
}

// send leaves a broken connection for receive to report: a server that finds
// a request too long answers, and hangs up, before it has all been sent.
func (c *conn) send(r Request) error {
	if r.Streamed {
		c.upload = c.startUpload(r.Request)
		return nil
	}
	err := writeRequest(c.out, r.Request)
	c.broken = c.out.Flush() != nil
	if c.broken { // a failed write fails here again
		return nil
	}
	return err
}

// receive reads up to the final answer's body, and reports those before it.
func (c *conn) receive(r Request) (*http.Response, error) {
	c.limit.N = MaxHeaderBytes
	if _, err := c.in.Peek(1); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	for {
		res, err := readResponse(c.in, r.Request)
		switch {
		case err != nil && c.limit.N <= 0:
			return nil, fmt.Errorf("the response headers are over %d bytes", MaxHeaderBytes)
		case err != nil:
			return nil, err
		case res.StatusCode/100 != 1 || res.StatusCode == http.StatusSwitchingProtocols:
			c.limit.N = math.MaxInt64
			if res.Close {
				c.upload.decline()
			}
			return res, nil
		}
		r.Inform(res.StatusCode, res.Header)
		if res.StatusCode == http.StatusContinue {
			c.upload.proceed()
		}
		c.limit.N = MaxHeaderBytes
	}
}

// quietFor reports whether nothing is waiting to be read, or arrives within wait.
// With no wait it sees only what has already left the socket.
func (c *conn) quietFor(wait time.Duration) bool {
	_ = c.stream.SetReadDeadline(time.Now().Add(wait)) // if it is closed, Peek says so
	_, err := c.in.Peek(1)
	_ = c.stream.SetReadDeadline(time.Time{})
	return errors.Is(err, os.ErrDeadlineExceeded)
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
	n, b.err = b.from.Read(p)
	if b.err != nil {
		whole := errors.Is(b.err, io.EOF)
		b.release(whole && b.reusable)
		if !whole {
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
	// Bytes past the answer's end would be taken for the next caller's answer. TLS has a buffer of its own.
	if c := b.conn; b.unwatch() && reuse && c.upload.sent() && c.in.Buffered() == 0 && (c.stream == c.socket || c.quietFor(0)) {
		c.pool.put(c)
	} else {
		c.close()
		c.upload.abandon()
	}
	b.conn = nil
}

// A tunnel is a connection that has switched to another protocol.
type tunnel struct {
	io.Reader
	c *conn
}

func (t tunnel) Write(p []byte) (int, error) { return t.c.stream.Write(p) }
func (t tunnel) Close() error                { return t.c.socket.Close() }
func (t tunnel) CloseWrite() error           { return t.c.closeWrite() }
