package node

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/wire/clientaddr"
)

// ClientAddress returns the address that a request from peer is counted
// under, and warns when an untrusted peer claims another.
func (n *Node) ClientAddress(s *Snapshot, peer netip.Addr, h http.Header) netip.Addr {
	addr := n.Reporter.ClientAddress(&s.File.Policy, peer, h)
	n.ExamineAddress(s, peer, addr, h)
	return addr
}

// ExamineAddress warns if h suggests that addr is a proxy's address and not the client's.
func (n *Node) ExamineAddress(s *Snapshot, peer, addr netip.Addr, h http.Header) {
	s.advisor.Examine(&s.File.Policy, peer, addr, h, n.Misconfigured)
}

// Believes reports whether peer may ask for decisions, and warns if not.
func (n *Node) Believes(s *Snapshot, peer netip.Addr) bool {
	if clientaddr.Contains(s.File.CheckFrom, peer) {
		return true
	}
	n.Misconfigured(peer, "a caller is not in check_from", "if "+peer.String()+" is your proxy or application, add it to check_from, or to --check-from")
	return false
}

// Serve gives req its whole life under s: see [Node.Prepare] and [weir.Limiter.Serve].
// One that could not be decided is not Allowed, and its Decision renders the answer.
func (n *Node) Serve(ctx context.Context, s *Snapshot, req weir.Request, peer netip.Addr, h http.Header, serve func(weir.Decision, *weir.Pending) (status int)) {
	began := time.Now()
	ctx, req = n.Prepare(ctx, s, req, peer, h)
	_ = s.Limiter.Serve(ctx, req, func(d weir.Decision, pending *weir.Pending) int {
		n.decided(&req, &d, began)
		status := serve(d, pending)
		if n.opts.Demand != nil && status != 0 {
			n.opts.Demand.Answered(d.Principal, req.Method, req.Path, status)
		}
		return status
	}) // the decision says all that the error does
}

// Decide is Serve for a request whose end will not be seen.
func (n *Node) Decide(ctx context.Context, s *Snapshot, req weir.Request, peer netip.Addr, h http.Header) weir.Decision {
	began := time.Now()
	d, _ := s.Limiter.Decide(n.Prepare(ctx, s, req, peer, h)) // d says all that the error does
	n.decided(&req, &d, began)
	return d
}

func (n *Node) decided(req *weir.Request, d *weir.Decision, began time.Time) {
	n.TimeDecision(began.Add(d.Waited))
	n.Decision(req, d)
}

// TimeDecision adds a decision that has just been made to weir_decision_duration_seconds.
func (n *Node) TimeDecision(began time.Time) {
	n.metrics.decisionTime.Observe(time.Since(began).Seconds())
}

// Prepare returns what to put to s's Limiter. Unless req says whom it is from, the policy's
// identity sources read h, as sent by peer, once the edge has let it in.
func (n *Node) Prepare(ctx context.Context, s *Snapshot, req weir.Request, peer netip.Addr, h http.Header) (context.Context, weir.Request) {
	if req.Application == "" && req.Person == "" {
		tier, values := req.Tier, req.Values
		req.Identify = func(context.Context) weir.Identity {
			found, source := s.Identity.Identify(ctx, peer, h)
			n.metrics.identities[source].Inc()
			found.Tier, found.Values = cmp.Or(tier, found.Tier), found.Values.With(values)
			return found
		}
	}
	// A decision is seen through even if its caller hangs up, since Redis may have charged it, and the
	// wait is short. The Limiter sees to that for a request that may wait, and has to know when its caller leaves.
	if n.opts.Store != nil && !req.Wait {
		return context.WithoutCancel(ctx), req
	}
	return ctx, req
}

// keyPrefix starts every API key that weir issues. Any other credential is the API's to judge.
const keyPrefix = "weir_key_"

func (n *Node) lookupKey(key string) weir.Identity {
	registry := n.opts.Registry
	if registry == nil || !strings.HasPrefix(key, keyPrefix) {
		return weir.Identity{}
	}
	if !registry.Loaded() {
		return weir.Identity{Credential: weir.UncheckedKey}
	}
	if holder := registry.KeyHolder(key); holder != "" {
		return weir.Identity{Application: holder}
	}
	return weir.Identity{Credential: weir.BadKey}
}
