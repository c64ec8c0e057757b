package gateway

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
)

// A requestBody remembers how the caller's body ended. The transport reads it
// on a goroutine of its own.
type requestBody struct {
	io.ReadCloser
	finished, broken atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.finished.Store(true)
	} else if err != nil {
		b.broken.Store(true)
	}
	return n, err
}

// streamBody lets the answer begin while the body of out is still arriving,
// which HTTP/2 always allows.
func (x *exchange) streamBody(out *http.Request) {
	if x.r.ProtoMajor == 1 && out.Body != nil {
		_ = http.NewResponseController(x.w).EnableFullDuplex() // net/http's server always can
		x.body = &requestBody{ReadCloser: out.Body}
		out.Body = x.body
	}
}

// closeIfUnread ends the connection after an answer that begins before the
// streamed body has ended. In full duplex net/http no longer sees to it that
// what is left of a body is not read as the next request.
func (x *exchange) closeIfUnread() {
	if x.body != nil && !x.body.finished.Load() {
		x.w.Header().Set("Connection", "close")
	}
}
