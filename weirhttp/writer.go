package weirhttp

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/weir/weir/internal/wire/hangup"
)

// A writer sets a decision's headers at the last moment, so that they replace
// the handler's and are merged with its CORS headers.
type writer struct {
	http.ResponseWriter
	context  *decisionContext // the handler's
	caller   context.Context
	answered bool
	status   int
}

// answering is called before any part of the answer is written.
func (w *writer) answering(status int) {
	if w.answered {
		return
	}
	w.answered, w.status = true, status
	w.context.decision.SetHeaders(w.Header())
	if w.context.pending != nil && errors.Is(w.context.Err(), context.Canceled) {
		w.status = hangup.StatusOnceTold(status)
	}
}

// hidesFailure reports whether the caller has hung up, and the handler is not to know yet.
func (w *writer) hidesFailure(err error) bool {
	return err != nil && w.caller.Err() != nil && w.context.Err() == nil
}

func (w *writer) WriteHeader(status int) {
	// An informational answer is followed by the real one.
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.answering(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) Write(b []byte) (int, error) {
	w.answering(http.StatusOK)
	n, err := w.ResponseWriter.Write(b)
	if w.hidesFailure(err) {
		return len(b), nil
	}
	return n, err
}

func (w *writer) WriteString(s string) (int, error) {
	w.answering(http.StatusOK)
	n, err := io.WriteString(w.ResponseWriter, s)
	if w.hidesFailure(err) {
		return len(s), nil
	}
	return n, err
}

// ReadFrom keeps sendfile within a handler's reach.
func (w *writer) ReadFrom(r io.Reader) (int64, error) {
	w.answering(http.StatusOK)
	if w.context.pending.AwaitsEnd() {
		return io.Copy(struct{ io.Writer }{w}, r)
	}
	return io.Copy(w.ResponseWriter, r)
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	w.answering(http.StatusOK)
	if err := http.NewResponseController(w.ResponseWriter).Flush(); !w.hidesFailure(err) {
		return err
	}
	return nil
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.answering(http.StatusSwitchingProtocols)
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

// Unwrap serves the rest of [http.ResponseController].
func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
