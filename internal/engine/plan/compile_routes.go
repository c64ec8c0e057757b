package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/internal/engine/route"
	"github.com/weir/weir/policy"
)

// compileTargets works out which budgets the requests of each category meet.
func (c *compiler) compileTargets() {
	c.categories = map[string]*Target{}
	for _, name := range append(slices.Sorted(maps.Keys(c.Policy.Categories)), DefaultCategory) {
		if c.categories[name] != nil {
			continue
		}
		var met, metered []*Budget
		for _, b := range c.Budgets {
			if b.Kind == policy.EdgeBudget || b.Categories != nil && !slices.Contains(b.Categories, name) {
				continue
			}
			if b.Mode != policy.Off {
				met = append(met, b)
			}
			if b.Metered {
				metered = append(metered, b)
			}
		}
		if len(met) > MaxBudgets {
			c.fail(field{"budgets", met[MaxBudgets].Name}, "the requests of %q would meet %d budgets, their category's included, and the most is %d: "+
				"list under categories the ones that each budget is for", name, len(met), MaxBudgets)
			met = met[:MaxBudgets]
		}
		c.categories[name] = newTarget(met...)
		c.categories[name].Category, c.categories[name].Metered = c.byName[name], metered
	}
	c.findCommonParts(slices.Collect(maps.Values(c.categories)))
	c.unrouted = c.categories[DefaultCategory]
	for _, b := range c.builtIn {
		if c.categories[b.Name] == nil {
			c.categories[b.Name] = newTarget(b)
			c.categories[b.Name].Category = b
		}
	}
	for name, to := range c.categories {
		own := c.Policy.Categories[name]
		to.IdentityMode = cmp.Or(own.Mode, c.Policy.Mode)
		to.IdentityRequired = *cmp.Or(own.IdentityRequired, c.Policy.IdentityRequired, new(false))
	}
	if c.edgeBudget != nil && c.edgeBudget.Mode != policy.Off {
		c.Edge = newTarget(c.edgeBudget)
	}
}

func (c *compiler) compileRoutes() {
	slashes := route.EncodedSlashes(c.Policy.KeepEncodedSlashes)
	var patterns []route.Pattern
	parameters := map[*Budget][]string{}
	for i, r := range c.Policy.Routes {
		f := field{"routes", strconv.Itoa(i)}
		pattern, err := route.Parse(r.Match, slashes)
		if err != nil {
			c.fail(f.in("match"), "%w", err)
		}
		category := cmp.Or(r.Category, DefaultCategory)
		_, listed := c.Policy.Categories[category]
		var to Target
		if !r.Exempt && (listed || category == DefaultCategory) {
			to = *c.categories[category]
		}
		to.Resource, to.Cost, to.Route = r.Resource, cmp.Or(r.Cost, 1), i
		switch tooSmall := slices.IndexFunc(to.Budgets, func(b *Budget) bool { return !b.admits(to.Cost) && b.admits(1) }); {
		case r.Exempt && r.Category != "":
			c.fail(f.in("category"), "an exempt route has no category: keep one or the other")
		case r.Exempt && r.Cost != 0:
			c.fail(f.in("cost"), "an exempt route has no cost: keep one or the other")
		case !listed && category != DefaultCategory:
			c.fail(f.in("category"), "%q is not a category: add it under categories", r.Category)
		case r.Cost < 0 || r.Cost > algorithm.MaxCount:
			c.fail(f.in("cost"), "%d is not a cost: use 1 to 1,000,000,000", r.Cost)
		case tooSmall >= 0:
			c.fail(f.in("cost"), "a cost of %d can never fit the limits of %q: lower it, or raise them", to.Cost, to.Budgets[tooSmall].Name)
		}
		for _, b := range to.Budgets {
			parameters[b] = append(parameters[b], pattern.Parameters()...)
		}
		patterns = append(patterns, pattern)
		c.routes = append(c.routes, to)
	}
	c.table = route.NewTable(patterns, slashes)
	for _, b := range c.Budgets {
		c.checkParameters(b, parameters[b])
	}
}

// checkParameters checks a budget's key against what its routes have in braces.
func (c *compiler) checkParameters(b *Budget, parameters []string) {
	for i, text := range b.Per {
		if part, _ := keypart.Parse(text); part.Source == keypart.Path && b.Mode != policy.Off && !slices.Contains(parameters, part.Name) {
			c.fail(field{"budgets", b.Name, "per", strconv.Itoa(i)},
				`none of this budget's routes has {%s}: add a route such as "/things/{%[1]s}/**" to one of its categories, or correct the name`, part.Name)
		}
	}
}

// admits reports whether what a request of that cost is charged fits some tier's
// limits. A budget that is closed to everyone is so on purpose, whatever the cost.
func (b *Budget) admits(cost int) bool {
	cost, closed := b.Reserve(cost), true
	for _, limits := range b.Limits {
		capacity := cost
		for _, l := range limits {
			if l.Kind != policy.InFlight {
				capacity = min(capacity, cmp.Or(l.Burst, l.Count))
			}
		}
		if capacity == cost {
			return true
		}
		closed = closed && capacity == 0
	}
	return closed
}
