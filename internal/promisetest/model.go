package promisetest

import (
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/storetest"
)

// A summary is what the model says of a decision.
type summary struct {
	Outcome           weir.Outcome
	By                weir.Cause
	Remaining         int
	Reset, RetryAfter time.Duration
	// Checks has what each budget, and then its trial, made of the request alone.
	Checks [4][2]weir.Outcome
}

// A check is one set of limits that a request meets.
type check struct {
	budget  int
	trial   bool
	mode    weir.Mode
	key     string
	limits  []weir.Limit
	stored  *store.Budget
	verdict algorithm.Verdict
}

func (c *check) fails() bool { return c.verdict.Result != algorithm.Pass }

// checksOf returns what a call meets.
func checksOf(budgets []*drawnBudget, r call) (checks []*check) {
	for i, b := range budgets {
		key, applies := "", b.mode != weir.Off
		for _, part := range b.per {
			key += r.parts[part] + " "
			if r.parts[part] == "" {
				key += "stand-in " + r.parts["principal"]
				applies = applies && !strings.HasPrefix(part, "query.") && !strings.HasPrefix(part, "path.") && !strings.HasPrefix(part, "header.")
			}
		}
		limits, listed := b.tiers[r.Tier]
		if !listed {
			limits = b.tiers[""]
		}
		for n, limits := range [][]weir.Limit{limits, b.trial} {
			c := &check{budget: i, trial: n == 1, mode: b.mode, key: key, limits: limits, stored: &store.Budget{Name: b.name, Trial: n == 1}}
			for _, l := range limits {
				rule := storetest.Rule(storetest.Kinds[string(b.algorithm)], int64(l.Count), l.Period.Milliseconds())
				if l.Burst > 0 {
					rule.Capacity = int64(l.Burst)
				}
				c.stored.Rules = append(c.stored.Rules, rule)
			}
			if applies && limits != nil {
				checks = append(checks, c)
			}
		}
	}
	return checks
}

// decide follows the manual's words, one budget at a time, and knows nothing of
// queries or groups. It also returns the limits that could be the deciding one.
func decide(m *storetest.Model, budgets []*drawnBudget, r call, now int64, peek bool) (want summary, deciding []weir.Limit) {
	checks, cost, e := checksOf(budgets, r), int64(max(r.Cost, 1)), algorithm.Event{Now: now}
	for _, c := range checks {
		c.verdict = m.Verdict(c.stored, c.key, cost, e, false)
	}
	for _, c := range checks {
		// It is charged if it passes, as does every other budget that is enforced,
		// and, unless it is enforced itself, every other that is in shadow.
		stopped := c.fails() || slices.ContainsFunc(checks, func(other *check) bool {
			return other.fails() && !other.trial && other.budget != c.budget && (other.mode == weir.Enforce || c.mode == weir.Shadow)
		})
		if !stopped && !peek {
			c.verdict = m.Verdict(c.stored, c.key, cost, e, true)
		}
	}

	var enforced, shadow, trials []*check
	for _, c := range checks {
		class, alone, column := &shadow, weir.WouldRefuse, 0
		if c.trial {
			class, column = &trials, 1
		} else if c.mode == weir.Enforce {
			class, alone = &enforced, weir.Refused
		}
		*class = append(*class, c)
		if !c.fails() {
			alone = weir.Allowed
		}
		want.Checks[c.budget][column] = alone
	}
	fail := func(class []*check) bool { return slices.ContainsFunc(class, (*check).fails) }
	class := enforced
	want.Outcome = weir.WouldRefuse
	switch {
	case fail(enforced):
		want.Outcome, want.By = weir.Refused, weir.ByLimit
	case fail(shadow):
		want.By, class = weir.ByLimit, shadow
	case fail(trials):
		want.By, class = weir.ByTrial, trials
	default:
		want.Outcome = weir.Allowed
		if len(enforced) == 0 {
			class = shadow
		}
	}

	least := int64(algorithm.MaxQuota)
	for _, c := range class {
		least = min(least, c.verdict.Remaining)
		want.Remaining = int(least)
	}
	for _, c := range class {
		if reset := time.Duration(c.verdict.Reset) * time.Millisecond; (c.fails() || !fail(class) && c.verdict.Remaining == least) && reset >= want.Reset {
			if reset > want.Reset {
				deciding = nil
			}
			want.Reset, deciding = reset, append(deciding, c.limits[c.verdict.Rule])
		}
	}
	if fail(class) {
		want.RetryAfter = want.Reset
	}
	return want, deciding
}
