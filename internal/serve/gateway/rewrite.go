package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir/internal/serve/gateway/meter"
	"github.com/weir/weir/internal/wire/clientaddr"
	"github.com/weir/weir/internal/wire/inbound"
)

// outgoing returns the request that the upstream gets, but for its body.
func (x *exchange) outgoing() *http.Request {
	ctx := x.r.Context()
	if x.lifeline != nil {
		ctx = x.lifeline.ctx
	}
	out := x.r.WithContext(ctx)
	if x.ownHost {
		out.Host = x.target.Host
	}
	out.URL, out.Close, out.Trailer, out.Header = x.upstreamURL(out.Host), false, nil, make(http.Header, len(x.r.Header)+4)
	copyEndToEnd(out.Header, x.r.Header)
	if out.Header["User-Agent"] == nil {
		out.Header["User-Agent"] = nil // present, so that net/http adds none
	}
	if httpguts.HeaderValuesContainsToken(x.r.Header["Te"], "trailers") { // which gRPC needs
		out.Header["Te"] = []string{"trailers"}
	}
	if offer := x.offeredUpgrade(); offer != "" {
		out.Header["Connection"], out.Header["Upgrade"] = []string{"Upgrade"}, []string{offer}
	}

	// Naming a header in Connection removes it. That must not hide from the
	// upstream what the request was counted by.
	for _, name := range x.snapshot.Identity.Headers {
		if values, ok := x.r.Header[name]; ok {
			out.Header[name] = values
		}
	}
	x.snapshot.StripForged(x.peer, out.Header)
	x.setForwarded(out.Header)
	x.forwardIdentity(out)
	dropSession(out.Header)
	x.lendCredentials(out.Header)
	if x.snapshot.ReadsTokens(x.decision.Category) {
		dropHeaders(out.Header, methodOverrides...)
	}
	if len(x.sources) > 0 {
		meter.Restrict(out.Header)
	}
	return out
}

// forwardIdentity tells the upstream whom weir verified, and removes what the caller says of that.
func (x *exchange) forwardIdentity(out *http.Request) {
	names, who := x.snapshot.File.ForwardIdentity, &x.decision.Principal
	for _, header := range [...]struct{ name, text string }{{names.Application, who.Application}, {names.Person, who.Person}} {
		if header.name == "" {
			continue
		}
		dropHeaders(out.Header, header.name)
		if header.text != "" {
			out.Header[header.name] = []string{headerText(header.text)}
		}
	}
}

// headerText percent-encodes what a header's value cannot carry as it is, and
// the percent sign, so that two names never arrive as one.
func headerText(text string) string {
	var b strings.Builder
	for i, c := range []byte(text) {
		if c < ' ' || c == 0x7f || c == '%' || c == ' ' && (i == 0 || i == len(text)-1) {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

// upstreamURL returns a URL that net/http writes with the very bytes of the
// caller's path and query. Left to itself, it escapes some paths afresh.
func (x *exchange) upstreamURL(host string) *url.URL {
	in := x.r.URL
	u := &url.URL{
		Scheme: x.target.Scheme, Host: x.target.Host,
		Path: in.Path, RawPath: in.RawPath, RawQuery: in.RawQuery, ForceQuery: in.ForceQuery,
	}
	if u.EscapedPath() != x.path {
		u.Opaque = x.path
		if strings.HasPrefix(x.path, "//") {
			// An opaque path that starts so is taken for a host, so give it one.
			u.Opaque = "//" + cmp.Or(host, x.target.Host) + x.path
		}
	}
	return u
}

// setForwarded tells the upstream where the request came from. What the peer
// says about that is passed on only if it is a trusted proxy.
func (x *exchange) setForwarded(h http.Header) {
	trusted := clientaddr.Contains(x.snapshot.File.Policy.TrustedProxies, x.peer)
	for name, values := range x.r.Header {
		switch spelt := inbound.Hyphenated(name); {
		case trusted && x.describesOrigin(name):
			h[name] = values
		case x.describesOrigin(name), spelt != name && x.describesOrigin(http.CanonicalHeaderKey(spelt)):
			delete(h, name)
		}
	}

	chain := x.peer.String()
	if prior := h["X-Forwarded-For"]; len(prior) > 0 {
		chain = strings.Join(prior, ", ") + ", " + chain
	}
	h["X-Forwarded-For"] = []string{chain}
	if h["X-Forwarded-Host"] == nil && x.r.Host != "" {
		h["X-Forwarded-Host"] = []string{x.r.Host}
	}
	if h["X-Forwarded-Proto"] == nil {
		proto := "http"
		if x.gateway.TLS {
			proto = "https"
		}
		h["X-Forwarded-Proto"] = []string{proto}
	}
}

// describesOrigin reports whether a header is one in which proxies say where a
// request came from.
func (x *exchange) describesOrigin(name string) bool {
	switch name {
	case "Forwarded", "X-Real-Ip", x.snapshot.AddressHeader:
		return true
	}
	// One that names a caller, such as X-Forwarded-User, has its own list of peers.
	return strings.HasPrefix(name, "X-Forwarded-") && !slices.Contains(x.snapshot.Identity.Headers, name)
}

// dropSession keeps the dashboard's cookie from the upstream. A browser sends it
// to every port of the host, and so to an API beside the admin listener.
func dropSession(h http.Header) {
	if !slices.ContainsFunc(h["Cookie"], func(line string) bool { return strings.Contains(line, inbound.SessionCookie) }) {
		return
	}
	cookies := slices.DeleteFunc(strings.Split(strings.Join(h["Cookie"], "; "), ";"), func(cookie string) bool {
		return strings.HasPrefix(strings.TrimSpace(cookie), inbound.SessionCookie+"=")
	})
	h.Del("Cookie")
	if len(cookies) > 0 {
		h.Set("Cookie", strings.TrimSpace(strings.Join(cookies, ";")))
	}
}

// carriesHTTP reports whether an Upgrade header offers a protocol, such as h2c,
// in which the caller could send further requests that weir would never see.
func carriesHTTP(upgrade string) bool {
	for offer := range strings.SplitSeq(upgrade, ",") {
		name, _, _ := strings.Cut(strings.TrimSpace(offer), "/")
		switch strings.ToLower(name) {
		case "h2c", "h2", "http", "tls":
			return true
		}
	}
	return false
}

// offeredUpgrade returns the protocol that the upstream is to be offered, if any. HTTP/2
// has no upgrades, and a server is free to ignore an offer.
func (x *exchange) offeredUpgrade() string {
	if offer := upgradeOf(x.r.Header); offer != "" && !x.target.H2C && !carriesHTTP(offer) {
		return offer
	}
	return ""
}
