package clientaddr

import (
	"math/rand/v2"
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/weir/weir"
)

// An Advisor examines the first requests, which is when an operator is watching,
// and then a sample, so that it costs a busy node a few nanoseconds a request.
const (
	examineFirst = 1000
	examineOneIn = 256
)

// addressHeaders are those in which proxies and CDNs name the client, in canonical form.
var addressHeaders = [...]string{
	"Forwarded", "Cf-Connecting-Ip", "True-Client-Ip", "Fastly-Client-Ip", viewerAddress,
	"X-Azure-Clientip", "Fly-Client-Ip", "X-Real-Ip", "X-Forwarded-For",
}

// An Advisor notices signs that one policy counts its callers as a proxy, and
// reports each sign once. The zero value is ready, and safe for concurrent use.
type Advisor struct {
	examined   atomic.Int32
	unreadable atomic.Bool
	unread     [len(addressHeaders)]atomic.Bool
}

// Examine looks at a request that peer relayed, and that is counted under addr.
// The messages given to warn are a fixed few, and quote nothing from the request.
func (a *Advisor) Examine(p *weir.Policy, peer, addr netip.Addr, h http.Header, warn func(peer netip.Addr, message, fix string)) {
	if len(p.TrustedProxies) == 0 {
		return
	}
	early := a.examined.Load() < examineFirst
	if !early && rand.Uint32()%examineOneIn != 0 || !Contains(p.TrustedProxies, peer) {
		return
	}
	if early {
		a.examined.Add(1)
	}

	own := HeaderOf(p)
	if _, readable := walk(p.TrustedProxies, peer, own, h[own]); !readable && !a.unreadable.Swap(true) {
		warn(peer, "a trusted proxy sends something that is no address, so its own is counted", "have it put the client's IP address in "+own)
	}
	// A header that gives a client is the operator's choice. Only the default is doubted even then.
	if own != "X-Forwarded-For" && addr != peer {
		return
	}
	for i, name := range addressHeaders {
		if name == own || a.unread[i].Load() {
			continue
		}
		other, _ := walk(p.TrustedProxies, peer, name, h[name])
		if other != addr && !Contains(p.TrustedProxies, other) && !a.unread[i].Swap(true) {
			warn(peer, "a trusted proxy names another client in "+name+", which the policy does not read",
				"if your proxy or CDN overwrites that header on every request, set client_address_header: "+name+"; if not, a caller sent it")
		}
	}
}
