package identity

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/wire/clientaddr"
	"github.com/weir/weir/internal/wire/inbound"
)

// A headerSource believes the headers that certain peers set.
type headerSource struct {
	parts config.Names // in canonical form
	names []string     // of all those headers
	from  []netip.Prefix
}

func newHeaderSource(c config.Header) *headerSource {
	s := &headerSource{from: c.From}
	canonical := func(name string) string {
		name = http.CanonicalHeaderKey(name)
		if name != "" {
			s.names = append(s.names, name)
		}
		return name
	}
	s.parts = config.Names{Application: canonical(c.Application), Person: canonical(c.Person), Tier: canonical(c.Tier)}
	s.parts.Values = c.Values.Map(func(_, header string) string { return canonical(header) })
	return s
}

func (s *headerSource) trusts(peer netip.Addr) bool {
	return clientaddr.Contains(s.from, peer.Unmap().WithZone(""))
}

// read takes the last line of each header: a gateway that adds a line, instead
// of replacing the caller's, puts its own there.
func (s *headerSource) read(h http.Header) (weir.Identity, bool) {
	return newIdentity(&s.parts, func(name string) string {
		if lines := h[name]; len(lines) > 0 {
			return strings.TrimSpace(lines[len(lines)-1])
		}
		return ""
	})
}

// maySet reports whether some source believes the header, so spelt, from peer.
func (r *Resolver) maySet(peer netip.Addr, name string) bool {
	return slices.ContainsFunc(r.headers, func(s *headerSource) bool {
		return slices.Contains(s.names, name) && s.trusts(peer)
	})
}

func (r *Resolver) reportUntrusted(s *headerSource, peer netip.Addr, h http.Header, field string, report func(netip.Addr, string, string)) {
	for _, name := range s.names {
		if len(h[name]) > 0 && !r.maySet(peer, name) {
			report(peer, name, field)
		}
	}
}

// StripForged removes from h the identity headers that peer may not set, so
// that the upstream cannot believe what weir did not.
//
// It also removes spellings such as X_User for X-User, which CGI-style servers
// read as the same header. These go whoever the peer is, because a gateway that
// overwrites X-User still relays its caller's X_User. For the same reason only
// the last line of a believed header stays.
func (r *Resolver) StripForged(peer netip.Addr, h http.Header) {
	if len(r.headers) == 0 {
		return
	}
	for name, lines := range h {
		switch {
		case !r.spellsIdentityHeader(name):
		case !r.maySet(peer, name):
			delete(h, name)
		case len(lines) > 1:
			h[name] = lines[len(lines)-1:]
		}
	}
}

func (r *Resolver) spellsIdentityHeader(name string) bool {
	return slices.ContainsFunc(r.headers, func(s *headerSource) bool {
		return slices.ContainsFunc(s.names, func(own string) bool { return inbound.SameHeader(own, name) })
	})
}
