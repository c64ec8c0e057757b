package node

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/envoyconf"
)

// decisionCounters finds a decision's series without hashing its labels. It
// holds only the names in one policy, so callers cannot add series.
type decisionCounters struct {
	metrics    *metrics
	categories map[string]map[string]*outcomeCounters // and then by tier
	budgets    map[string]*budgetCounters
}

// outcomeCounters has a slot for each outcome and cause. Most
// pairs never occur, so a slot gets its series when it is first needed.
type outcomeCounters [weir.WouldRefuse + 1][weir.ByIdentity + 1]atomic.Pointer[prometheus.Counter]

// budgetCounters are those of one named budget.
type budgetCounters struct {
	*weir.BudgetInfo
	limit, trial [weir.WouldRefuse + 1]prometheus.Counter // nil for what cannot happen
	skipped      prometheus.Counter

	// These count from when the policy was loaded. The last two are the monitor's.
	hadKey        atomic.Bool
	lackedKey     atomic.Int64
	firstSkipSeen time.Time
	warned        bool
}

func newDecisionCounters(m *metrics, file *config.File) *decisionCounters {
	tiers := slices.AppendSeq(append(file.Tiers(), ""), maps.Keys(file.Policy.Assign))
	if file.Verification != nil {
		tiers = append(tiers, file.Verification.Tier)
	}
	c := &decisionCounters{metrics: m, categories: map[string]map[string]*outcomeCounters{}, budgets: map[string]*budgetCounters{}}
	addCategory := func(name string) {
		c.categories[name] = map[string]*outcomeCounters{}
		for _, tier := range tiers {
			c.categories[name][tier] = &outcomeCounters{}
		}
	}
	addCategory("")
	for _, b := range file.Envoy.Budgets() {
		if b.Kind == weir.CategoryBudget {
			addCategory(b.Name)
			c.expect(b.Name, "")
		}
	}
	for i, b := range file.Budgets {
		switch b.Kind {
		case weir.CategoryBudget:
			addCategory(b.Name)
			// A series that starts at zero shows its first event to rate().
			for tier := range b.Limits {
				c.expect(b.Name, tier)
			}
		case weir.NamedBudget:
			counters := &budgetCounters{BudgetInfo: &file.Budgets[i], skipped: m.budgetSkips.WithLabelValues(b.Name)}
			for outcome := weir.Allowed; outcome <= weir.WouldRefuse; outcome++ {
				counters.limit[outcome] = m.budgetChecks.WithLabelValues(b.Name, outcome.String())
				if len(b.Trials) > 0 && outcome != weir.Refused {
					counters.trial[outcome] = m.budgetTrials.WithLabelValues(b.Name, outcome.String())
				}
			}
			c.budgets[b.Name] = counters
		}
	}
	return c
}

func (c *decisionCounters) expect(category, tier string) {
	c.counter(category, tier, weir.Allowed, 0)
	c.counter(category, tier, weir.Refused, weir.ByLimit)
	c.counter(category, tier, weir.WouldRefuse, weir.ByLimit)
}

func (c *decisionCounters) count(r *weir.Record) {
	d := &r.Decision
	switch r.Kind {
	case weir.Requested:
		c.counter(d.Category, d.Tier, d.Outcome, d.By).Inc()
		for i := range r.Budgets {
			if b := c.budgets[r.Budgets[i].Budget]; b != nil { // a ticket may come from another policy
				b.count(&r.Budgets[i])
			}
		}
	case weir.EnvoyCall:
		c.counter(d.Category, "", d.Outcome, d.By).Inc()
		c.metrics.envoyCalls.WithLabelValues(strings.TrimPrefix(d.Category, envoyconf.Prefix), d.Outcome.String()).Inc()
		for _, rule := range r.Budgets {
			c.metrics.envoyRules.WithLabelValues(strings.TrimPrefix(rule.Budget, envoyconf.Prefix), rule.Limit.String()).Inc()
		}
	}
}

func (b *budgetCounters) count(check *weir.BudgetRecord) {
	if check.LacksKey {
		b.skipped.Inc()
	}
	if check.LacksKey || check.Key.StandIn {
		b.lackedKey.Add(1)
	}
	for _, counter := range [...]prometheus.Counter{b.limit[check.Limit], b.trial[check.Trial]} {
		if counter == nil {
			continue
		}
		counter.Inc()
		if !check.Key.StandIn && !b.hadKey.Load() {
			b.hadKey.Store(true)
		}
	}
}

func (c *decisionCounters) counter(category, tier string, outcome weir.Outcome, by weir.Cause) prometheus.Counter {
	tiers := c.categories[category]
	if tiers == nil {
		category, tiers = "", c.categories[""]
	}
	outcomes := tiers[tier]
	if outcomes == nil {
		tier, outcomes = "", tiers[""]
	}
	slot := &outcomes[outcome][by]
	if counter := slot.Load(); counter != nil {
		return *counter
	}
	counter := c.metrics.decisions.WithLabelValues(category, tier, outcome.String(), by.String())
	slot.Store(&counter)
	return counter
}
