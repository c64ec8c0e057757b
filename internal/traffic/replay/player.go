package replay

import (
	"context"
	"iter"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/memstore"
	"github.com/weir/weir/internal/traffic/trace"
)

// A player decides a trace's requests, in order, under one policy.
type player struct {
	trace   *trace.Trace
	policy  weir.Policy // with nothing off
	limiter *weir.Limiter
	waits   bool   // some request may
	edge    *edges // nil when the edge is decided along with the rest
	stop    func() // ends the edge's reading ahead

	timeline Timeline // of every Limiter that the player makes
	// unended counts the requests that had something to finish, and no duration.
	unended int

	reserved int // bytes

	hasEdge bool
	wasOff  []string // the parts of the policy that were switched on

	edgeDecision weir.Decision // reused for each request
}

func newPlayer(ctx context.Context, t *trace.Trace, policy weir.Policy) (p *player, err error) {
	p = &player{trace: t, policy: t.Fit(policy), stop: func() {}}
	if p.limiter, err = p.newLimiter(); err != nil {
		return nil, err
	}
	budgets := p.limiter.Budgets()
	p.hasEdge = len(budgets) > 0 && budgets[0].Kind == weir.EdgeBudget
	p.waits = slices.ContainsFunc(budgets, func(b weir.BudgetInfo) bool { return b.Wait > 0 || b.WaitsForReserves() })
	p.policy, p.wasOff = switchOn(p.policy, budgets)
	if err := p.limiter.SetPolicy(p.policy); err != nil {
		return nil, err
	}
	if lead, differs := t.EdgeOrder(); p.hasEdge && differs {
		p.edge = &edges{player: p, lead: lead, nodes: map[uint32]*weir.Limiter{}, answers: map[int]weir.Decision{}}
		p.edge.waiting.Less = arrivesBefore
		p.edge.ahead, p.stop = iter.Pull(t.Events(ctx))
	}
	return p, nil
}

// Limiter returns the policy as it will be replayed, for trace.Options.Policies.
// A budget that is switched on can make a path ambiguous.
func Limiter(policy weir.Policy) (*weir.Limiter, error) {
	l, err := weir.New(weir.Options{Policy: policy})
	if err != nil {
		return nil, err
	}
	if on, wasOff := switchOn(policy, l.Budgets()); wasOff != nil {
		err = l.SetPolicy(on)
	}
	return l, err
}

// newLimiter returns a Limiter that forgets only what has expired.
func (p *player) newLimiter() (*weir.Limiter, error) {
	return weir.New(weir.Options{
		Policy:        p.policy,
		MaxPrincipals: memstore.MaxPrincipals,
		MaxLogEntries: math.MaxInt,
		Simulation:    &p.timeline.Simulation,
	})
}

// A verdict is a player's decision on one request. It is not final while that waits.
type verdict struct {
	weir.Decision
	waiting bool
}

// decide starts on r, which is the trace's event i. e and v must last until v is final.
func (p *player) decide(ctx context.Context, i int, e *trace.Event, r weir.Request, v *verdict) {
	if i%checkEvery == 0 {
		p.reserve()
	}
	if p.edge != nil && !e.AddedCost {
		p.edgeDecision = p.edge.answer(i, e)
		r.EdgeDecision = &p.edgeDecision
	}
	p.timeline.RunUpTo(ctx, e.Time, e.Seq)
	if p.waits {
		p.decideWaiting(ctx, e, r, v)
	} else {
		p.ask(ctx, e, &r, &v.Decision)
	}
}

func (p *player) decideWaiting(ctx context.Context, e *trace.Event, r weir.Request, v *verdict) {
	r.Wait, v.waiting = true, true
	p.timeline.Go(func() {
		p.ask(ctx, e, &r, &v.Decision)
		v.WhenFinal(func(final weir.Decision) { *v = verdict{Decision: final} })
	})
}

// ask ignores errors: one such as an ambiguous path is also a refusal in the Decision.
func (p *player) ask(ctx context.Context, e *trace.Event, r *weir.Request, d *weir.Decision) {
	var pending *weir.Pending
	switch {
	case e.AddedCost:
		*d, _ = p.limiter.AddCost(ctx, *r)
	case e.Unseen:
		*d, _ = p.limiter.Decide(ctx, *r)
	default:
		*d, pending, _ = p.limiter.Begin(ctx, *r)
	}
	if !pending.AwaitsEnd() && (pending == nil || !e.Unserved) {
		return
	}
	for _, s := range e.Settled {
		pending.SetBudgetCost(s.Budget, int(s.Cost))
	}
	if !e.HasDuration {
		p.unended++ // it ends before the next request
	}
	p.timeline.Began(pending, &e.Ending)
}

// reserve counts what the player now holds against the budget of memory. A key takes
// 30 to 50 bytes, and as much again while its table grows.
func (p *player) reserve() {
	size := func(l *weir.Limiter) int { s := l.Stats(); return int(64*s.Principals + 24*s.LogEntries) }
	now := size(p.limiter) + 400*p.timeline.Running() + 20_000*int(p.limiter.Stats().Waiting)
	if p.edge != nil {
		now += 400*len(p.edge.answers) + 40*len(p.edge.waiting.Items)
		for _, l := range p.edge.nodes {
			now += 50_000 + size(l)
		}
	}
	p.trace.Space.Reserve(now-p.reserved, "the counts that the limits hold at one time")
	p.reserved = now
}

// principal returns whom r is from. An enforced edge refuses before it learns
// that, but the log knows, and the totals must not depend on the mode.
func (p *player) principal(r *weir.Request, d *weir.Decision) weir.Principal {
	if (d.Checks.Edge == weir.Refused || d.By == weir.ByBlock) && !r.Preflight {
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
	if p.hasEdge && !p.trace.HasAddresses() {
		all = append(all, "The logs have no addresses, so the edge was not replayed.")
	}
	return all
}

// switchOn returns the policy with none of its budgets off, and names those that were.
func switchOn(p weir.Policy, budgets []weir.BudgetInfo) (_ weir.Policy, wasOff []string) {
	p.Categories, p.Budgets = maps.Clone(p.Categories), maps.Clone(p.Budgets)
	for _, b := range budgets {
		switch {
		case b.Mode != weir.Off:
			continue
		case b.Kind == weir.CategoryBudget:
			c := p.Categories[b.Name]
			c.Mode = weir.Shadow
			p.Categories[b.Name] = c
		case b.Kind == weir.NamedBudget:
			b.Mode = weir.Shadow
			p.Budgets[b.Name] = b.Budget
		default:
			// An edge in shadow lets an enforced budget be charged for what it would
			// refuse, so ahead of one only an enforced edge gives the usual numbers.
			p.Edge.Mode = weir.Shadow
			if slices.ContainsFunc(budgets, func(b weir.BudgetInfo) bool { return b.Mode == weir.Enforce }) {
				p.Edge.Mode = weir.Enforce
			}
			b.Name = "the edge"
		}
		wasOff = append(wasOff, b.Name)
	}
	return p, wasOff
}

func sameProxies(a, b *weir.Policy) bool {
	sorted := func(p *weir.Policy) []netip.Prefix {
		return slices.SortedFunc(slices.Values(p.TrustedProxies), netip.Prefix.Compare)
	}
	return slices.Equal(sorted(a), sorted(b))
}
