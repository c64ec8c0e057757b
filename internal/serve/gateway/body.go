package gateway

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A requestBody remembers how the caller's body went. The transport reads it
// on a goroutine of its own.
type requestBody struct {
	io.ReadCloser
	finished, broken atomic.Bool
	reading          sync.Mutex // held through each read

	mu     sync.Mutex
	waited time.Duration // in earlier reads
	since  time.Time     // when the read in progress began
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	b.mu.Lock()
	b.since = time.Now()
	b.mu.Unlock()
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	b.waited, b.since = b.waited+time.Since(b.since), time.Time{}
	b.mu.Unlock()

	if errors.Is(err, io.EOF) {
		b.finished.Store(true)
	} else if err != nil {
		b.broken.Store(true)
	}
	return n, err
}

// waits returns how long the caller has been waited for in all, and how much of
// that is the wait that is still going on. b may be nil.
func (b *requestBody) waits() (total, current time.Duration) {
	if b == nil {
		return 0, 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.since.IsZero() {
		current = time.Since(b.since)
	}
	return b.waited + current, current
}

// streamBody lets the answer begin while the body of out is still arriving.
func (x *exchange) streamBody(out *http.Request) {
	if x.body != nil && out.Body != nil {
		_ = http.NewResponseController(x.w).EnableFullDuplex() // net/http's server always can
		x.body.ReadCloser, out.Body = out.Body, x.body
	}
}

// closeIfUnread ends the connection after an answer that begins before the
// streamed body has ended. In full duplex net/http no longer sees to it that
// what is left of a body is not read as the next request.
func (x *exchange) closeIfUnread() {
	if x.r.ProtoMajor == 1 && x.body != nil && !x.body.finished.Load() {
		x.w.Header().Set("Connection", "close")
	}
}

// endUpload abandons a body that has outlasted its answer. The transport's read
// has to end first, since net/http clears the deadline if it finds one going on.
func (x *exchange) endUpload() {
	if x.r.ProtoMajor != 1 || x.body == nil || x.body.finished.Load() {
		return
	}
	_ = http.NewResponseController(x.w).SetReadDeadline(time.Now()) // fails only once the caller has gone
	x.body.reading.Lock()
	defer x.body.reading.Unlock()
	x.abandonBody()
}
