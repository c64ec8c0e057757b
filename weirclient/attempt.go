package weirclient

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

const (
	// A discarded body is read this far and for this long, so that its
	// connection can be used again. Past that, a new one is cheaper.
	drainBytes = 64 << 10
	drainTime  = time.Second
)

// An attempt is one sending of a request. It has a response or an error.
type attempt struct {
	response *http.Response
	err      error
	cancel   context.CancelFunc
	reading
}

func (t *Transport) attempt(r *http.Request, n int) (a attempt) {
	ctx, cancel := context.WithCancel(r.Context())
	a.cancel = cancel
	r = r.WithContext(ctx)
	if n > 0 && r.GetBody != nil {
		r.Body, a.err = r.GetBody()
		if a.err != nil {
			cancel()
			return a
		}
	}

	timer := time.AfterFunc(t.opts.AttemptTimeout, cancel)
	a.response, a.err = t.opts.Base.RoundTrip(r) //nolint:bodyclose // buffer or the caller closes it
	if !timer.Stop() {
		if a.err == nil {
			_ = a.response.Body.Close()
		}
		a.response, a.err = nil, fmt.Errorf("no answer in %v: %w", t.opts.AttemptTimeout, os.ErrDeadlineExceeded)
	}
	if a.err != nil {
		cancel()
		return a
	}

	a.reading = read(a.response.StatusCode, a.response.Header, time.Now())
	b := body{cmp.Or(a.response.Body, io.ReadCloser(http.NoBody)), cancel}
	if conn, upgraded := b.ReadCloser.(io.Writer); upgraded {
		a.response.Body = struct {
			body
			io.Writer
		}{b, conn}
	} else {
		a.response.Body = b
	}
	return a
}

// A body ends its attempt's context when it is closed.
type body struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b body) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

// buffer frees the response's connection, and returns it with the start of its
// body in memory.
func (a *attempt) buffer() *http.Response {
	if a.response == nil {
		return nil
	}
	defer time.AfterFunc(drainTime, a.cancel).Stop()
	start, _ := io.ReadAll(io.LimitReader(a.response.Body, drainBytes)) // as much as came
	_ = a.response.Body.Close()
	a.response.Body = io.NopCloser(bytes.NewReader(start))
	return a.response
}

// worthRetrying is for an attempt that was not refused by a limit.
func (a *attempt) worthRetrying(repeatable bool) bool {
	if a.err == nil {
		status := a.response.StatusCode
		return repeatable && (status >= http.StatusInternalServerError || status >= http.StatusBadRequest && a.shouldRetry == "true")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](a.err); ok {
		return false
	}
	op, ok := errors.AsType[*net.OpError](a.err)
	return repeatable || ok && (op.Op == "dial" || op.Op == "proxyconnect")
}

func rewindable(r *http.Request) bool {
	return r.Body == nil || r.Body == http.NoBody || r.GetBody != nil
}

// repeatable reports whether applying r twice does no more than once.
func repeatable(r *http.Request) bool {
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodPut, http.MethodDelete, http.MethodTrace, "QUERY":
		return true
	}
	return r.Header.Get("Idempotency-Key") != ""
}
