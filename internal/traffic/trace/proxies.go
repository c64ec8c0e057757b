package trace

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/wire/clientaddr"
)

// fewProxies is how many are listed one by one.
const fewProxies = 8

// privateRanges are where a team's own proxies are, and its callers seldom.
var privateRanges = func() (ranges []netip.Prefix) {
	for r := range strings.FieldsSeq("10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 169.254.0.0/16 127.0.0.0/8 fc00::/7 fe80::/10 ::1/128") {
		ranges = append(ranges, netip.MustParsePrefix(r))
	}
	return ranges
}()

// untrusted gathers the addresses that requests were counted by although they
// had forwarded them for someone else.
type untrusted struct {
	private, public proxies
	ranges          map[netip.Prefix]bool // those of privateRanges that have a proxy
}

type proxies struct {
	requests  int
	addresses []netip.Addr // up to one more than fewProxies
}

// clientAddress returns the address that a request would be counted by live.
func (b *builder) clientAddress(r *logs.Request) netip.Addr {
	if r.ForwardedFor != "" && (!r.Address.IsValid() || clientaddr.Contains(b.trusted, r.Address)) {
		return clientaddr.LastUntrusted(b.trusted, r.Address, []string{r.ForwardedFor})
	}
	return r.Address
}

// noteProxy counts a request's address as a proxy's, if the request began somewhere else.
func (b *builder) noteProxy(r *logs.Request, address netip.Addr) {
	if r.ForwardedFor == "" {
		return
	}
	first, _, _ := strings.Cut(r.ForwardedFor, ",")
	if origin, ok := clientaddr.Parse(first); !ok || origin == address {
		return
	}
	kind := b.untrusted.add(address)
	kind.requests++
	// Private hops that come between the client and a private peer need trusting too.
	for _, text := range slices.Backward(strings.Split(r.ForwardedFor, ",")[1:]) {
		hop, _ := clientaddr.Parse(text)
		if kind != &b.untrusted.private || !clientaddr.Contains(privateRanges, hop) {
			return
		}
		if !clientaddr.Contains(b.trusted, hop) {
			b.untrusted.add(hop)
		}
	}
}

// add returns the proxies that the address is now among.
func (u *untrusted) add(proxy netip.Addr) *proxies {
	kind := &u.public
	if i := slices.IndexFunc(privateRanges, func(r netip.Prefix) bool { return r.Contains(proxy) }); i >= 0 {
		kind, u.ranges[privateRanges[i]] = &u.private, true
	}
	if len(kind.addresses) <= fewProxies && !slices.Contains(kind.addresses, proxy) {
		kind.addresses = append(kind.addresses, proxy)
	}
	return kind
}

// behindProxies reports whether the addresses are mostly those of proxies. Some
// callers have proxies of their own, so public ones must forward nearly everything.
func (q *quality) behindProxies() bool {
	private, public := q.untrusted.private.requests, q.untrusted.public.requests
	return private > 0 && 4*private >= q.addressed || public >= 20 && 10*public >= 8*q.addressed
}

// doubtProxies warns that callers were counted as the proxies in front of them.
func (b *builder) doubtProxies() {
	if !b.behindProxies() {
		return
	}
	u, list := &b.untrusted, inPolicy(b.trusted)
	// A caller's own proxy must not be listed beside the team's.
	switch {
	case u.private.requests >= u.public.requests && len(u.private.addresses) > fewProxies:
		list = append(list, inPolicy(slices.SortedFunc(maps.Keys(u.ranges), netip.Prefix.Compare))...)
	case u.private.requests >= u.public.requests:
		list = append(list, inPolicy(slices.SortedFunc(slices.Values(u.private.addresses), netip.Addr.Compare))...)
	case u.private.requests == 0 && len(u.public.addresses) <= fewProxies:
		list = append(list, inPolicy(slices.SortedFunc(slices.Values(u.public.addresses), netip.Addr.Compare))...)
	default:
		list = append(list, "THEIR RANGES")
	}
	b.doubts = append(b.doubts, fmt.Sprintf("%d%% of requests came through proxies that are not trusted, so the proxies were counted in place of the forwarded addresses. "+
		"If they are yours, give a --policy with trusted_proxies: [%s]", 100*(u.private.requests+u.public.requests)/b.addressed, strings.Join(list, ", ")))
}

// inPolicy writes addresses or ranges as a list in YAML needs them.
func inPolicy[T fmt.Stringer](items []T) (texts []string) {
	for _, item := range items {
		text := item.String()
		if strings.Contains(text, ":") {
			text = `"` + text + `"`
		}
		texts = append(texts, text)
	}
	return texts
}
