package node

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/decisionlog"
	"github.com/weir/weir/internal/wire"
)

// ClientAddress returns the address that a request from peer is counted
// under, and warns when an untrusted peer claims another.
func (n *Node) ClientAddress(s *Snapshot, peer netip.Addr, h http.Header) netip.Addr {
	addr, ignored := wire.ClientAddress(&s.File.Policy, peer, h)
	if ignored {
		n.reporter.Untrusted(peer, s.AddressHeader, "trusted_proxies")
	}
	return addr
}

// Believes reports whether peer may ask for decisions, and warns if not.
func (n *Node) Believes(s *Snapshot, peer netip.Addr) bool {
	if wire.Contains(s.File.CheckFrom, peer) {
		return true
	}
	n.Misconfigured(peer, "a caller is not in check_from", "if "+peer.String()+" is your proxy or application, add it to check_from")
	return false
}

// Misconfigured warns, now and then, of a fault in how peer asks for decisions.
func (n *Node) Misconfigured(peer netip.Addr, message, fix string) {
	n.reporter.Misconfigured(peer, message, fix)
}

// Decide decides req under s, and records the decision in the metrics and the
// logs. Unless req says whom it is from, the policy's identity sources read h,
// as sent by peer, once the edge has let the request in.
//
// A request that could not be decided is not Allowed, and its Decision renders
// the right answer.
func (n *Node) Decide(ctx context.Context, s *Snapshot, req weir.Request, peer netip.Addr, h http.Header) weir.Decision {
	given := weir.Identity{Application: req.Application, Person: req.Person, Tier: req.Tier}
	req.Identify = func(ctx context.Context) weir.Identity { return n.identify(ctx, s, given, peer, h) }
	d, _ := s.Limiter.Decide(ctx, req) // d says all that the error does
	if d.By == weir.ByStore && !d.Fallback {
		return d // the caller hung up while Redis decided: nobody was refused
	}
	n.count(s, &req, &d)
	if n.decisions != nil {
		n.decisions.Record(req, d)
	}
	return d
}

// count adds a decision to the metrics, the log and the history.
func (n *Node) count(s *Snapshot, req *weir.Request, d *weir.Decision) {
	s.counters.count(d)
	n.reporter.Decision(req, d)
	if s.observe == nil {
		return
	}
	atEdge := d.Principal
	if !atEdge.Address.IsValid() && (d.Checks.Edge == weir.WouldRefuse || d.Checks.EdgeTrial == weir.WouldRefuse) {
		e, _ := s.Limiter.Explain(weir.Request{Address: req.Address}) // only a category can be at fault
		atEdge = e.Principal
	}
	s.observe(*d, atEdge)
}

// OwnLimit is a principal's limit on the routes that weir serves itself.
const OwnLimit = "60/minute"

// ownPolicy limits the routes that weir serves itself. They have a budget of
// their own, so that an owner who has spent the API's can still ask for more,
// and it is enforced whatever the mode, since they reach the database.
func ownPolicy(p *weir.Policy) weir.Policy {
	return weir.Policy{
		Categories: map[string]weir.Category{decisionlog.OwnCategory: {Limit: OwnLimit, Algorithm: weir.FixedWindow}},
		IPv6Prefix: p.IPv6Prefix, Refusal: p.Refusal, Headers: p.Headers,
	}
}

// DecideOwn is Decide for a route that weir serves itself. It is no request to
// the API, so only a refusal by the edge is counted. The decision log gets every
// answer of the edge, or a replay would find the edge emptier than it was.
func (n *Node) DecideOwn(ctx context.Context, s *Snapshot, req weir.Request, peer netip.Addr, h http.Header) weir.Decision {
	edge := s.Limiter.DecideEdge(req)
	d := edge
	if req.Category = decisionlog.OwnCategory; edge.Allowed {
		req.Identify = func(ctx context.Context) weir.Identity { return n.identify(ctx, s, weir.Identity{}, peer, h) }
		d, _ = s.own.Decide(ctx, req) // d says all that the error does
		n.reporter.Decision(&req, &d)
	} else {
		n.count(s, &req, &d)
	}
	if n.decisions != nil {
		edge.Category, edge.Cost, edge.Principal = req.Category, 1, d.Principal
		n.decisions.Record(req, edge)
	}
	return d
}

// Peek is Decide without the edge, the charge or the record.
func (n *Node) Peek(ctx context.Context, s *Snapshot, req weir.Request, peer netip.Addr, h http.Header) weir.Decision {
	given := weir.Identity{Application: req.Application, Person: req.Person, Tier: req.Tier}
	req.Identify = func(ctx context.Context) weir.Identity { return n.identify(ctx, s, given, peer, h) }
	d, _ := s.Limiter.Peek(ctx, req) // d says all that the error does
	return d
}

// identify completes what the front end knows of a request's identity.
func (n *Node) identify(ctx context.Context, s *Snapshot, id weir.Identity, peer netip.Addr, h http.Header) weir.Identity {
	if id.Application == "" && id.Person == "" {
		found, source := s.identity.Identify(ctx, peer, h)
		n.metrics.identities[source].Inc()
		id = weir.Identity{Application: found.Application, Person: found.Person, Tier: cmp.Or(id.Tier, found.Tier)}
	}
	if id.Tier == "" && id.Application != "" && n.opts.Registry != nil {
		id.Tier = n.opts.Registry.Tier(id.Application)
	}
	return id
}

func (n *Node) lookupKey(_ context.Context, key string) (id weir.Identity, ok bool) {
	if n.opts.Registry != nil {
		id.Application = n.opts.Registry.KeyHolder(key)
	}
	return id, id.Application != ""
}
