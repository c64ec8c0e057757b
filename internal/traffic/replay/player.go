package replay

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/decisionlog"
	"github.com/weir/weir/internal/engine/memstore"
	"github.com/weir/weir/internal/traffic/trace"
)

// A player decides a trace's requests, in order, under one policy.
type player struct {
	trace   *trace.Trace
	policy  weir.Policy // with nothing off
	limiter *weir.Limiter
	now     int64        // the clock of every Limiter that the player makes
	edge    *edgeAnswers // nil when the edge is decided along with the rest

	wasOff []string // the parts of the policy that were switched on

	edgeDecision, decision weir.Decision // reused for each request
}

func newPlayer(ctx context.Context, t *trace.Trace, policy weir.Policy) (p *player, err error) {
	p = &player{trace: t}
	p.policy, p.wasOff = switchOn(policy)
	// Owners' requests face the edge alone.
	categories := map[string]weir.Category{decisionlog.OwnCategory: {Limit: "unlimited"}}
	maps.Copy(categories, p.policy.Categories)
	p.policy.Categories = categories
	if p.limiter, err = p.newLimiter(); err != nil {
		return nil, err
	}
	if hasEdge(&policy) && hasEdgeOrder(t) {
		p.edge, err = p.decideEdge(ctx)
	}
	return p, err
}

// newLimiter returns a Limiter that forgets only what has expired.
func (p *player) newLimiter() (*weir.Limiter, error) {
	return weir.New(weir.Options{
		Policy:        p.policy,
		MaxPrincipals: memstore.MaxPrincipals,
		MaxLogEntries: math.MaxInt,
		Now:           func() time.Time { return time.UnixMilli(p.now) },
	})
}

// decide returns the decision on r, the trace's request i. It is good until
// the next call.
func (p *player) decide(ctx context.Context, i int, r weir.Request) *weir.Decision {
	if p.edge != nil {
		p.edgeDecision = p.edge.at(i)
		r.EdgeDecision = &p.edgeDecision
	}
	p.now = p.trace.Time(i)
	// An error, such as an ambiguous path, is also a refusal in the Decision.
	p.decision, _ = p.limiter.Decide(ctx, r)
	return &p.decision
}

// principal returns whom r is from. An enforced edge refuses before it learns
// that, but the log knows, and the totals must not depend on the mode.
func (p *player) principal(r *weir.Request, d *weir.Decision) weir.Principal {
	if d.Checks.Edge == weir.Refused && !r.Preflight {
		if e, err := p.limiter.Explain(*r); err == nil {
			return e.Principal
		}
	}
	return d.Principal
}

func (p *player) warnings() (all []string) {
	if len(p.wasOff) > 0 {
		all = append(all, "Replayed as if on, though the mode is off: "+strings.Join(p.wasOff, ", ")+".")
	}
	if hasEdge(&p.policy) && !p.trace.HasAddresses() {
		all = append(all, "The logs have no addresses, so the edge was not replayed.")
	}
	return all
}

func hasEdge(p *weir.Policy) bool { return p.Edge.Limit != "" || p.Edge.Trial != "" }

// switchOn returns the policy with nothing off, and names what was.
func switchOn(p weir.Policy) (_ weir.Policy, wasOff []string) {
	// An edge in shadow lets an enforced category be charged for what it would
	// refuse, so ahead of one only an enforced edge gives the usual numbers.
	edgeMode := weir.Shadow
	p.Categories = maps.Clone(p.Categories)
	for _, name := range slices.Sorted(maps.Keys(p.Categories)) {
		switch c := p.Categories[name]; cmp.Or(c.Mode, p.Mode, weir.Enforce) {
		case weir.Off:
			c.Mode = weir.Shadow
			p.Categories[name], wasOff = c, append(wasOff, name)
		case weir.Enforce:
			edgeMode = weir.Enforce
		}
	}
	if hasEdge(&p) && cmp.Or(p.Edge.Mode, p.Mode) == weir.Off {
		p.Edge.Mode, wasOff = edgeMode, append(wasOff, "the edge")
	}
	return p, wasOff
}

func sameProxies(a, b *weir.Policy) bool {
	sorted := func(p *weir.Policy) []netip.Prefix {
		return slices.SortedFunc(slices.Values(p.TrustedProxies), netip.Prefix.Compare)
	}
	return slices.Equal(sorted(a), sorted(b))
}
