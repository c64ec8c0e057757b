// Package inbound describes an HTTP request to the limiter.
package inbound

import (
	"cmp"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/weir/weir"
)

// SessionCookie names the dashboard's session, which no upstream may see.
const SessionCookie = "weir_session"

// Request describes r to the limiter. It may wait.
func Request(r *http.Request, addr netip.Addr) weir.Request {
	var beforeWait func()
	if r.ContentLength > 0 {
		beforeWait = func() { ReadAhead(r) }
	}
	return weir.Request{
		Wait: true, BeforeWait: beforeWait,
		Address:   addr,
		Method:    r.Method,
		Host:      r.Host,
		Path:      path(r),
		Query:     r.URL.RawQuery,
		Header:    r.Header,
		Preflight: r.ContentLength == 0 && Preflight(r.Method, r.Header),
	}
}

// path returns the path as the caller spelt it, even after a handler in front
// has stripped a prefix from r.URL.
func path(r *http.Request) string {
	if path := PathOf(r.RequestURI); strings.HasPrefix(path, "/") {
		return path
	}
	// No server read the request, or its target is no path. RawPath is set when the usual escaping is not what was sent.
	return cmp.Or(r.URL.RawPath, r.URL.EscapedPath())
}

// hyphens replaces each mark that a header's name can have.
var hyphens = strings.NewReplacer("_", "-", ".", "-", "!", "-", "#", "-", "$", "-", "%", "-", "&", "-", "'", "-", "*", "-", "+", "-", "^", "-", "`", "-", "|", "-", "~", "-")

// Hyphenated returns the header that a server could take a name for. CGI and its heirs read
// X_User and X.User as X-User, and proxies relay those spellings from their callers unchecked.
func Hyphenated(name string) string { return hyphens.Replace(name) }

// SameHeader reports whether a server could take two names for the same.
func SameHeader(a, b string) bool {
	return a == b || len(a) == len(b) && strings.EqualFold(Hyphenated(a), Hyphenated(b))
}

// LastLine returns a header's last line, which is a proxy's own if it adds to what its client sent.
func LastLine(h http.Header, canonicalName string) string {
	if lines := h[canonicalName]; len(lines) > 0 {
		return lines[len(lines)-1]
	}
	return ""
}

// Preflight reports whether a request without a body is a CORS preflight.
func Preflight(method string, h http.Header) bool {
	return method == http.MethodOptions && h.Get("Origin") != "" && h.Get("Access-Control-Request-Method") != ""
}

// PathOf returns the path of a request target, as the client spelt it.
func PathOf(target string) string {
	path, _, _ := strings.Cut(target, "?")
	if !strings.HasPrefix(path, "/") {
		if u, err := url.ParseRequestURI(path); err == nil && (u.Host != "" || u.Path != "") {
			return cmp.Or(u.RawPath, u.EscapedPath())
		}
	}
	return path
}

// QueryOf returns the query of a request target, without its "?".
func QueryOf(target string) string {
	_, query, _ := strings.Cut(target, "?")
	return query
}

// maxReadAhead is the largest body that is read while its request waits.
const maxReadAhead = 64 << 10

// ReadAhead comes before a request waits. Over HTTP/1, net/http notices that a caller has left
// only once their body has been read, so this reads a small one in the background, and has
// r.Body give it again.
func ReadAhead(r *http.Request) {
	_, done := r.Body.(*aheadBody)
	if done || r.ProtoMajor != 1 || r.ContentLength <= 0 || r.ContentLength > maxReadAhead || r.Header["Expect"] != nil {
		return
	}
	b := &aheadBody{ReadCloser: r.Body, read: make(chan struct{})}
	r.Body = b
	go func() {
		defer close(b.read)
		b.bytes, b.err = io.ReadAll(b.ReadCloser)
	}()
}

type aheadBody struct {
	io.ReadCloser
	read  chan struct{} // closed once the rest are set
	bytes []byte
	err   error
}

func (b *aheadBody) Read(p []byte) (int, error) {
	<-b.read
	n := copy(p, b.bytes)
	b.bytes = b.bytes[n:]
	if len(b.bytes) == 0 {
		return n, cmp.Or(b.err, io.EOF)
	}
	return n, nil
}
