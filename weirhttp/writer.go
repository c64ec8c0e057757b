package weirhttp

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/weir/weir"
)

// A writer sets a decision's headers at the last moment, so that they replace
// the handler's and are merged with its CORS headers.
type writer struct {
	http.ResponseWriter
	decision *weir.Decision // nil once the headers are set
}

func (w *writer) setHeaders() {
	if w.decision != nil {
		w.decision.SetHeaders(w.Header())
		w.decision = nil
	}
}

func (w *writer) WriteHeader(status int) {
	// An informational answer is followed by the real one.
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.setHeaders()
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) Write(b []byte) (int, error) {
	w.setHeaders()
	return w.ResponseWriter.Write(b)
}

func (w *writer) WriteString(s string) (int, error) {
	w.setHeaders()
	return io.WriteString(w.ResponseWriter, s)
}

// ReadFrom keeps sendfile within a handler's reach.
func (w *writer) ReadFrom(r io.Reader) (int64, error) {
	w.setHeaders()
	return io.Copy(w.ResponseWriter, r)
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	w.setHeaders()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.setHeaders()
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

// Unwrap serves the rest of [http.ResponseController].
func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
