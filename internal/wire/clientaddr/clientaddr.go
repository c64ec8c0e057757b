// Package clientaddr finds the address that a request is counted under.
package clientaddr

import (
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir"
)

// Peer returns the address in an [http.Request]'s RemoteAddr. It is the zero
// Addr if there is none, as on a Unix socket.
func Peer(remoteAddr string) netip.Addr {
	if colon := strings.IndexByte(remoteAddr, ':'); colon >= len("0.0.0.0") {
		if a, err := netip.ParseAddr(remoteAddr[:colon]); err == nil {
			return a // IPv4, which is most peers, in half the time
		}
	}
	a, _ := Parse(remoteAddr)
	return a
}

// Parse reads an address as proxies write it: with or without a port,
// brackets or quotes. An IPv4 address mapped into IPv6 comes back as IPv4.
func Parse(s string) (netip.Addr, bool) {
	s = strings.Trim(s, " \t\"")
	if inner, ok := strings.CutPrefix(s, "["); ok {
		s, _, _ = strings.Cut(inner, "]")
	} else if host, port, ok := strings.Cut(s, ":"); ok && !strings.Contains(port, ":") {
		s = host
	}
	a, err := netip.ParseAddr(s)
	if err != nil {
		a, err = netip.ParseAddr(withoutPort(s)) // IPv6 and a port, without brackets
	}
	return a.Unmap().WithZone(""), err == nil
}

// withoutPort returns s less any last colon and port number.
func withoutPort(s string) string {
	colon := strings.LastIndexByte(s, ':')
	if _, err := strconv.ParseUint(s[colon+1:], 10, 16); colon < 0 || err != nil {
		return s
	}
	return s[:colon]
}

// viewerAddress always ends in a port, and has no brackets. So its
// 2001:db8::1:443 is not the address that it would be in another header.
const viewerAddress = "Cloudfront-Viewer-Address"

// parseIn reads one entry of the named header.
func parseIn(header, entry string) (netip.Addr, bool) {
	if header == viewerAddress {
		if a, ok := Parse(withoutPort(entry)); ok {
			return a, true
		}
	}
	return Parse(forwardedFor(entry))
}

// Contains reports whether a is in any of the networks.
func Contains(networks []netip.Prefix, a netip.Addr) bool {
	return slices.ContainsFunc(networks, func(n netip.Prefix) bool { return n.Contains(a) })
}

// Of returns the first address, reading leftwards from the peer
// through the policy's client address header, that is not a trusted proxy.
// Whatever lies further left is the caller's own claim. ignored says that the
// header came from a peer that is not trusted.
func Of(p *weir.Policy, peer netip.Addr, h http.Header) (addr netip.Addr, ignored bool) {
	name := HeaderOf(p)
	lines := h[name]
	if len(lines) == 0 {
		return peer, false
	}
	if !Contains(p.TrustedProxies, peer) {
		return peer, true
	}
	addr, _ = walk(p.TrustedProxies, peer, name, lines)
	return addr, false
}

// HeaderOf returns the policy's client address header, in canonical form.
func HeaderOf(p *weir.Policy) string {
	const usual = "X-Forwarded-For"
	if p.ClientAddressHeader == "" || p.ClientAddressHeader == usual {
		return usual
	}
	return http.CanonicalHeaderKey(p.ClientAddressHeader)
}

// LastUntrusted reads lines of addresses that peer vouches for, right to left,
// and returns the first that is not trusted. An entry that is no address ends
// the search at the proxy that wrote it.
func LastUntrusted(trusted []netip.Prefix, peer netip.Addr, lines []string) netip.Addr {
	addr, _ := walk(trusted, peer, "", lines)
	return addr
}

// walk is LastUntrusted for the named header. It also says whether every entry
// that it reached was an address.
func walk(trusted []netip.Prefix, peer netip.Addr, header string, lines []string) (addr netip.Addr, readable bool) {
	for i := len(lines) - 1; i >= 0; i-- {
		for rest := lines[i]; rest != ""; {
			comma := strings.LastIndexByte(rest, ',')
			entry := strings.TrimSpace(rest[comma+1:])
			rest = rest[:max(comma, 0)]
			if entry == "" {
				continue
			}
			a, ok := parseIn(header, entry)
			if !ok {
				return peer, false
			}
			peer = a
			if !Contains(trusted, a) {
				return a, true
			}
		}
	}
	return peer, true
}

// forwardedFor returns the "for" parameter of an RFC 7239 element, and any
// other entry as it is.
func forwardedFor(entry string) string {
	if strings.IndexByte(entry, '=') < 0 {
		return entry
	}
	var address string
	for pair := range strings.SplitSeq(entry, ";") {
		if name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); strings.EqualFold(name, "for") {
			address = value
		}
	}
	return address
}
