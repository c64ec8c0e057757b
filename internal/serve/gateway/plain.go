package gateway

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
)

// Most exchanges have no request body, an answer of a known length, and no
// hop-by-hop header but a plain Connection. ReverseProxy would only copy those,
// several times over. This file carries them, and leaves it all the rest.

// plain reports whether the only hop-by-hop headers in h are Keep-Alive, and a
// Connection that names no other.
func plain(h http.Header) bool {
	for name, values := range h {
		switch name {
		case "Connection":
			if len(values) != 1 || !strings.EqualFold(values[0], "keep-alive") && !strings.EqualFold(values[0], "close") {
				return false
			}
		case "Close", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
			return false
		}
	}
	return true
}

func dropConnection(h http.Header) {
	delete(h, "Connection")
	delete(h, "Keep-Alive")
}

// plainRequest reports whether x's request suits sendPlain. An upstream with TLS
// or HTTP/2 gains little, and reports early answers on another goroutine.
func (u *upstream) plainRequest(x *exchange) bool {
	return u.shortcut && x.body == nil && x.target.Scheme == "http" && !x.target.H2C && plain(x.r.Header)
}

// sendPlain makes the request that ReverseProxy would make of r.
func (u *upstream) sendPlain(x *exchange, r *http.Request) (*http.Response, error) {
	out := r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{Got1xxResponse: x.inform}))
	out.Body, out.Close, out.Header = nil, false, maps.Clone(r.Header)
	dropConnection(out.Header)
	if out.Header["User-Agent"] == nil {
		out.Header["User-Agent"] = []string{""} // or net/http would add its own
	}
	x.rewrite(out)
	x.sent = true
	return u.transport.RoundTrip(out)
}

// inform passes on an informational answer, such as 103 Early Hints.
func (x *exchange) inform(status int, header textproto.MIMEHeader) error {
	h := x.w.Header()
	maps.Copy(h, header)
	x.w.WriteHeader(status)
	clear(h)
	return nil
}

// plainAnswer reports whether res suits relay: it is no stream, and has no trailers.
func plainAnswer(res *http.Response) bool {
	return res.StatusCode >= http.StatusOK && res.ContentLength >= 0 && res.Trailer == nil && plain(res.Header) &&
		!strings.Contains(strings.ToLower(res.Header.Get("Content-Type")), "event-stream")
}

// relay gives the caller a plain answer.
func (u *upstream) relay(x *exchange, res *http.Response) {
	defer res.Body.Close()
	dropConnection(res.Header)
	x.answered(res)
	x.w.Header()["Content-Type"] = res.Header["Content-Type"]
	x.w.WriteHeader(res.StatusCode)
	buffer := u.buffers.Get()
	defer u.buffers.Put(buffer)
	// Without ReadFrom, a small answer leaves in one write with its headers.
	if _, err := io.CopyBuffer(struct{ io.Writer }{x.w}, res.Body, buffer); err != nil {
		panic(http.ErrAbortHandler) // the caller must not take it for whole
	}
}

// A fetched answer is a transport that has already made its one exchange.
type fetched struct{ res *http.Response }

func (f fetched) RoundTrip(*http.Request) (*http.Response, error) { return f.res, nil }
