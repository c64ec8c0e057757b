package check

import (
	"cmp"
	"net/http"
	"net/netip"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/wire/clientaddr"
	"github.com/weir/weir/internal/wire/inbound"
	"github.com/weir/weir/internal/wire/respond"
)

const forwardedFor = "X-Forwarded-For"

// check answers 200, or with exactly what the proxy's client should get.
func (c call) check(w http.ResponseWriter, r *http.Request) {
	if req, ok := c.forwarded(w, r); ok {
		c.answer(w, r, req)
	}
}

// forwarded returns the request that a proxy asks about. If the proxy does
// not say, it answers 500: a guess would charge the wrong budget.
func (c call) forwarded(w http.ResponseWriter, r *http.Request) (req weir.Request, ok bool) {
	method, uri := inbound.LastLine(r.Header, "X-Forwarded-Method"), inbound.LastLine(r.Header, "X-Forwarded-Uri")
	if method == "" || uri == "" {
		c.warn("a proxy does not describe the request", "have it set X-Forwarded-Method and X-Forwarded-Uri")
		fail(w, r, http.StatusInternalServerError, "The proxy must send the rate limiter X-Forwarded-Method and X-Forwarded-Uri.")
		return req, false
	}
	return weir.Request{
		Address:   c.clientAddress(r.Header),
		Method:    method,
		Host:      cmp.Or(inbound.LastLine(r.Header, "X-Forwarded-Host"), r.Host),
		Path:      inbound.PathOf(uri),
		Query:     inbound.QueryOf(uri),
		Header:    r.Header,
		Preflight: inbound.Preflight(method, r.Header),
	}, true
}

func (c call) answer(w http.ResponseWriter, r *http.Request, req weir.Request) {
	d := c.node.Decide(r.Context(), c.snapshot, req, c.peer, r.Header)
	switch cors := c.snapshot.File.Policy.CORS; {
	case !d.Allowed:
		respond.Refuse(w, r, cors, &d)
	case strings.Contains(req.Path, "#"):
		// Servers differ on where such a path ends, and so on its route.
		respond.Problem(w, r, cors, &d, http.StatusBadRequest, "A path cannot hold a #. Send it as %23.")
	default:
		d.SetHeaders(w.Header())
		w.WriteHeader(http.StatusOK)
	}
}

// clientAddress believes the proxy about its own peer, and from there follows
// trusted_proxies as the gateway would in the proxy's place.
func (c call) clientAddress(h http.Header) netip.Addr {
	lines := h[forwardedFor]
	if len(lines) == 0 {
		c.warn("a proxy does not send the client's address, so its own is counted", "have it set X-Forwarded-For")
		return c.peer
	}
	if c.snapshot.AddressHeader == forwardedFor {
		addr := clientaddr.LastUntrusted(c.snapshot.File.Policy.TrustedProxies, c.peer, lines)
		c.node.ExamineAddress(c.snapshot, clientaddr.LastUntrusted(nil, c.peer, lines), addr, h)
		return addr
	}
	return c.node.ClientAddress(c.snapshot, clientaddr.LastUntrusted(nil, c.peer, lines), h)
}
