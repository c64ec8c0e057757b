package identity

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/wire/clientaddr"
	"github.com/weir/weir/internal/wire/inbound"
)

// headerSetters are the peers from whom one source believes a header.
type headerSetters struct {
	name string // in canonical form
	from []netip.Prefix
}

// addHeaders adds a source that believes the headers that certain peers set. field is the policy's that lists them.
func (r *Resolver) addHeaders(c *config.Header, field string, untrusted func(peer netip.Addr, header, field string)) {
	var names []string
	canonical := func(name string) string {
		name = http.CanonicalHeaderKey(name)
		if name != "" {
			names = append(names, name)
			r.setters = append(r.setters, headerSetters{name, c.From})
		}
		return name
	}
	parts := config.Names{Application: canonical(c.Application), Person: canonical(c.Person), Tier: canonical(c.Tier)}
	parts.Values = c.Values.Map(func(_, header string) string { return canonical(header) })
	r.Headers = append(r.Headers, names...)
	r.steps = append(r.steps, step{Header, func(_ context.Context, peer netip.Addr, h http.Header) weir.Identity {
		if isAmong(c.From, peer) {
			return newIdentity(&parts, func(name string) string { return strings.TrimSpace(inbound.LastLine(h, name)) })
		}
		for _, name := range names {
			if len(h[name]) > 0 && !r.maySet(peer, name) {
				untrusted(peer, name, field)
			}
		}
		return weir.Identity{}
	}})
}

func isAmong(networks []netip.Prefix, peer netip.Addr) bool {
	return clientaddr.Contains(networks, peer.Unmap().WithZone(""))
}

// maySet reports whether some source believes the header, so spelt, from peer.
func (r *Resolver) maySet(peer netip.Addr, name string) bool {
	return slices.ContainsFunc(r.setters, func(s headerSetters) bool { return s.name == name && isAmong(s.from, peer) })
}

// StripForged removes from h the identity headers that peer may not set, so
// that the upstream cannot believe what weir did not.
//
// It also removes spellings such as X_User for X-User, which CGI-style servers
// read as the same header. These go whoever the peer is, because a gateway that
// overwrites X-User still relays its caller's X_User. For the same reason only
// the last line of a believed header stays.
func (r *Resolver) StripForged(peer netip.Addr, h http.Header) {
	if len(r.setters) == 0 {
		return
	}
	for name, lines := range h {
		switch {
		case !slices.ContainsFunc(r.setters, func(s headerSetters) bool { return inbound.SameHeader(s.name, name) }):
		case !r.maySet(peer, name):
			delete(h, name)
		case len(lines) > 1:
			h[name] = lines[len(lines)-1:]
		}
	}
}
