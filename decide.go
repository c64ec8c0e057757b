package weir

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/memstore"
	"github.com/weir/weir/internal/engine/store"
)

// Decide checks r against the edge and then against its category's limits,
// and charges it if it may go ahead.
//
// A refusal is a result, not an error. An error means that weir could not
// decide: the Decision is then not Allowed, and still renders an answer.
// Limits in shadow cause none. On one node Decide neither blocks nor allocates.
func (l *Limiter) Decide(ctx context.Context, r Request) (d Decision, err error) {
	err = l.decide(ctx, &r, &d, false)
	return d, err
}

// Peek says what the category's limits would make of r now. It charges nothing
// and skips the edge, so Remaining is what is left before r.
func (l *Limiter) Peek(ctx context.Context, r Request) (d Decision, err error) {
	err = l.decide(ctx, &r, &d, true)
	return d, err
}

// DecideEdge checks r against the edge alone, so that it can stand ahead of
// your authentication. Pass the result on to Decide as Request.EdgeDecision.
func (l *Limiter) DecideEdge(r Request) (d Decision) {
	p := l.plan.Load()
	d.Allowed, d.Outcome, d.at = true, Allowed, l.clock.Now()
	if to, _, err := p.route(&r); err == nil {
		d.describe(to, &r)
	}
	l.decideEdge(p, &r, &d)
	p.setPrincipal(&d.Principal, "", "", r.Address)
	return d
}

// decide is the one pipeline: edge, identity, route, limits.
func (l *Limiter) decide(ctx context.Context, r *Request, d *Decision, peek bool) error {
	p := l.plan.Load()
	if r.EdgeDecision != nil && !peek {
		*d = *r.EdgeDecision
	} else {
		d.Allowed, d.Outcome = true, Allowed
	}
	d.at = l.clock.Now()
	if p.edge != nil && r.EdgeDecision == nil && !peek {
		l.decideEdge(p, r, d)
	}

	// The route is worked out even for a request that stops at the edge, so
	// that its refusal is counted under its category.
	to, other, err := p.route(r)
	d.describe(to, r)
	if !d.Allowed || r.Preflight && p.edge != nil && p.edge.base.live != nil {
		p.setPrincipal(&d.Principal, "", "", r.Address)
		return nil
	}
	if r.Identify != nil {
		id := r.Identify(ctx)
		r.Application, r.Person, r.Tier = id.Application, id.Person, id.Tier
		d.at = l.clock.Now() // a look-up can take a while
	}
	p.identify(d, r)

	switch {
	case err != nil:
		return d.fail(faultOther, 0, err)
	case r.Cost < 0:
		return d.fail(faultOther, 0, fmt.Errorf("weir: a cost is a positive number, not %d", r.Cost))
	case other != nil && (to.category.enforcing() || other.category.enforcing()):
		// The answer is to carry the headers, and to cost nothing.
		_ = l.decideCategory(ctx, p, to.category, d, true) // the path's error is the one that matters
		d.Checks.Limit, d.Checks.Trial, d.RetryAfter = 0, 0, 0
		return d.fail(faultPath, ByPath, ErrAmbiguousPath)
	case other != nil && (to.category.counting() || other.category.counting()):
		d.wouldRefuse(ByPath)
		return nil
	}
	return l.decideCategory(ctx, p, to.category, d, peek)
}

func (c *category) counting() bool  { return c != nil && c.counts }
func (c *category) enforcing() bool { return c != nil && c.enforced }

// describe records where the request was routed.
func (d *Decision) describe(to *target, r *Request) {
	d.Category, d.Resource, d.Cost = "", to.resource, to.cost
	if to.category != nil {
		d.Category = to.category.name
	}
	if r.Cost != 0 {
		d.Cost = r.Cost
	}
}

// identify records whom the request is from.
func (p *plan) identify(d *Decision, r *Request) {
	p.setPrincipal(&d.Principal, r.Application, r.Person, r.Address)
	if d.Tier = r.Tier; d.Tier == "" && len(p.assign) > 0 {
		d.Tier = p.assigned(&d.Principal)
		d.tierAssigned = d.Tier != ""
	}
}

func (l *Limiter) decideEdge(p *plan, r *Request, d *Decision) {
	if p.edge == nil || !r.Address.IsValid() {
		return
	}
	var a store.Answer
	b := p.edge.base
	l.edge.Decide(&store.Principal{Address: p.network(r.Address)},
		&memstore.Query{Live: b.live.bound(), Trial: b.trial.bound(), Cost: 1, Now: d.at}, &a)
	d.at, d.edgeAt, d.edgeSeq = a.Time, a.Time, a.Seq
	if b.trial != nil {
		d.Checks.EdgeTrial = d.weigh(b.trial, &a.Trial, ByTrial, false)
	}
	if b.live != nil {
		d.Checks.Edge = d.weigh(b.live, &a.Live, ByEdge, p.edge.enforced)
	}
}

func (l *Limiter) decideCategory(ctx context.Context, p *plan, c *category, d *Decision, peek bool) error {
	if !c.counting() {
		return nil
	}
	b := *c.forTier(d.Tier)
	if d.Checks.Edge == WouldRefuse {
		// An enforced edge would have stopped the request here, so whatever
		// else is in shadow must not see it either.
		if b.trial = nil; !c.enforced {
			return nil
		}
	}
	if b == (budgets{}) {
		return nil
	}

	var a store.Answer
	if l.shared != nil {
		if done, err := l.askShared(ctx, p, c, b, d, peek, &a); done {
			return err
		}
	}
	if l.shared == nil || d.Fallback {
		l.local.Decide((*store.Principal)(&d.Principal),
			&memstore.Query{Live: b.live.bound(), Trial: b.trial.bound(), Cost: int64(d.Cost), Now: d.at, Peek: peek}, &a)
	}
	d.at, d.seq = a.Time, a.Seq

	if b.trial != nil {
		d.Checks.Trial = d.weigh(b.trial, &a.Trial, ByTrial, false)
	}
	if b.live == nil {
		return nil
	}
	d.Checks.Limit = d.weigh(b.live, &a.Live, ByLimit, c.enforced)
	if d.Outcome == Allowed {
		d.report(b.live, &a.Live)
	}
	if c.enforced {
		d.show(b.live, &a.Live)
		if a.Live.Result == algorithm.TooMuch {
			return d.fail(faultCost, ByLimit, ErrCostTooHigh)
		}
	}
	return nil
}

// askShared puts the shared store's answer in *a. If there is none, it follows
// the policy's OnStoreFailure, and reports whether that ends the decision.
func (l *Limiter) askShared(ctx context.Context, p *plan, c *category, b budgets, d *Decision, peek bool, a *store.Answer) (done bool, err error) {
	q := store.Query{Principal: store.Principal(d.Principal), Cost: int64(d.Cost), Peek: peek}
	if b.live != nil {
		q.Live = &b.live.shared
	}
	if b.trial != nil {
		q.Trial = &b.trial.shared
	}
	if *a, err = l.shared.Decide(ctx, q); err == nil {
		return false, nil
	}

	binding := c.enforced && b.live != nil
	if ctx.Err() != nil {
		if !binding {
			return true, nil
		}
		return true, d.fail(faultOther, ByStore, ctx.Err())
	}
	d.Fallback, d.at = true, l.clock.Now()
	if binding && p.policy.OnStoreFailure == FailRefuse {
		return true, d.fail(faultStore, ByStore, fmt.Errorf("%w: %w", ErrStoreUnavailable, err))
	}
	return p.policy.OnStoreFailure != FailLocal, nil
}

func (b *budget) bound() *memstore.Budget {
	if b == nil {
		return nil
	}
	return b.local
}

// weigh folds one budget's verdict into d, and returns its own outcome.
func (d *Decision) weigh(b *budget, v *algorithm.Verdict, by Cause, enforced bool) Outcome {
	if v.Result == algorithm.Pass {
		return Allowed
	}
	return d.object(b, v, by, enforced)
}

func (d *Decision) object(b *budget, v *algorithm.Verdict, by Cause, enforced bool) Outcome {
	if !enforced {
		if d.wouldRefuse(by) {
			d.report(b, v)
		}
		return WouldRefuse
	}
	d.Allowed, d.Outcome, d.By = false, Refused, by
	d.report(b, v)
	d.show(b, v)
	return Refused
}

// wouldRefuse makes by the cause, and reports so, unless an earlier one stands.
// A trial gives way to anything that is not one.
func (d *Decision) wouldRefuse(by Cause) bool {
	if d.Outcome != Allowed && (d.By != ByTrial || by == ByTrial) {
		return false
	}
	d.Outcome, d.By = WouldRefuse, by
	return true
}

// report makes v's limit the deciding one.
func (d *Decision) report(b *budget, v *algorithm.Verdict) {
	d.Limit, d.Remaining = b.limits[v.Rule].Limit, int(v.Remaining)
	d.Reset, d.RetryAfter = time.Duration(v.Reset)*time.Millisecond, 0
	if v.Result == algorithm.Wait {
		d.RetryAfter = d.Reset
	}
}

// show makes v's limit the one in the headers.
func (d *Decision) show(b *budget, v *algorithm.Verdict) {
	d.shown.limit, d.shown.remaining, d.shown.reset = &b.limits[v.Rule], int32(v.Remaining), int32(seconds(v.Reset))
}

func (d *Decision) fail(f fault, by Cause, err error) error {
	d.Allowed, d.Outcome, d.By, d.fault = false, Refused, by, f
	return err
}
