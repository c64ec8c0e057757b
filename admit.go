package weir

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/weir/weir/internal/engine/answer"
	"github.com/weir/weir/internal/engine/hold"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/wait"
)

// A purpose is why the budgets are asked.
type purpose uint8

const (
	toDecide purpose = iota
	toBegin
	toPeek
)

// admit starts a request's life. Unless that leaves something to finish, it also ends it.
func (l *Limiter) admit(ctx context.Context, r *Request, d *Decision, why purpose) error {
	l.firstUse.Do(l.keepRoom) // which WithPolicy leaves until its Limiter is used
	if l.onFinish == nil {
		return l.decide(ctx, r, d, why, nil)
	}
	record := new(Record)
	err := l.decide(ctx, r, d, why, record)
	d.deliver(record.describe(r, d), l.onFinish)
	return err
}

// decide is the one pipeline: route, edge, identity, overrides, budgets. It gives record,
// which is nil if nothing reads one, what the budgets made of the request.
func (l *Limiter) decide(ctx context.Context, r *Request, d *Decision, why purpose, record *Record) error {
	d.Allowed, d.Outcome = true, Allowed
	if r.EdgeDecision != nil && why != toPeek {
		*d = *r.EdgeDecision
	}
	// The route comes first, so that a refusal at the edge is counted under its category.
	var c plan.Caller
	to, ambiguous, err := l.route(r, d, &c)
	if r.EdgeDecision == nil && why != toPeek && r.Address.IsValid() {
		l.decideEdge(&c, d)
	}
	// A preflight that an edge in shadow has counted would stop there once that is enforced.
	// Until then nothing holds it back, so it meets whatever budgets are enforced.
	preflight := r.Preflight && d.Checks.Edge != 0
	if !d.Allowed || preflight && (c.Plan.Edge == nil || c.Plan.Edge.Enforced != 0 || to.Enforced == 0) {
		return nil
	}

	if r.Identify != nil {
		r.setIdentity(r.Identify(ctx))
		d.at = l.stores.Clock.Now() // a look-up can take a while
	}
	var room [4]*plan.Override
	overrides := d.identify(&c, r, l.tierFor(r), room[:0])
	noLimits := d.obey(overrides)
	ask := plan.Ask{Preflight: r.Preflight && !d.Principal.Identified()} // a browser's never has a credential
	if d.Allowed && !r.Preflight && err == nil {
		d.checkIdentity(to, r.Credential)
	}
	switch {
	case !d.Allowed:
		return nil
	case noLimits:
		if err == nil && r.Cost >= 0 && !ask.Preflight {
			l.addToLedger(record, &c, to, overrides, d, why)
		}
		return nil
	case err != nil:
		return d.fail(answer.Undecided, 0, err)
	case r.Cost < 0:
		return d.fail(answer.Undecided, 0, negativeCost(r.Cost))
	case ambiguous == Enforce:
		// The answer is to carry the headers, and to cost nothing.
		_ = l.decideBudgets(ctx, r, &c, to, overrides, d, toPeek, ask, nil) // the path's error is the one that matters
		d.Checks.Limit, d.Checks.Trial, d.target = 0, 0, nil
		d.RetryAfter, d.Budget = 0, ""
		return d.fail(answer.AmbiguousPath, ByPath, ErrAmbiguousPath)
	case ambiguous == Shadow:
		d.wouldRefuse(ByPath)
	}
	// Had what is in shadow been enforced the request would have stopped there, so
	// whatever else is in shadow must not see it either.
	ask.EnforcedOnly = preflight || d.Outcome == WouldRefuse && d.By != ByTrial
	err = l.decideBudgets(ctx, r, &c, to, overrides, d, why, ask, record)
	if d.Allowed && !ask.Preflight {
		l.addToLedger(record, &c, to, overrides, d, why)
	}
	return err
}

func negativeCost(cost int) error {
	return fmt.Errorf("weir: a cost is a positive number, not %d", cost)
}

// route reads the clock, and records where r goes. It fills in c, who is known by an address so far.
func (l *Limiter) route(r *Request, d *Decision, c *plan.Caller) (to *plan.Target, ambiguous Mode, err error) {
	p := l.plan.Load()
	if p.UsesCalendar {
		d.at = l.stores.Clock.Wall()
	} else {
		d.at = l.stores.Clock.Now()
	}
	to, ambiguous, err = p.Route(r.Category, r.Method, r.Host, r.Path, r.Cost)
	d.plan, d.Category, d.Resource, d.Cost = p, "", to.Resource, to.Cost
	if to.Category != nil {
		d.Category = to.Category.Name
	}
	if r.Cost != 0 {
		d.Cost = r.Cost
	}
	c.Plan, c.Route, c.Address = p, to.Route, r.Address
	c.Method, c.Host, c.Path, c.Query, c.Header = r.Method, r.Host, r.Path, r.Query, r.Header
	d.Principal = p.Principal("", "", r.Address)
	return to, ambiguous, err
}

// tierFor returns the tier that a request has before the policy has its say.
func (l *Limiter) tierFor(r *Request) string {
	if r.Tier == "" && r.Application != "" && l.tierOf != nil {
		return l.tierOf(r.Application)
	}
	return r.Tier
}

// identify records whom r is from and its tier, and appends the overrides that match it to an empty list.
func (d *Decision) identify(c *plan.Caller, r *Request, tier string, list []*plan.Override) []*plan.Override {
	c.Principal = c.Plan.Principal(r.Application, r.Person, r.Address)
	c.Tier, c.Values = tier, r.Values
	overrides := c.Overrides(list, d.at)
	d.tierAssigned = c.ChooseTier(overrides)
	d.Principal, d.Tier, d.Values = c.Principal, c.Tier, c.Values
	return overrides
}

// obey follows the override that wins, and reports whether that leaves no limit to check.
func (d *Decision) obey(overrides []*plan.Override) bool {
	if len(overrides) > 0 && overrides[0].Block {
		_ = d.fail(answer.Blocked, ByBlock, nil)
	}
	return plan.NoLimits(overrides)
}

// checkIdentity objects to a request that has a bad key, or no identity where one is required.
func (d *Decision) checkIdentity(to *plan.Target, credential Credential) {
	if d.Principal.Identified() || !to.IdentityRequired && credential < UncheckedKey {
		return
	}
	objection := answer.NoIdentity
	switch credential {
	case UncheckedToken, UncheckedKey:
		objection = answer.IdentityUnchecked
	case BadKey:
		objection = answer.BadKey
	}
	switch to.IdentityMode {
	case Enforce:
		_ = d.fail(objection, ByIdentity, nil)
	case Shadow:
		d.wouldRefuse(ByIdentity)
	}
}

// decideEdge is for a caller who has not been identified.
func (l *Limiter) decideEdge(c *plan.Caller, d *Decision) {
	var (
		room  [4]*plan.Override
		items [2]store.Item
		key   [20]byte
		q     store.Query
	)
	overrides := c.Overrides(room[:0], d.at)
	if d.obey(overrides) || c.Plan.Edge == nil {
		return
	}
	q.Now = d.at
	q.Items, q.Keys, _ = c.Items(items[:0], key[:0], c.Plan.Edge, overrides, plan.Ask{Cost: 1})
	if len(q.Items) == 0 || l.stores.Edge.Decide(context.Background(), &q) != nil {
		return // if its catalog is full, the budgets will say so
	}
	d.at, d.edgeAt, d.edgeSeq = q.Now, q.Now, q.Seq
	d.applyEdge(c.Plan.Edge, q.Items)
}

// decideBudgets puts a request to all the budgets that it meets, in one query.
func (l *Limiter) decideBudgets(ctx context.Context, r *Request, c *plan.Caller, to *plan.Target, overrides []*plan.Override, d *Decision, why purpose, ask plan.Ask, record *Record) error {
	var (
		items  [8]store.Item
		keys   [256]byte
		q      store.Query
		missed plan.Missed
	)
	d.target, d.begun = to, why == toBegin && to.NeedsFinish
	ask.Cost, ask.Begun = d.Cost, d.begun
	q.Now, q.Peek = d.at, why == toPeek
	q.Items, q.Keys, missed = c.Items(items[:0], keys[:0], to, overrides, ask)
	d.lackKey |= missed.LackKey
	if b := missed.TooLong; b != nil {
		d.Budget = b.Name
		if b.Enforced {
			record.addBudgets(d, new(store.Query))
			return d.fail(answer.KeyTooLong, ByKey, ErrKeyTooLong)
		}
		d.wouldRefuse(ByKey)
		ask.EnforcedOnly = true
		return l.decideBudgets(ctx, r, c, to, overrides, d, why, ask, record)
	}
	if len(q.Items) == 0 {
		record.addBudgets(d, &q)
		return nil
	}

	model, err := l.ask(ctx, r, to, d, &q, why)
	switch {
	case errors.Is(err, ErrStoreUnavailable):
		return d.fail(answer.StoreUnavailable, ByStore, err)
	case err != nil && q.Groups()&to.Enforced == 0:
		return nil // what is in shadow causes no error
	case err != nil:
		return d.fail(answer.Undecided, ByStore, err)
	}
	if model == nil {
		err = d.apply(to, q.Items)
	} else {
		d.modelled = &modelled{model, *d}
		err = d.apply(to, model.Expected)
	}
	if d.Allowed && (d.begun || why == toBegin && c.Plan.UsesCalendar) {
		d.pending = newPending(hold.New(l.stores, &q))
	}
	if model != nil && why == toBegin {
		l.follow(d, &q)
	}
	record.addBudgets(d, &q)
	return err
}

// ask has the store answer q, once the request has waited if it is to.
func (l *Limiter) ask(ctx context.Context, r *Request, to *plan.Target, d *Decision, q *store.Query, why purpose) (model *wait.Model, err error) {
	var terms wait.Terms
	if to.Waits && why != toPeek && l.stores.CanWait() {
		terms = wait.Terms{ForLimits: r.Wait, Begun: why == toBegin, Gone: ctx.Done(), Before: r.BeforeWait}
	}
	if d.begun || r.Wait && l.stores.Shared() {
		// Had the store charged a caller who no longer waited for its answer, nobody would know.
		ctx = context.WithoutCancel(ctx)
	}
	if d.begun {
		q.Place, q.Lease = rand.Uint64(), hold.Lease(l.stores)
	}
	if to.Waits || to.NeedsFinish {
		var waiting wait.Result
		waiting, err = wait.Decide(ctx, l.stores, to, q, terms)
		d.Waited, d.held, model = waiting.Waited, waiting.Waited.Milliseconds(), waiting.Model
	} else {
		err = l.stores.Decide(ctx, q)
	}
	d.at, d.seq, d.Fallback = q.Now, q.Seq, q.Fallback
	return model, err
}
