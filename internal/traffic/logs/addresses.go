package logs

import (
	"cmp"
	"net/netip"
	"strings"
)

// setPeer takes an address with or without a port, a name, or a list of hops,
// of which the last is the peer. With no peer, the last of forwarded stands in.
// A name is the person of a request that has no identity.
func setPeer(r *Request, peer, forwarded string) {
	if peer == "" {
		peer, forwarded = forwarded, ""
	}
	if strings.IndexByte(peer, ',') >= 0 { // which is quicker to find than the last
		i := strings.LastIndexByte(peer, ',')
		peer, forwarded = strings.TrimSpace(peer[i+1:]), cmp.Or(forwarded, peer[:i])
	}
	r.Address = peerAddress(peer)
	if !r.Address.IsValid() && r.Person == "" && r.Application == "" {
		// A bare name that forwards for others is a proxy on the same network.
		if name := peerName(peer); forwarded == "" || strings.ContainsAny(name, ".:") {
			r.Person = name
		}
	}
	if forwarded != peer && (forwarded == "" || !r.Address.IsValid() || peerAddress(forwarded) != r.Address) {
		r.ForwardedFor = forwarded
	}
}

func peerAddress(v string) netip.Addr {
	if v == "" || v == "-" {
		return netip.Addr{}
	}
	if v[len(v)-1] == ']' {
		v = strings.Trim(v, "[]")
	}
	addr, err := netip.ParseAddr(v)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(v) // zero if it is neither
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone("")
}

// lastHop returns the last address of a list, which is not valid if the list is
// something else.
func lastHop(list string) netip.Addr {
	return peerAddress(strings.TrimSpace(list[strings.LastIndexByte(list, ',')+1:]))
}

// isHops reports whether v is a list of addresses, or one with no port. A virtual host has a port.
func isHops(v string) bool {
	return lastHop(v).IsValid() && (strings.Contains(v, ",") || strings.Count(v, ":") != 1 && !strings.Contains(v, "]:"))
}

// withoutPort takes the port off an address that always has one. An IPv6 address
// may have no brackets there.
func withoutPort(v string) string {
	if i := strings.LastIndexByte(v, ':'); i >= 0 {
		return strings.Trim(v[:i], "[]")
	}
	return v
}

// peerName returns a host's name or a masked address, such as 192.0.2.x, without
// its port. Either still tells callers apart. It returns "" for anything else,
// such as an address with something stuck in front of it.
func peerName(v string) string {
	if i := strings.LastIndexByte(v, ':'); i > 0 && digitsValue(v[i+1:]) >= 0 && (v[0] == '[' || strings.Count(v, ":") == 1) {
		v = v[:i]
	}
	const digits, letters = "0123456789", "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	v = strings.Trim(v, "[]")
	switch {
	case strings.Count(v, ":") > 1 && strings.Trim(v, digits+"abcdefABCDEFxX*:.") == "":
		return v
	case strings.Trim(v, digits+letters+"._-*") != "", !strings.ContainsAny(v, letters+"*") && strings.Count(v, ".") < 2:
		return ""
	case isNull(v), strings.EqualFold(v, "unknown"), v == "unix", strings.Contains(v, "-") && peerAddress(v[strings.LastIndexByte(v, '-')+1:]).IsValid():
		return ""
	}
	return v
}
