package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/serve/gateway/transport"
	"github.com/weir/weir/internal/wire/respond"
)

const (
	// heldBytes is how much of a body is kept, so that it can be sent again.
	heldBytes = 32 << 10
	// lastReadWait is short, since an answer with no length cannot end meanwhile.
	lastReadWait = 200 * time.Millisecond
)

var (
	errUnreadable = errors.New("the caller's body could not be read")
	errNotKept    = errors.New("the request has to be sent again, and its body was too large to keep")
	errTooLarge   = rejection{http.StatusBadRequest, "The request body is over 32 MiB, which is the most."}
)

// attachBody gives out the caller's body. A prompt is read first, and so is a small
// body, which goes in one write with the headers. Any other is streamed.
func (x *exchange) attachBody(out *transport.Request) (err error) {
	if x.r.ContentLength == 0 {
		out.Body = nil
		return nil
	}
	var held []byte
	out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(held)), nil }
	switch length := x.r.ContentLength; {
	case x.isCompletion():
		held, err = x.readPrompt(out)
	case length > 0 && length <= heldBytes && x.r.Header["Expect"] == nil:
		held, err = x.readBody()
	default:
		_ = http.NewResponseController(x.w).EnableFullDuplex() // net/http's server always can
		x.body = &streamedBody{from: x.r.Body}
		out.GetBody, out.Streamed = x.body.open, true
	}
	if err != nil {
		return err
	}
	out.Body, err = out.GetBody()
	return err
}

// readBody takes memory for a large one only as it arrives, so that announcing one takes none.
func (x *exchange) readBody() ([]byte, error) {
	if x.r.ContentLength > maxPrompt {
		return nil, errTooLarge
	}
	held := bytes.NewBuffer(make([]byte, 0, min(x.r.ContentLength, heldBytes)+bytes.MinRead))
	_, err := held.ReadFrom(pacedBody{x})
	return held.Bytes(), err
}

// A pacedBody is a caller's that is read into memory. It must not stall, nor take more than the node has room for.
type pacedBody struct{ x *exchange }

func (b pacedBody) Read(p []byte) (int, error) {
	x := b.x
	// Setting a deadline fails only once the caller has gone.
	caller := http.NewResponseController(x.w)
	_ = caller.SetReadDeadline(time.Now().Add(x.longestPause()))
	stop := x.watchPause()
	n, err := x.r.Body.Read(p)
	stop()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, errStalled
	case errors.Is(err, io.EOF):
		_ = caller.SetReadDeadline(time.Time{})
	case err != nil:
		return n, errUnreadable
	}
	// A small body always has room, so large ones cannot stop those.
	x.held += int64(n)
	all := x.gateway.heldBytes.Add(int64(n))
	switch {
	case x.held > maxPrompt:
		return n, errTooLarge
	case all > maxPrompts && x.held > heldBytes:
		x.w.Header().Set("Retry-After", "1")
		return n, rejection{http.StatusServiceUnavailable, "Too many large requests are being passed on at once."}
	}
	return n, err
}

func (x *exchange) releaseBody() {
	if x.held > 0 {
		x.gateway.heldBytes.Add(-x.held)
	}
}

// A streamedBody is read as the upstream takes it. Each read of the caller has a
// goroutine of its own, so that one attempt to send it can be closed, and another
// begun, while the caller is silent.
type streamedBody struct {
	from io.Reader

	mu      sync.Mutex
	kept    []byte // all of it until it passes heldBytes, and then the latest part
	read    int64  // where kept ends
	err     error
	arrived chan struct{} // closed when the read in progress ends; nil if there is none
	since   time.Time     // when that began
	waited  time.Duration // in earlier reads
}

type attempt struct {
	body   *streamedBody
	at     int64
	closed chan struct{}
	once   sync.Once
}

func (b *streamedBody) open() (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.read > int64(len(b.kept)) {
		return nil, errNotKept
	}
	return &attempt{body: b, closed: make(chan struct{})}, nil
}

func (a *attempt) Close() error {
	a.once.Do(func() { close(a.closed) })
	return nil
}

func (a *attempt) Read(p []byte) (int, error) {
	for {
		n, arrived, err := a.take(p)
		if arrived == nil {
			return n, err
		}
		select {
		case <-arrived:
		case <-a.closed:
		}
	}
}

// take returns bytes that have arrived, or else what to wait on for more.
func (a *attempt) take(p []byte) (n int, arrived <-chan struct{}, err error) {
	b := a.body
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-a.closed:
		return 0, nil, http.ErrBodyReadAfterClose
	default:
	}
	switch behind := int(b.read - a.at); {
	case behind > len(b.kept):
		return 0, nil, errNotKept
	case behind > 0:
		n = copy(p, b.kept[len(b.kept)-behind:])
		a.at += int64(n)
		return n, nil, nil
	case b.err != nil:
		return 0, nil, b.err
	case b.arrived == nil:
		if b.read > heldBytes {
			b.kept = b.kept[:0]
		}
		b.kept = slices.Grow(b.kept, int(min(512+b.read, heldBytes)))
		b.arrived, b.since = make(chan struct{}), time.Now()
		go b.fill(b.kept[len(b.kept):cap(b.kept)])
	}
	return 0, b.arrived, nil
}

func (b *streamedBody) fill(room []byte) {
	n, err := b.from.Read(room)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.kept, b.read, b.err = b.kept[:len(b.kept)+n], b.read+int64(n), cmp.Or(b.err, err)
	close(b.arrived)
	b.arrived, b.waited = nil, b.waited+time.Since(b.since)
}

// progress is how far a streamedBody has come.
type progress struct {
	read           int64
	unread, broken bool          // some has yet to be read; and that is because reading it failed
	waited         time.Duration // for the caller, in all
	waiting        time.Duration // the part of that which is still going on
}

// progress is zero for the nil body.
func (b *streamedBody) progress() progress {
	if b == nil {
		return progress{}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var waiting time.Duration
	if b.arrived != nil {
		waiting = time.Since(b.since)
	}
	unread := !errors.Is(b.err, io.EOF)
	return progress{read: b.read, unread: unread, broken: unread && b.err != nil, waited: b.waited + waiting, waiting: waiting}
}

// closeIfUnread ends the connection after an answer that begins before the
// streamed body has ended. In full duplex net/http no longer sees to it that
// what is left of a body is not read as the next request.
func (x *exchange) closeIfUnread() {
	if x.body.progress().unread && x.r.ProtoMajor == 1 {
		x.w.Header().Set("Connection", "close")
	}
}

// endUpload stops reading a body that has outlasted its answer. A read in progress
// has to end first, since net/http clears the deadline if it finds one going on. It
// is given time to, as one that is cut off leaves the rest of the body unreadable,
// and its sender with a broken connection.
func (x *exchange) endUpload() {
	if !x.body.progress().unread || x.r.ProtoMajor != 1 {
		return
	}
	x.body.mu.Lock()
	arrived := x.body.arrived
	x.body.err = cmp.Or(x.body.err, http.ErrBodyReadAfterClose)
	x.body.mu.Unlock()
	if caller, wait := http.NewResponseController(x.w), time.Duration(0); arrived != nil {
		if x.whole && caller.Flush() == nil {
			wait = lastReadWait
			if x.w.Header()["Content-Length"] != nil {
				wait = respond.DiscardTimeout
			}
		}
		_ = caller.SetReadDeadline(time.Now().Add(min(wait, x.gateway.stallTimeout))) // fails only once the caller has gone
		<-arrived
	}
	x.abandonBody()
}
