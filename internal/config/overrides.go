package config

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/weir/weir"
)

// AddOverrides calls use with a policy that has more overrides after its own.
// Those were made under some earlier policy and may not fit this one. Whatever
// use rejects of them is left out, and returned by their index: one budget's
// limits, or else the whole override.
func AddOverrides(p weir.Policy, more []weir.Override, use func(weir.Policy) error) (unfit map[int]error, err error) {
	own := p.Overrides
	p.Overrides = slices.Concat(own, more)
	unfit, dropped := map[int]error{}, map[int]bool{}
	for _, fault := range leaves(use(p)) {
		e, ok := errors.AsType[*weir.PolicyError](fault)
		if !ok || e.Field[0] != "overrides" || len(e.Field) < 2 {
			return nil, fault
		}
		i, _ := strconv.Atoi(e.Field[1]) // the engine wrote it
		if i < len(own) {
			return nil, fault
		}
		unfit[i-len(own)] = e.Err
		if o := &p.Overrides[i]; len(e.Field) == 4 && e.Field[2] == "limits" {
			o.Limits = maps.Clone(o.Limits)
			delete(o.Limits, e.Field[3])
			dropped[i] = dropped[i] || len(o.Limits) == 0 && o.Tier == "" && o.MonthStarts == 0
		} else {
			dropped[i] = true
		}
	}
	if len(unfit) == 0 {
		return nil, nil
	}
	var kept []weir.Override
	for i, o := range p.Overrides {
		if !dropped[i] {
			kept = append(kept, o)
		}
	}
	p.Overrides = kept
	return unfit, use(p)
}

// KindsReplaced returns the kinds of limit that an override replaces in a budget:
// all of them if it gives a tier that the budget lists, or "unlimited".
func KindsReplaced(o weir.Override, b *weir.BudgetInfo) (kinds []weir.LimitKind) {
	_, listsTier := b.Tiers[o.Tier]
	text, hasLimits := o.Limits[b.Name]
	limits, _ := weir.ParseLimits(text) // the policy has been checked
	if listsTier || hasLimits && len(limits) == 0 {
		return []weir.LimitKind{weir.PerPeriod, weir.Quota, weir.InFlight}
	}
	for _, l := range limits {
		kinds = append(kinds, l.Kind)
	}
	return kinds
}
