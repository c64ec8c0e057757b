package weir

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
)

// Reset gives a principal a fresh start in every category, and in every named
// budget that counts it per principal or as a stand-in. For an address that includes the
// budgets per address, and this process's edge. To reset one, use [Limiter.ResetBudget].
func (l *Limiter) Reset(ctx context.Context, who Principal) error {
	return l.resetOwn(ctx, who, true)
}

func (l *Limiter) resetOwn(ctx context.Context, who Principal, withQuotas bool) error {
	for b, key := range l.ownKeys(who) {
		if err := l.reset(ctx, b, key, withQuotas); err != nil {
			return err
		}
	}
	return nil
}

// ownKeys yields the keys that Reset forgets.
func (l *Limiter) ownKeys(who Principal) iter.Seq2[*plan.Budget, []byte] {
	c, _ := l.lookUp(&Request{Application: who.Application, Person: who.Person, Address: who.Address})
	isAddress := !who.Identified() && who.Address.IsValid()
	return func(yield func(*plan.Budget, []byte) bool) {
		for _, b := range c.Plan.Budgets {
			key, ok := c.Key(b)
			readable, _ := b.ReadKey(key)
			own := b.Parts == store.Principal || b.Parts == "address" && isAddress || readable.StandIn
			if ok && own && !yield(b, key) {
				return
			}
		}
	}
}

// ResetBudget forgets what r's key has spent in one category or named budget,
// or at this process's "edge". It does not call r.Identify. The error is
// [ErrNoSuchKey] if there is no such budget, or r lacks a part of its key
// and has spent nothing as a stand-in.
func (l *Limiter) ResetBudget(ctx context.Context, name string, r Request) error {
	return l.resetNamed(ctx, name, r, true)
}

// ResetRates is [Limiter.ResetBudget], except that the key's quotas stay spent.
// With no name it is [Limiter.Reset] of r's principal, likewise.
func (l *Limiter) ResetRates(ctx context.Context, name string, r Request) error {
	if name != "" {
		return l.resetNamed(ctx, name, r, false)
	}
	return l.resetOwn(ctx, Principal{Application: r.Application, Person: r.Person, Address: r.Address}, false)
}

func (l *Limiter) resetNamed(ctx context.Context, name string, r Request, withQuotas bool) error {
	b := l.plan.Load().BudgetNamed(name)
	if b == nil {
		return fmt.Errorf("%w: the policy has no category or budget %.64q", ErrNoSuchKey, name)
	}
	c, _ := l.lookUp(&r)
	key, ok := c.Key(b)
	if readable, _ := b.ReadKey(key); ok && readable.StandIn {
		spent, err := l.UsageOf(ctx, r)
		if err != nil {
			return err
		}
		ok = slices.ContainsFunc(spent, func(u Usage) bool { return u.Budget == b.Name })
	}
	if !ok {
		return fmt.Errorf("%w: %q is counted per %s, so give each of those", ErrNoSuchKey, b.Name, b.Per)
	}
	return l.reset(ctx, b, key, withQuotas)
}

// ResetKeys returns, by budget, the keys that ResetBudget forgets. With no name it
// returns those that Reset forgets of r's principal.
func (l *Limiter) ResetKeys(name string, r Request) map[string]Key {
	all := map[string]Key{}
	c, _ := l.lookUp(&r)
	if name == "" {
		for b, key := range l.ownKeys(c.Principal) {
			all[b.Name], _ = b.ReadKey(key)
		}
	} else if b := c.Plan.BudgetNamed(name); b != nil {
		if key, ok := c.Key(b); ok {
			all[b.Name], _ = b.ReadKey(key)
		}
	}
	return all
}

func (l *Limiter) reset(ctx context.Context, b *plan.Budget, key []byte, withQuotas bool) error {
	q, names := new(store.Query), map[string]bool{}
	for _, g := range b.Groups {
		name := g.Stored.StoredName()
		if !names[name] && (withQuotas || g.Kind != Quota) {
			names[name] = true
			q.Add(key, store.Item{Budget: g.Stored})
		}
	}
	switch {
	case len(q.Items) == 0:
		return nil
	case b.Kind == EdgeBudget:
		return l.stores.Edge.Reset(ctx, q)
	}
	return l.stores.Reset(ctx, q)
}
