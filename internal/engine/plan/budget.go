package plan

import (
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/answer"
	"github.com/weir/weir/internal/engine/line"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/policy"
)

// A Budget is a compiled edge, category or named budget.
type Budget struct {
	policy.BudgetInfo
	Enforced bool
	// Parts are what its keys are made of.
	Parts store.Parts
	// Groups has every group of limits that was compiled for it.
	Groups []*Group

	needsFinish  bool
	key          keyShape
	base         TierLimits
	tiers        map[string]*TierLimits
	quickestTier string
	mixtures     mixtures
	// These are nil unless it is settled.
	unsettled, unsettledInTrial *Group
	style                       *answer.Style
}

// TierLimits are what the requests of one tier face.
type TierLimits struct{ Live, Trial LimitSet }

// A LimitSet is limits that are charged together. Nil means unlimited.
type LimitSet []*Group

// A Group is those of a set's limits that a store counts in one way.
type Group struct {
	Stored *store.Budget
	Budget *Budget
	Limits []answer.Limit // by index in Stored.Rules
	Kind   policy.LimitKind
	// CountsRequests is false for places in flight and for a settled budget.
	CountsRequests bool
	// CountsUnsettled is set for a group that is no limit. It counts the requests that hold a reserve.
	CountsUnsettled bool
}

// GroupOf returns the Group that an item was made for.
func GroupOf(it *store.Item) *Group { return it.Budget.Owner.(*Group) }

// LineOf returns the line in which requests wait for an item to pass.
func LineOf(q *store.Query, it *store.Item) line.Name {
	return line.Name{Budget: GroupOf(it).Budget.Name, Trial: it.Budget.Trial, Key: string(q.Key(it))}
}

// IsFreeFor reports whether b leaves out a request with that method, which is empty if it is not known.
// A language model works only for a POST, and a GET of a stored answer repeats its tokens.
func (b *Budget) IsFreeFor(method string) bool {
	return b.ReadsTokens && method != "" && !strings.EqualFold(method, http.MethodPost)
}

// Reserve returns what a request of that cost is charged up front.
func (b *Budget) Reserve(cost int) int {
	if b.Settle != nil && b.Settle.Reserve != nil {
		return *b.Settle.Reserve
	}
	return cost
}

// CountsStatuses reports whether a settled budget has nothing but KeepOn, as one
// for failed logins does.
func (b *Budget) CountsStatuses() bool {
	return len(b.Settle.KeepOn) > 0 && len(b.Settle.From) == 0 && b.Settle.Reserve == nil
}

// LimitsFor returns what a request of a tier faces, given the overrides that match it.
// Each kind of limit follows the first of those that names it, or gives a tier that b lists.
func (b *Budget) LimitsFor(tier string, overrides []*Override) *TierLimits {
	if tier == "" && len(overrides) == 0 {
		return &b.base
	}
	ofTier, listed := b.tiers[tier]
	if !listed {
		ofTier = &b.base
	}
	m := mixture{tier: ofTier}
	for _, o := range overrides {
		for _, given := range o.limits {
			if given.budget == b {
				m.add(given.limits)
			}
		}
		if listed && o.Tier == tier {
			break
		}
	}
	if i := slices.IndexFunc(overrides, func(o *Override) bool { return o.MonthStarts != 0 }); i >= 0 {
		m.monthStarts = overrides[i].MonthStarts
	}
	if m == (mixture{tier: ofTier}) {
		return ofTier
	}
	return b.mixed(m)
}

// QuotasFor returns the quotas that count a caller's requests, or nil.
func (b *Budget) QuotasFor(tier string, overrides []*Override) *Group {
	if b.Mode == policy.Off || NoLimits(overrides) {
		return nil
	}
	return b.LimitsFor(tier, overrides).Live.of(policy.Quota)
}

// List returns the set's limits, by kind and rising period.
func (s LimitSet) List() (all []policy.Limit) {
	for _, g := range s {
		for i := range g.Limits {
			all = append(all, g.Limits[i].Limit)
		}
	}
	return all
}
