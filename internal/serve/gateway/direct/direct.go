// Package direct carries plain HTTP/1.1 exchanges on the caller's goroutine.
//
// [http.Transport] hands each exchange to a writing and a reading goroutine and
// back, which is a third of a proxy's work. A request with no body needs
// neither. Messages are still written and parsed by net/http.
package direct

import (
	"errors"
	"net/http"
)

// A Transport is an [http.RoundTripper] that behaves as the one it wraps, and
// gives it every request with a body, an upgrade or TLS.
type Transport struct {
	general *http.Transport
	pool    pool
}

// New returns a Transport with general's DialContext, MaxIdleConnsPerHost,
// IdleConnTimeout and MaxResponseHeaderBytes, all of which must be set.
// general must use no proxy and no compression.
func New(general *http.Transport) *Transport {
	return &Transport{general, pool{most: general.MaxIdleConnsPerHost, timeout: general.IdleConnTimeout, idle: map[string][]*conn{}}}
}

// CloseIdleConnections closes the connections that are not in use.
func (t *Transport) CloseIdleConnections() {
	t.general.CloseIdleConnections()
	t.pool.closeAll()
}

// RoundTrip sends r and returns once the answer's headers have come.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !Supported || r.URL.Scheme != "http" || r.Body != nil || r.Close || r.Header["Upgrade"] != nil {
		return t.general.RoundTrip(r)
	}
	for {
		if err := r.Context().Err(); err != nil {
			return nil, err
		}
		c := t.pool.take(r.URL.Host)
		reused := c != nil
		if !reused {
			var err error
			if c, err = t.dial(r); err != nil {
				return nil, err
			}
		}
		res, err := c.exchange(r, reused)
		// A server may close an idle connection just as a request sets out.
		if again := errors.Is(err, errStale) || errors.Is(err, errNoAnswer) && reused && repeatable(r); !again {
			return res, err
		}
	}
}

// repeatable is net/http's rule for what may reach a server twice.
func repeatable(r *http.Request) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return r.Header["Idempotency-Key"] != nil || r.Header["X-Idempotency-Key"] != nil
}
