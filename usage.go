package weir

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
)

// A Usage is what one key has left under one limit.
type Usage struct {
	// Category is the name of the category, or Budget that of the named budget.
	Category, Budget string
	Key              Key
	// Trial is set for a limit of the trial.
	Trial bool
	Limit Limit
	// Remaining and Reset are as in a [Decision], were this the only limit.
	Remaining int
	Reset     time.Duration
}

// Usage is [Limiter.UsageOf] for a principal. An empty tier means the one that
// the policy assigns.
func (l *Limiter) Usage(ctx context.Context, who Principal, tier string) ([]Usage, error) {
	return l.UsageOf(ctx, Request{Application: who.Application, Person: who.Person, Address: who.Address, Tier: tier})
}

// UsageOf returns what a caller has left under every limit that counts it, in
// the categories and then in the named budgets that r has a key in, whatever its
// route. A stand-in is listed once it has spent something, since r may only be
// missing what the caller has. It charges nothing, leaves out the edge, and does not call r.Identify.
func (l *Limiter) UsageOf(ctx context.Context, r Request) ([]Usage, error) {
	all, q := l.usageQuery(&r, false)
	if err := l.stores.LookUp(ctx, q); err != nil {
		return nil, err
	}
	return withVerdicts(all, q), nil
}

// EdgeUsage returns what an address has left at this process's edge.
func (l *Limiter) EdgeUsage(address netip.Addr) []Usage {
	all, q := l.usageQuery(&Request{Address: address}, true)
	_ = l.stores.Edge.Decide(context.Background(), q) // it fails only where every decision does
	return withVerdicts(all, q)
}

// usageQuery returns a peek with an item for each limit, and a Usage for each item.
func (l *Limiter) usageQuery(r *Request, atEdge bool) (all []Usage, q *store.Query) {
	c, overrides := l.lookUp(r)
	q = &store.Query{Peek: true}
	q.Now = l.stores.Clock.Wall()
	for _, b := range c.Plan.Budgets {
		key, ok := c.Key(b)
		if !ok || b.Mode == Off || (b.Kind == EdgeBudget) != atEdge {
			continue
		}
		u := Usage{Category: b.Name}
		if b.Kind == NamedBudget {
			u = Usage{Budget: b.Name}
		}
		u.Key, _ = b.ReadKey(key)
		limits := b.LimitsFor(c.Tier, overrides)
		for _, g := range slices.Concat(limits.Live, limits.Trial) {
			for i, rule := range g.Stored.Rules {
				q.Add(key, store.Item{Budget: g.Stored.With(rule), Cost: 1})
				u.Trial, u.Limit = g.Stored.Trial, g.Limits[i].Limit
				all = append(all, u)
			}
		}
	}
	return all, q
}

func withVerdicts(all []Usage, q *store.Query) []Usage {
	for i, it := range q.Items {
		all[i].Remaining = int(it.Verdict.Remaining)
		all[i].Reset = time.Duration(it.Verdict.Reset) * time.Millisecond
	}
	spentIn := func(budget string) bool {
		return slices.ContainsFunc(all, func(u Usage) bool { return u.Budget == budget && u.Remaining < cmp.Or(u.Limit.Burst, u.Limit.Count) })
	}
	return slices.DeleteFunc(slices.Clone(all), func(u Usage) bool { return u.Key.StandIn && !spentIn(u.Budget) })
}

// lookUp works out whom r is from, for anything but a decision.
func (l *Limiter) lookUp(r *Request) (*plan.Caller, []*plan.Override) {
	var d Decision
	var c plan.Caller
	_, _, _ = l.route(r, &d, &c) // with an unknown category there is no route
	return &c, d.identify(&c, r, r.Tier, nil)
}
