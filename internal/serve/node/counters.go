package node

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

// decisionCounters finds a decision's series without hashing its labels. It
// holds only the names in one policy, so callers cannot add series.
type decisionCounters struct {
	vec        *prometheus.CounterVec
	categories map[string]*categoryCounters
}

type categoryCounters struct {
	name  string
	tiers map[string]*outcomeCounters
}

// outcomeCounters has a slot for each outcome and cause. Most pairs never
// occur, so a slot gets its series when it is first needed.
type outcomeCounters [weir.WouldRefuse + 1][weir.ByStore + 1]atomic.Pointer[prometheus.Counter]

func newDecisionCounters(vec *prometheus.CounterVec, file *config.File) *decisionCounters {
	tiers := namedTiers(file)
	c := &decisionCounters{vec: vec, categories: map[string]*categoryCounters{}}
	add := func(name string) {
		category := &categoryCounters{name, map[string]*outcomeCounters{"": {}}}
		for tier := range tiers {
			category.tiers[tier] = &outcomeCounters{}
		}
		c.categories[name] = category
	}
	add("")
	for name, category := range file.Policy.Categories {
		add(name)
		// A series that starts at zero shows its first event to rate().
		c.expect(name, "")
		for tier := range category.Tiers {
			c.expect(name, tier)
		}
	}
	return c
}

func namedTiers(file *config.File) map[string]bool {
	tiers := map[string]bool{}
	for _, category := range file.Policy.Categories {
		for tier := range category.Tiers {
			tiers[tier] = true
		}
		for tier := range category.Trial.Tiers {
			tiers[tier] = true
		}
	}
	for tier := range file.Policy.Assign {
		tiers[tier] = true
	}
	if file.Verification != nil {
		tiers[file.Verification.Tier] = true
	}
	return tiers
}

func (c *decisionCounters) expect(category, tier string) {
	c.counter(category, tier, weir.Allowed, 0)
	c.counter(category, tier, weir.Refused, weir.ByLimit)
	c.counter(category, tier, weir.WouldRefuse, weir.ByLimit)
}

func (c *decisionCounters) count(d *weir.Decision) {
	c.counter(d.Category, d.Tier, d.Outcome, d.By).Inc()
}

func (c *decisionCounters) counter(categoryName, tier string, outcome weir.Outcome, by weir.Cause) prometheus.Counter {
	category := c.categories[categoryName]
	if category == nil {
		category = c.categories[""]
	}
	outcomes := category.tiers[tier]
	if outcomes == nil {
		tier, outcomes = "", category.tiers[""]
	}
	slot := &outcomes[outcome][by]
	if counter := slot.Load(); counter != nil {
		return *counter
	}
	counter := c.vec.WithLabelValues(category.name, tier, outcome.String(), by.String())
	slot.Store(&counter)
	return counter
}
