package weir

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/memstore"
	"github.com/weir/weir/internal/engine/store"
)

// A Usage is what a principal has left under one limit.
type Usage struct {
	Category string
	// Trial is set for a limit of the category's trial.
	Trial bool
	Limit Limit
	// Remaining and Reset are as in a [Decision], were this the only limit.
	Remaining int
	Reset     time.Duration
}

// Usage returns what a principal has left under every limit that counts it, by
// category and then period. An empty tier means the one that the policy
// assigns. It charges nothing, and leaves out the edge.
func (l *Limiter) Usage(ctx context.Context, who Principal, tier string) ([]Usage, error) {
	p := l.plan.Load()
	var d Decision
	p.identify(&d, &Request{Application: who.Application, Person: who.Person, Address: who.Address, Tier: tier})

	var all []Usage
	for _, name := range slices.Sorted(maps.Keys(p.categories)) {
		c := p.categories[name]
		for _, b := range []*budget{c.forTier(d.Tier).live, c.forTier(d.Tier).trial} {
			if b == nil || !c.counts {
				continue
			}
			for i := range b.limits {
				a, err := l.peekLimit(ctx, store.Principal(d.Principal), b, i)
				if err != nil {
					return nil, fmt.Errorf("%w: %w", ErrStoreUnavailable, err)
				}
				all = append(all, Usage{name, b.shared.Trial, b.limits[i].Limit, int(a.Live.Remaining), time.Duration(a.Live.Reset) * time.Millisecond})
			}
		}
	}
	return all, nil
}

func (l *Limiter) peekLimit(ctx context.Context, who store.Principal, b *budget, i int) (a store.Answer, err error) {
	if l.shared == nil {
		l.local.Decide(&who, &memstore.Query{Live: b.local.Only(i), Cost: 1, Now: l.clock.Now(), Peek: true}, &a)
		return a, nil
	}
	only := b.shared
	only.Rules = only.Rules[i : i+1]
	if !only.Trial {
		return l.shared.Decide(ctx, store.Query{Principal: who, Live: &only, Cost: 1, Peek: true})
	}
	a, err = l.shared.Decide(ctx, store.Query{Principal: who, Trial: &only, Cost: 1, Peek: true})
	a.Live = a.Trial
	return a, err
}
