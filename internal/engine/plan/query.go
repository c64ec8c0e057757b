package plan

import (
	"slices"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/policy"
)

// An Ask says what is put to a target's budgets.
type Ask struct {
	Cost int
	// Begun is set for a request that will be finished, and so takes places in flight.
	Begun bool
	// EnforcedOnly leaves out trials, and the budgets that are in shadow.
	EnforcedOnly bool
	// Preflight is set for a CORS preflight with no identity: see preflightLimits.
	Preflight bool
}

// Missed are the budgets of a target that got no item for want of a usable key.
type Missed struct {
	// LackKey has a bit for each budget whose key the request lacks a part of.
	LackKey uint16
	// TooLong is the first budget with limits whose key is too long. The query is then incomplete.
	TooLong *Budget
}

// Items appends the items and the keys of a request to empty lists. The items say when each is charged:
//
//	enforced   if every enforced budget passes
//	in shadow  if every budget passes, enforced or in shadow
//	a trial    as its budget would be, were the trial's limits in its place
func (c *Caller) Items(items []store.Item, keys []byte, to *Target, overrides []*Override, ask Ask) ([]store.Item, []byte, Missed) {
	var missed Missed
	for i, b := range to.Budgets {
		limits := *b.LimitsFor(c.Tier, overrides)
		if ask.Preflight {
			limits = b.preflightLimits(overrides)
		}
		if ask.EnforcedOnly {
			limits.Trial = nil
		}
		if ask.EnforcedOnly && !b.Enforced || limits.Live == nil && limits.Trial == nil || b.IsFreeFor(c.Method) {
			continue
		}
		longer, status := c.appendKey(keys, b)
		if status == keyTooLong && limits.Live != nil {
			missed.TooLong = b
			break
		}
		if status == keyLacksPart || status == keyTooLong {
			missed.LackKey |= 1 << i
			continue
		}
		key := store.Span{From: uint32(len(keys)), To: uint32(len(longer))}
		keys = longer

		needs := to.Enforced
		if !b.Enforced {
			needs |= to.Shadow
		}
		if b.Settle != nil && b.Reserve(ask.Cost) > 0 {
			limits = TierLimits{limits.Live.with(b.unsettled), limits.Trial.with(b.unsettledInTrial)}
		}
		for _, g := range limits.Live {
			items = to.appendItem(items, g, key, ask, i, needs)
		}
		for _, g := range limits.Trial {
			items = to.appendItem(items, g, key, ask, MaxBudgets+i, needs&^(1<<i)|1<<(MaxBudgets+i))
		}
	}
	return items, keys, missed
}

// with adds the count of unsettled requests to a set, unless that takes no reserve.
func (s LimitSet) with(unsettled *Group) LimitSet {
	if len(s) == 0 || s[0].Kind == policy.InFlight {
		return s
	}
	return append(slices.Clip(s), unsettled)
}

func (to *Target) appendItem(items []store.Item, g *Group, key store.Span, ask Ask, group int, needs store.Groups) []store.Item {
	cost := g.Budget.Reserve(ask.Cost)
	if g.Kind == policy.InFlight {
		if !ask.Begun {
			return items
		}
		cost = 1
		needs |= to.Enforced // a request that is refused is never in flight, even for a trial
	}
	// The fields are set where they lie. Copying a literal there would stall the
	// processor for as long as the arithmetic takes.
	items = append(items, store.Item{})
	it := &items[len(items)-1]
	it.Budget, it.Key = g.Stored, key
	it.Group, it.Needs = uint8(group), needs
	it.Cost, it.Peek = int64(max(cost, 1)), cost == 0 // with a reserve of 0 there still has to be something left
	if g.CountsUnsettled {
		it.Cost, it.Peek = 1, !ask.Begun
	}
	switch b := g.Budget; {
	case b.OnStoreFailure == policy.FailLocal:
	case b.OnStoreFailure == policy.FailRefuse && b.Enforced && !g.Stored.Trial:
		it.OnFailure = store.FailQuery
	case ask.Begun && !g.CountsRequests:
		it.OnFailure = store.PassUncharged
	default:
		it.OnFailure = store.PassAndCharge
	}
	return items
}

// Verdicts sum up the items of an answered query.
type Verdicts struct {
	Enforced, Shadow, Trial Tightest
	Checked, Failed         store.Groups
}

// Add takes in items that were made for a target. Settled budgets and places in flight
// count other things than requests, so they are among the Tightest only when they object.
func (v *Verdicts) Add(to *Target, items []store.Item) {
	for i := range items {
		it := &items[i]
		if it.Verdict.Result == 0 || GroupOf(it).CountsUnsettled {
			continue // it passed unjudged, or is no limit
		}
		group := store.Groups(1) << it.Group
		v.Checked |= group
		if it.Verdict.Fails() {
			v.Failed |= group
		} else if !GroupOf(it).CountsRequests {
			continue
		}
		switch {
		case to.Enforced&group != 0:
			v.Enforced.add(it)
		case to.Shadow&group != 0:
			v.Shadow.add(it)
		default:
			v.Trial.add(it)
		}
	}
}

// A Tightest is the item that decides among several: the one with the longest wait,
// and among those that pass the one with the least remaining.
type Tightest struct {
	algorithm.Verdict        // with the least Remaining of them all
	Group             *Group // nil if there were none
	remaining         int64  // of the item itself
}

func (t *Tightest) add(it *store.Item) {
	v := &it.Verdict
	least := v.Remaining
	if t.Group != nil {
		least = min(least, t.Remaining)
	}
	if t.Group == nil || t.isLooserThan(v) {
		t.Group, t.Verdict, t.remaining = GroupOf(it), *v, v.Remaining
	}
	if t.Group.CountsRequests {
		t.Remaining = least
	}
}

func (t *Tightest) isLooserThan(v *algorithm.Verdict) bool {
	switch {
	case v.Result != t.Result:
		return v.Result > t.Result
	case v.Result != algorithm.Wait && v.Remaining != t.remaining:
		return v.Remaining < t.remaining
	default:
		return v.Reset > t.Reset
	}
}
