package admin

import (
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
	}{InFile: c.overridesInFile(), Forms: c.overrideForms(nil,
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
