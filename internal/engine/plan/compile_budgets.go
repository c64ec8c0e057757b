package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/policy"
)

const (
	edgeName = "edge"
	// MaxBudgets is the most that one request meets. With a trial for each they
	// take all of a query's groups.
	MaxBudgets  = 16
	maxKeyParts = 8
	maxWait     = 5 * time.Minute
	// unsettledFor is how long a reserve can count as unsettled, which is as long as a ticket lasts.
	unsettledFor = 10 * time.Minute
)

// The built-in categories are those of the routes that weir serves itself. They
// meet the edge and a limit of their own, and none of the policy's budgets.
const (
	OwnCategory   = "weir:own" // an owner's requests for verification
	UsageCategory = "weir:usage"
)

// builtInLimits are apart from the API's, so that a caller who has spent those can
// still see that and ask for more. They are enforced whatever the mode, since
// their routes reach the database or the store.
var builtInLimits = map[string]string{OwnCategory: "60/minute", UsageCategory: "1200/minute"}

// BuiltIn reports whether a category is one of weir's own.
func BuiltIn(category string) bool { return category == OwnCategory || category == UsageCategory }

func (c *compiler) compileBudgets() {
	p := &c.Policy
	e := p.Edge
	edge := c.budget(field{edgeName}, edgeName, policy.EdgeBudget, policy.Budget{
		Limit: e.Limit, Trial: policy.Trial{Limit: e.Trial}, Mode: e.Mode, Algorithm: e.Algorithm, Per: []string{"address"}, WhenMissing: policy.Skip,
	})
	if len(edge.Groups) > 0 {
		c.Budgets = append(c.Budgets, edge)
		c.edgeBudget = edge
	}
	for _, name := range slices.Sorted(maps.Keys(p.Categories)) {
		in := p.Categories[name]
		c.addBudget(field{"categories", name}, name, policy.CategoryBudget, policy.Budget{
			Limit: in.Limit, Tiers: in.Tiers, Trial: in.Trial, Mode: in.Mode, Algorithm: in.Algorithm, Pinned: in.Pinned,
			Wait: in.Wait, Metered: in.Metered, OnStoreFailure: in.OnStoreFailure, Categories: []string{name},
		})
	}
	for _, name := range slices.Sorted(maps.Keys(p.Budgets)) {
		f, in := field{"budgets", name}, p.Budgets[name]
		switch {
		case c.byName[name] != nil:
			c.fail(f, "a category has this name too, and they share one set of names: rename one")
		case name == edgeName || name == DefaultCategory || builtInLimits[name] != "":
			c.fail(f, "weir has its own use for the name %q: choose another", name)
		default:
			c.addBudget(f, name, policy.NamedBudget, in)
		}
		if in.Categories != nil && len(in.Categories) == 0 {
			c.fail(f.in("categories"), "is empty, so no request would meet the budget: list some, or remove it to mean all")
		}
		for i, category := range in.Categories {
			if _, ok := p.Categories[category]; !ok && category != DefaultCategory {
				c.fail(f.in("categories", strconv.Itoa(i)), "%.80q is not a category: add it under categories", category)
			}
		}
	}
	for name, limit := range builtInLimits {
		c.builtIn = append(c.builtIn, c.budget(nil, name, policy.CategoryBudget, policy.Budget{Limit: limit, Mode: policy.Enforce, Algorithm: policy.FixedWindow, OnStoreFailure: policy.FailLocal}))
	}
}

func (c *compiler) addBudget(f field, name string, kind policy.BudgetKind, in policy.Budget) {
	c.checkName(f, name)
	b := c.budget(f, name, kind, in)
	c.Budgets = append(c.Budgets, b)
	c.byName[name] = b
}

// budget is the one place where a budget's defaults are worked out.
func (c *compiler) budget(f field, name string, kind policy.BudgetKind, in policy.Budget) *Budget {
	in.Mode, in.Algorithm = c.modeAndAlgorithm(f, in.Mode, c.Policy.Mode, in.Algorithm, c.Policy.Algorithm)
	in.OnStoreFailure = oneOf(c, f.in("on_store_failure"), in.OnStoreFailure, c.Policy.OnStoreFailure, policy.FailLocal, policy.FailAllow, policy.FailRefuse)
	in.WhenMissing = oneOf(c, f.in("when_missing"), in.WhenMissing, policy.StandIn, policy.StandIn, policy.Skip)
	b := &Budget{
		BudgetInfo: policy.BudgetInfo{Name: name, Kind: kind, Budget: in, Limits: map[string][]policy.Limit{}, Trials: map[string][]policy.Limit{}},
		Enforced:   in.Mode == policy.Enforce, tiers: map[string]*TierLimits{}, style: c.style,
	}
	c.UsesCalendar = c.UsesCalendar || b.Metered
	c.compileKey(f.in("per"), b)

	trialField := f.in("trial", "limit")
	if kind == policy.EdgeBudget {
		trialField, in.Limit = f.in("trial"), cmp.Or(in.Limit, "unlimited")
	}
	b.base.Live = c.limits(f.in("limit"), b, in.Limit, "", false)
	b.Limits[""] = b.base.Live.List()
	if in.Trial.Limit != "" || len(in.Trial.Tiers) > 0 {
		b.base.Trial = c.limits(trialField, b, in.Trial.Limit, "", true)
		b.Trials[""] = b.base.Trial.List()
	}
	for _, tier := range slices.Sorted(maps.Keys(in.Tiers)) {
		f := f.in("tiers", tier)
		c.checkName(f, tier)
		b.tiers[tier] = &TierLimits{c.limits(f, b, in.Tiers[tier], tier, false), b.base.Trial}
		b.Limits[tier] = b.tiers[tier].Live.List()
	}
	for _, tier := range slices.Sorted(maps.Keys(in.Trial.Tiers)) {
		f := f.in("trial", "tiers", tier)
		c.checkName(f, tier)
		b.tiers[tier] = &TierLimits{b.LimitsFor(tier, nil).Live, c.limits(f, b, in.Trial.Tiers[tier], tier, true)}
		b.Trials[tier] = b.tiers[tier].Trial.List()
	}
	b.quickestTier = b.findQuickestTier()
	if b.Wait < 0 || b.Wait > maxWait {
		c.fail(f.in("wait"), "%v is not a wait that callers would sit through: use up to 5m", b.Wait)
	}
	if b.Settle != nil {
		c.checkSettle(f.in("settle"), b)
		b.unsettled, b.unsettledInTrial = b.addUnsettled(false), b.addUnsettled(true)
	}
	return b
}

// addUnsettled adds a group that counts a key's requests while they hold a reserve.
func (b *Budget) addUnsettled(trial bool) *Group {
	if trial && len(b.Trials) == 0 {
		return nil
	}
	g := &Group{Budget: b, Kind: policy.PerPeriod, CountsUnsettled: true}
	rule := algorithm.Rule{Kind: algorithm.Window, Count: algorithm.MaxCount, Capacity: algorithm.MaxCount, Period: unsettledFor.Milliseconds()}
	g.Stored = &store.Budget{Name: b.Name + "/unsettled", Trial: trial, Per: b.Parts, Common: b.Parts, Refunds: true, Owner: g, Rules: []algorithm.Rule{rule}}
	b.Groups = append(b.Groups, g)
	return g
}

func (c *compiler) checkSettle(f field, b *Budget) {
	s := b.Settle
	switch {
	case s.Reserve == nil:
	case *s.Reserve < 0 || *s.Reserve > algorithm.MaxCount:
		c.fail(f.in("reserve"), "%d is not a reserve: use 0 to 1,000,000,000", *s.Reserve)
	case !b.admits(1):
		c.fail(f.in("reserve"), "a reserve of %d can never fit the limits: lower it, or raise them", *s.Reserve)
	}
	if len(s.From) > maxSources {
		c.fail(f.in("from"), "has %d sources, and the most is %d", len(s.From), maxSources)
	}
	for i, text := range s.From {
		source, err := ParseSource(text)
		b.ReadsTokens = b.ReadsTokens || source.LLM
		switch f := f.in("from", strconv.Itoa(i)); {
		case err != nil:
			c.fail(f, "%w", err)
		case source.LLM && len(s.From) > 1:
			c.fail(f, "llm reads all of an answer's tokens, so it cannot go with other sources: remove it, or them")
		case slices.Contains(s.From[:i], text):
			c.fail(f, "%s is listed twice, and would count twice: keep one", text)
		}
	}
	for i, status := range s.KeepOn {
		if status < 100 || status > 599 {
			c.fail(f.in("keep_on", strconv.Itoa(i)), "%d is not a status: use 100 to 599", status)
		}
	}
}

func (c *compiler) compileKey(f field, b *Budget) {
	written := b.Per
	switch {
	case written == nil:
		written = []string{"principal"}
	case len(written) == 0:
		c.fail(f, "is empty: list the parts of the key, or write everyone")
	case len(written) > maxKeyParts:
		c.fail(f, "has %d parts, and a key can have at most %d", len(written), maxKeyParts)
	}
	b.Per = nil
	var stored []string
	for i, text := range written {
		part, err := keypart.Parse(text)
		switch f := f.in(strconv.Itoa(i)); {
		case err != nil:
			c.fail(f, "%w", err)
			continue
		case slices.Contains(b.Per, part.String()):
			c.fail(f, "%s is listed twice: keep one", part)
		case part.Source == keypart.Everyone && len(written) > 1:
			c.fail(f, "everyone means one count for all, so it cannot go with other parts: remove it, or them")
		}
		b.Per = append(b.Per, part.String())
		if part.Source != keypart.Everyone {
			stored = append(stored, part.String())
		}
		switch part.Source {
		case keypart.Everyone:
		case keypart.Principal:
			b.key.principal = true
		case keypart.Application:
			b.key.application = true
		case keypart.Person:
			b.key.person = true
		default:
			b.key.others = append(b.key.others, newKeyPart(part))
		}
		if part.Hashed() && !slices.Contains(c.hashed, newKeyPart(part)) {
			c.hashed = append(c.hashed, newKeyPart(part))
		}
	}
	slices.SortFunc(b.key.others, func(x, y keyPart) int { return cmp.Compare(x.String(), y.String()) })
	b.Parts = store.JoinParts(stored...)
}

// limits compiles the limits of one tier of a budget, or of its trial.
func (c *compiler) limits(f field, b *Budget, text, tier string, trial bool) LimitSet {
	limits, err := policy.ParseLimits(text)
	if err != nil {
		c.fail(f, "%w", err)
	}
	slices.SortFunc(limits, func(a, b policy.Limit) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Period, b.Period))
	})
	var set LimitSet
	for _, l := range c.style.Limits(b.Name, limits) {
		switch {
		case l.Burst > 0 && b.Algorithm != policy.TokenBucket:
			c.fail(f, `%q has a burst, which only token-bucket has: set that algorithm, or join two limits as in "40/second;600/minute"`, l)
		case l.Kind != policy.PerPeriod && b.Kind == policy.EdgeBudget:
			c.fail(f, `the edge takes only limits per period, such as "20/second": put %q in a budget with "per: address"`, l)
		}
		if len(set) == 0 || set[len(set)-1].Kind != l.Kind {
			g := &Group{Budget: b, Kind: l.Kind, CountsRequests: l.Kind != policy.InFlight && b.Settle == nil}
			g.Stored = &store.Budget{
				Name: b.Name, Trial: trial, Tier: tier, Per: b.Parts, Common: b.Parts, Owner: g,
				Refunds: l.Kind == policy.Quota || l.Kind == policy.PerPeriod && b.Settle != nil,
			}
			set = append(set, g)
		}
		g := set[len(set)-1]
		g.Limits = append(g.Limits, l)
		g.Stored.Rules = append(g.Stored.Rules, c.rule(l.Limit, b.Algorithm))
		c.UsesCalendar = c.UsesCalendar || l.Kind == policy.Quota
		if l.Kind == policy.Quota && !trial && !slices.Contains(b.QuotaPeriods, l.Period) {
			b.Metered = true
			b.QuotaPeriods = append(b.QuotaPeriods, l.Period)
			slices.SortFunc(b.QuotaPeriods, func(x, y time.Duration) int { return cmp.Compare(y, x) })
		}
		b.needsFinish = b.needsFinish || !g.CountsRequests
	}
	b.Groups = append(b.Groups, set...)
	return set
}

// rule returns a limit as the stores take it.
func (c *compiler) rule(l policy.Limit, a policy.Algorithm) algorithm.Rule {
	r := algorithm.Rule{Kind: kinds[a], Count: int64(l.Count), Capacity: int64(cmp.Or(l.Burst, l.Count)), Period: l.Period.Milliseconds()}
	switch l.Kind {
	case policy.Quota:
		r.Kind, r.Zone = algorithm.Quota, c.Zone
	case policy.InFlight:
		r.Kind, r.Period = algorithm.InFlight, time.Second.Milliseconds()
	}
	return r
}

// listStored comes before the overrides, whose limits could be many. It leaves out
// weir's own routes, which are rare.
func (c *compiler) listStored() {
	for _, b := range c.Budgets {
		for _, g := range b.Groups {
			switch {
			case b.Mode == policy.Off:
			case b.Kind == policy.EdgeBudget:
				c.StoredAtEdge = append(c.StoredAtEdge, g.Stored)
			default:
				c.Stored = append(c.Stored, g.Stored)
			}
		}
	}
}

// findCommonParts works out, for the budgets that are charged together or by
// way of others, the parts that all their keys have.
func (c *compiler) findCommonParts(targets []*Target) {
	common := map[*Budget]store.Parts{}
	for _, b := range c.Budgets {
		common[b] = b.Parts
	}
	for changed := true; changed; {
		changed = false
		for _, to := range targets {
			for _, a := range to.Budgets {
				for _, b := range to.Budgets {
					if shared := common[a].Shared(common[b]); shared != common[a] {
						common[a], changed = shared, true
					}
				}
			}
		}
	}
	for b, parts := range common {
		b.SpreadBy = parts.Names()
		for _, g := range b.Groups {
			g.Stored.Common = parts
		}
	}
}
