package weir

import (
	"cmp"

	"github.com/weir/weir/internal/engine/store"
)

// A KeyQuota is one quota that a key is under. It is for weir's own ledger, which
// restores the count if a store has lost it.
type KeyQuota struct {
	Limit Limit
	// Floor has the key and the rule as the stores know them.
	Floor store.Floor
}

// Quotas returns those that a key of a budget is under now, by rising period. They can depend
// on more than the key, so give the identity of a recent request. It touches no store.
func (l *Limiter) Quotas(budget string, key Key, latest Identity) (all []KeyQuota) {
	c, overrides := l.lookUp(&Request{
		Application: latest.Application, Person: latest.Person, Address: key.Address, Values: cmp.Or(latest.Values, key.Values),
		Tier: l.tierFor(&Request{Application: latest.Application, Tier: latest.Tier}),
	})
	b := c.Plan.BudgetNamed(budget)
	if b == nil {
		return nil
	}
	quotas := b.QuotasFor(c.Tier, overrides)
	stored, ok := c.Plan.WriteKey(b, key)
	if quotas == nil || !ok {
		return nil
	}
	for i := range quotas.Limits {
		all = append(all, KeyQuota{quotas.Limits[i].Limit, store.Floor{Budget: quotas.Stored.Only(i), Key: stored}})
	}
	return all
}
