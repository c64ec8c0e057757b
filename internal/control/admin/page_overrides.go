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
		Search, Next           string
		Made, InFile           []listedOverride
		MadeTotal, InFileTotal int64
		Forms                  []*form
	}{Search: c.query("search"), Forms: c.overrideForms("",
		field{Name: "application", Label: "Application"}, field{Name: "person", Label: "Person"},
		field{Name: "address", Label: "Address or range", Placeholder: "10.0.0.0/8"}, field{Name: "values", Label: "Values", Placeholder: "org=acme"},
	)}
	v := view{Page: "overrides", Title: "Overrides", Data: data}
	for i, o := range c.file.Policy.Overrides {
		if data.Search != "" && !strings.Contains(database.Fold(registry.Whom(o)), database.Fold(data.Search)) {
			continue
		}
		if data.InFileTotal++; len(data.InFile) < pageSize {
			data.InFile = append(data.InFile, listedOverride{Override: registry.Override{Override: o}, Line: c.file.Line("overrides", strconv.Itoa(i))})
		}
	}
	if c.Registry == nil {
		return v, nil
	}
	page, err := c.Registry.Overrides(c.ctx, data.Search, c.pagePaging())
	if err != nil {
		return v, err
	}
	var plain []weir.Override
	for _, o := range page.Items {
		plain = append(plain, o.Override)
	}
	unfit := c.unfit(plain...)
	for i, o := range page.Items {
		data.Made = append(data.Made, listedOverride{Override: o, Unfit: unfit[i], Remove: c.offer(form{
			Do: "remove-override", Subject: o.ID, Summary: "Remove", Question: "Remove the override " + registry.Describe(o.Override) + "?", Button: "Remove it", Danger: true,
		})})
	}
	data.Next, data.MadeTotal = page.Next, page.Total
	return v, nil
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
