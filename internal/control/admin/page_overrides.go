package admin

import (
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/registry"
)

// A listedOverride is one that a page shows.
type listedOverride struct {
	registry.Override
	Line   int   // in the policy file, for one that is there
	Unfit  error // why the policy cannot use all of it
	Remove *form
}

func (c *call) overridesPage() (view, error) {
	data := &struct {
		Made, InFile listing[listedOverride]
		Forms        []*form
	}{InFile: c.overridesInFile(), Forms: c.overrideForms("",
		field{Name: "application", Label: "Application"}, field{Name: "person", Label: "Person"},
		field{Name: "address", Label: "Address or range", Placeholder: "10.0.0.0/8"}, field{Name: "values", Label: "Values", Placeholder: "org=acme"},
	)}
	v := view{Page: "overrides", Title: "Overrides", Data: data}
	if c.Registry == nil {
		return v, nil
	}
	page, err := c.Registry.Overrides(c.ctx, c.search(), c.pagePaging())
	if err != nil {
		return v, err
	}
	var plain []weir.Override
	data.Made = listOf(c, "override", page, func(o registry.Override) listedOverride {
		plain = append(plain, o.Override)
		question := "Remove the override " + registry.Describe(o.Override) + "? " + stillStanding(o.Override, without(c.covering(o.Override), o.Override))
		return listedOverride{Override: o, Remove: c.offer(form{
			Do: "remove-override", Subject: o.ID, Summary: "Remove", Question: strings.TrimSpace(question), Button: "Remove it", Danger: true,
		})}
	})
	for i, fault := range c.unfit(plain...) {
		data.Made.Rows[i].Unfit = fault
	}
	return v, nil
}

func (c *call) overridesInFile() listing[listedOverride] {
	searchable := func(text string) string { return database.Fold(strings.ReplaceAll(text, `"`, "")) }
	all, wanted := c.file.Policy.Overrides, searchable(c.search())
	var found []int
	for i, o := range all {
		if wanted == "" || strings.Contains(searchable(registry.Whom(o)), wanted) {
			found = append(found, i)
		}
	}
	place := database.PlaceOf(c.pageNumber("file_page"), pageSize, int64(len(found)))
	l := listing[listedOverride]{Pager: c.pager("file_page", "override", place), Search: c.search()}
	from, to := place.Bounds()
	for _, i := range found[from:to] {
		l.Rows = append(l.Rows, listedOverride{Override: registry.Override{Override: all[i]}, Line: c.file.Line("overrides", strconv.Itoa(i))})
	}
	return l
}

// covering returns the overrides in force that match everyone whom o names, the one that wins first.
func (c *call) covering(o weir.Override) (found []weir.Override) {
	all := c.limiter.Policy().Overrides
	for _, i := range c.explainRequest(weir.Request{Application: o.Application, Person: o.Person, Address: o.Address.Addr(), Values: o.Values}).Overrides {
		if all[i].Address.Bits() <= o.Address.Bits() {
			found = append(found, all[i])
		}
	}
	return found
}

// without leaves out one override that is like o. Its twins stay.
func without(all []weir.Override, o weir.Override) []weir.Override {
	i := slices.IndexFunc(all, func(other weir.Override) bool { return registry.Describe(other) == registry.Describe(o) })
	if i < 0 {
		return all
	}
	return slices.Delete(all, i, i+1)
}

// stillStanding warns of one among others that does what a removed override did.
func stillStanding(removed weir.Override, others []weir.Override) string {
	for _, o := range others {
		switch {
		case o.Block:
			return "Another block still stands: " + registry.Describe(o) + "."
		case o.Exempt && !removed.Block:
			return "Another exemption still stands: " + registry.Describe(o) + "."
		case !removed.Block && !removed.Exempt && (o.Tier != "" || len(o.Limits) > 0):
			return "Another override still stands: " + registry.Describe(o) + "."
		}
	}
	return ""
}

// beaten warns of a block or an exemption that keeps a new override from having any effect.
func (c *call) beaten(added weir.Override) string {
	for _, o := range c.covering(added) {
		if o.Block && !added.Block || o.Exempt && !added.Block && !added.Exempt {
			return "It has no effect while this one stands: " + registry.Describe(o) + "."
		}
	}
	return ""
}

// overrideForms returns those that raise, exempt and block whom some fields
// name. budget is the one that the first starts at.
func (c *call) overrideForms(budget string, whom ...field) []*form {
	in := field{Name: "budget", Label: "In", Value: budget}
	for _, kind := range []weir.BudgetKind{weir.CategoryBudget, weir.NamedBudget, weir.EdgeBudget} {
		for _, b := range c.file.Budgets {
			if b.Kind == kind {
				in.Options = append(in.Options, option{b.Name, b.Name})
			}
		}
	}
	limits := []field{in, {Name: "limit", Label: "New limit", Placeholder: "600/minute"}}
	if tiers := c.file.Tiers(); len(tiers) > 0 {
		tier := field{Name: "tier", Label: "Or a tier", Options: []option{{"", "No change"}}}
		for _, name := range tiers {
			tier.Options = append(tier.Options, option{name, name})
		}
		limits = append(limits, tier)
	}
	lasting := []field{{Name: "for", Label: "For", Value: "1h", Options: []option{{"1h", "An hour"}, {"24h", "A day"}, {"168h", "A week"}, {"720h", "30 days"}, {"", "Until removed"}}}}
	return []*form{
		c.offer(form{Do: "raise", Summary: "Raise", Question: "Give other limits, or a tier? A new limit replaces all of that budget's, quotas too.", Button: "Raise", Fields: slices.Concat(whom, limits, lasting)}),
		c.offer(form{Do: "exempt", Summary: "Exempt", Question: "Lift every limit? The edge is lifted only for an address alone.", Button: "Exempt", Fields: slices.Concat(whom, lasting)}),
		c.offer(form{Do: "block", Summary: "Block", Question: "Answer every request with 403?", Button: "Block", Danger: true, Fields: slices.Concat(whom, lasting)}),
	}
}
