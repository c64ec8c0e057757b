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
	for b, key := range l.ownKeys(who) {
		if err := l.reset(ctx, b, key); err != nil {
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
	return l.reset(ctx, b, key)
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

func (l *Limiter) reset(ctx context.Context, b *plan.Budget, key []byte) error {
	q, names := new(store.Query), map[string]bool{}
	for _, g := range b.Groups {
		if name := g.Stored.StoredName(); !names[name] {
			names[name] = true
			q.Add(key, store.Item{Budget: g.Stored})
		}
	}
	if b.Kind == EdgeBudget {
		return l.stores.Edge.Reset(ctx, q)
	}
	return l.stores.Reset(ctx, q)
}
