package plan

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/policy"
)

const (
	maxOverrides = 500_000
	// maxOverrideShapes bounds the look-ups of a decision, which makes one for
	// each combination of names that overrides have.
	maxOverrideShapes = 32
)

// An Override is a policy's, compiled.
type Override struct {
	*policy.Override
	Index   int          // in the policy
	person  string       // empty if it is the application
	network netip.Prefix // as addresses are compared with it
	until   int64
	rank    int // higher wins
	limits  []budgetLimits
}

// budgetLimits are what an override gives one budget.
type budgetLimits struct {
	budget *Budget
	limits *TierLimits
}

// NoLimits reports whether the override that wins blocks or exempts its caller, who then meets no limit.
func NoLimits(overrides []*Override) bool {
	return len(overrides) > 0 && (overrides[0].Block || overrides[0].Exempt)
}

func (c *compiler) compileOverrides() {
	all := c.Policy.Overrides
	if len(all) > maxOverrides {
		c.fail(field{"overrides"}, "there are %d, and the most is %d", len(all), maxOverrides)
	}
	if len(all) == 0 || len(all) > maxOverrides {
		return
	}
	c.overrides = newOverrideIndex()
	compiled, limits := make([]Override, len(all)), map[[2]string]*TierLimits{}
	for i := range all {
		f, o := field{"overrides", strconv.Itoa(i)}, &compiled[i]
		*o = Override{Override: &all[i], Index: i, until: math.MaxInt64}
		c.compileSelector(f, o)
		c.compileEffect(f, o, limits)
		if !c.overrides.add(o) {
			c.fail(f, "overrides name more than %d different combinations of application, person and values: use fewer names", maxOverrideShapes)
		}
	}
	c.overrides.finish()
}

// Network returns the addresses that an override's stands for, or the zero Prefix if it has none.
func Network(given netip.Prefix, ipv6Prefix int) netip.Prefix {
	address, bits := given.Addr(), given.Bits()
	switch {
	case address.Is4In6() && bits >= 96:
		address, bits = address.Unmap(), bits-96
	case address.Is6():
		bits = min(bits, ipv6Prefix)
	}
	return netip.PrefixFrom(address, bits).Masked()
}

// compileSelector works out whom an override is for, and its rank among others.
func (c *compiler) compileSelector(f field, o *Override) {
	if o.Person != o.Application {
		o.person = o.Person
	}
	if !o.Until.IsZero() {
		o.until = o.Until.UnixMilli()
	}
	o.network = Network(o.Address, c.Policy.IPv6Prefix)
	if !o.Address.IsValid() && o.Address != (netip.Prefix{}) {
		c.fail(f.in("address"), "not a network: write one such as 10.0.0.0/8")
	}

	const perName, person, application, value = 1 << 12, 1 << 11, 1 << 10, 1 << 9
	if o.person != "" {
		o.rank += perName + person
	}
	if o.Application != "" {
		o.rank += perName + application
	}
	for name := range o.Values.All() {
		if err := keypart.CheckValueName(name); err != nil {
			c.fail(f.in("value."+name), "%w", err)
		}
		o.rank = o.rank | value + perName
	}
	if o.network.IsValid() {
		o.rank += perName + o.network.Bits()
	}
	if o.rank == 0 {
		c.fail(f, "names nobody: give an application, a person, an address or a value.NAME")
	}
}

// compileEffect works out what an override does. Overrides that give a budget
// the same limits share them, through known.
func (c *compiler) compileEffect(f field, o *Override, known map[[2]string]*TierLimits) {
	const block, exempt = 1 << 30, 1 << 29
	switch changes := o.Tier != "" || len(o.Limits) > 0 || o.MonthStarts != 0; {
	case o.Block && o.Exempt, (o.Block || o.Exempt) && changes:
		c.fail(f, "a block or an exemption cannot go with anything else: keep one")
	case o.Block:
		o.rank += block
	case o.Exempt:
		o.rank += exempt
	case !changes:
		c.fail(f, "does nothing: give it block, exempt, tier, limits or month_starts")
	}
	if o.Tier != "" {
		c.checkName(f.in("tier"), o.Tier)
	}
	if o.MonthStarts < 0 || o.MonthStarts > 31 {
		c.fail(f.in("month_starts"), "%d is not a day of the month: use 1 to 31", o.MonthStarts)
	}
	if len(o.Limits) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(o.Limits)) {
		f, b, text := f.in("limits", name), c.BudgetNamed(name), o.Limits[name]
		switch {
		case b == nil:
			c.fail(f, "%.80q is not a category or a budget: name one that the policy has", name)
			continue
		case b.Kind == policy.EdgeBudget && (o.Application != "" || o.Person != "" || o.Values != policy.Values{}):
			c.fail(f, "the edge comes before identity, so its limits can be changed only for an address alone")
		}
		limits, ok := known[[2]string{name, text}]
		if !ok {
			limits = &TierLimits{Live: c.limits(f, b, text, "(override)", false)}
			known[[2]string{name, text}] = limits
		}
		o.limits = append(o.limits, budgetLimits{b, limits})
	}
}

// BudgetNamed returns a category, a named budget or else the edge, or nil.
func (p *Plan) BudgetNamed(name string) *Budget {
	if b := p.byName[name]; b != nil || name != edgeName {
		return b
	}
	return p.edgeBudget
}
