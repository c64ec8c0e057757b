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

// decisionCounters count the decisions under one policy. Only its own names become
// labels, so callers cannot add series.
type decisionCounters struct {
	metrics           *metrics
	categories, tiers map[string]bool
	budgets           map[string]*keyWatch
}

// A keyWatch notes, from when the policy was loaded, whether requests have a named budget's key.
type keyWatch struct {
	*weir.BudgetInfo
	hadKey    atomic.Bool
	lackedKey atomic.Int64
	// These are the monitor's.
	firstSkipSeen time.Time
	warned        bool
}

// newDecisionCounters starts the usual series at zero, which shows their first event to rate().
func newDecisionCounters(m *metrics, file *config.File) *decisionCounters {
	c := &decisionCounters{metrics: m, categories: map[string]bool{}, tiers: map[string]bool{}, budgets: map[string]*keyWatch{}}
	for _, tier := range slices.AppendSeq(file.Tiers(), maps.Keys(file.Policy.Assign)) {
		c.tiers[tier] = true
	}
	if file.Verification != nil {
		c.tiers[file.Verification.Tier] = true
	}
	for _, b := range file.Shown() {
		if b.Kind != weir.CategoryBudget {
			continue
		}
		c.categories[b.Name] = true
		for _, tier := range slices.AppendSeq([]string{""}, maps.Keys(b.Limits)) {
			c.counter(b.Name, tier, weir.Allowed, 0)
			c.counter(b.Name, tier, weir.Refused, weir.ByLimit)
			c.counter(b.Name, tier, weir.WouldRefuse, weir.ByLimit)
		}
	}
	for _, b := range file.Budgets {
		if b.Kind != weir.NamedBudget {
			continue
		}
		c.budgets[b.Name] = &keyWatch{BudgetInfo: &b}
		m.budgetSkips.WithLabelValues(b.Name)
		for outcome := weir.Allowed; outcome <= weir.WouldRefuse; outcome++ {
			m.budgetChecks.WithLabelValues(b.Name, outcome.String())
			if len(b.Trials) > 0 && outcome != weir.Refused {
				m.budgetTrials.WithLabelValues(b.Name, outcome.String())
			}
		}
	}
	return c
}

func (c *decisionCounters) count(r *weir.Record) {
	d := &r.Decision
	switch r.Kind {
	case weir.Requested:
		c.counter(d.Category, d.Tier, d.Outcome, d.By).Inc()
		for i := range r.Budgets {
			c.countBudget(&r.Budgets[i])
		}
	case weir.EnvoyCall:
		c.counter(d.Category, "", d.Outcome, d.By).Inc()
		c.metrics.envoyCalls.WithLabelValues(strings.TrimPrefix(d.Category, envoyconf.Prefix), d.Outcome.String()).Inc()
		for _, rule := range r.Budgets {
			c.metrics.envoyRules.WithLabelValues(strings.TrimPrefix(rule.Budget, envoyconf.Prefix), rule.Limit.String()).Inc()
		}
	}
}

func (c *decisionCounters) countBudget(check *weir.BudgetRecord) {
	watch := c.budgets[check.Budget]
	if watch == nil { // it is no named budget, or a ticket has it from another policy
		return
	}
	if check.LacksKey {
		c.metrics.budgetSkips.WithLabelValues(check.Budget).Inc()
	}
	if check.Limit != 0 {
		c.metrics.budgetChecks.WithLabelValues(check.Budget, check.Limit.String()).Inc()
	}
	if check.Trial != 0 {
		c.metrics.budgetTrials.WithLabelValues(check.Budget, check.Trial.String()).Inc()
	}
	if check.LacksKey || check.Key.StandIn {
		watch.lackedKey.Add(1)
	} else if check.Limit != 0 || check.Trial != 0 {
		watch.hadKey.Store(true)
	}
}

func (c *decisionCounters) counter(category, tier string, outcome weir.Outcome, by weir.Cause) prometheus.Counter {
	if !c.categories[category] {
		category = ""
	}
	if !c.tiers[tier] {
		tier = ""
	}
	return c.metrics.decisions.WithLabelValues(category, tier, outcome.String(), by.String())
}
