package weir

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
)

// Reset gives a principal a fresh start in every category, and in every named
// budget that counts it per principal or as a stand-in. For an address that includes the
// budgets per address, and this process's edge. To reset one, use [Limiter.ResetBudget].
func (l *Limiter) Reset(ctx context.Context, who Principal) error {
	return l.reset(ctx, l.keysToReset("", Request{Application: who.Application, Person: who.Person, Address: who.Address}), true)
}

// ResetBudget forgets what r's key has spent in one category or named budget,
// or at this process's "edge". It does not call r.Identify. The error is
// [ErrNoSuchKey] if there is no such budget, or r lacks a part of its key
// and has spent nothing as a stand-in.
func (l *Limiter) ResetBudget(ctx context.Context, name string, r Request) error {
	if err := l.checkHasKey(ctx, name, r); err != nil {
		return err
	}
	return l.reset(ctx, l.keysToReset(name, r), true)
}

// ResetRates is [Limiter.ResetBudget], except that the key's quotas stay spent.
// With no name it is [Limiter.Reset] of r's principal, likewise.
func (l *Limiter) ResetRates(ctx context.Context, name string, r Request) error {
	if name != "" {
		if err := l.checkHasKey(ctx, name, r); err != nil {
			return err
		}
	}
	return l.reset(ctx, l.keysToReset(name, r), false)
}

// ResetKeys returns, by budget, the keys that ResetBudget forgets. With no name it
// returns those that Reset forgets of r's principal.
func (l *Limiter) ResetKeys(name string, r Request) map[string]Key {
	all := map[string]Key{}
	for b, key := range l.keysToReset(name, r) {
		all[b.Name], _ = b.ReadKey(key)
	}
	return all
}

// keysToReset returns r's key in the named budget, or with no name the keys that are its principal's own.
func (l *Limiter) keysToReset(name string, r Request) map[*plan.Budget][]byte {
	if name == "" {
		who := l.plan.Load().Principal(r.Application, r.Person, r.Address)
		r = Request{Application: who.Application, Person: who.Person, Address: who.Address}
	}
	c, _ := l.lookUp(&r)
	keys := map[*plan.Budget][]byte{}
	for _, b := range c.Plan.Budgets {
		key, ok := c.Key(b)
		readable, _ := b.ReadKey(key)
		own := b.Parts == store.Principal || b.Parts == "address" && r.Address.IsValid() || readable.StandIn
		if ok && (name == "" && own || b == c.Plan.BudgetNamed(name)) {
			keys[b] = key
		}
	}
	return keys
}

// checkHasKey returns [ErrNoSuchKey] where [Limiter.ResetBudget] says.
func (l *Limiter) checkHasKey(ctx context.Context, name string, r Request) error {
	b := l.plan.Load().BudgetNamed(name)
	if b == nil {
		return fmt.Errorf("%w: the policy has no category or budget %.64q", ErrNoSuchKey, name)
	}
	key, ok := l.ResetKeys(name, r)[name]
	if key.StandIn {
		spent, err := l.UsageOf(ctx, r)
		if err != nil {
			return err
		}
		ok = slices.ContainsFunc(spent, func(u Usage) bool { return u.Budget == name })
	}
	if !ok {
		return fmt.Errorf("%w: %q is counted per %s, so give each of those", ErrNoSuchKey, name, b.Per)
	}
	return nil
}

func (l *Limiter) reset(ctx context.Context, keys map[*plan.Budget][]byte, withQuotas bool) error {
	var atEdge, others store.Query
	for b, key := range keys {
		q, names := &others, map[string]bool{}
		if b.Kind == EdgeBudget {
			q = &atEdge
		}
		for _, g := range b.Groups {
			name := g.Stored.StoredName()
			if !names[name] && (withQuotas || g.Kind != Quota) {
				names[name] = true
				q.Add(key, store.Item{Budget: g.Stored})
			}
		}
	}
	return errors.Join(l.stores.Edge.Reset(ctx, &atEdge), l.stores.Reset(ctx, &others))
}
