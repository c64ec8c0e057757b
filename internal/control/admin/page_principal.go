package admin

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/engine/keypart"
)

// principalData has a search and its results, or else one caller that was Found.
type principalData struct {
	Search                 string
	Asked                  Who
	AskedValues, AskedTier string
	Tiers                  []string

	// Searchable is false while there is no database to keep recent principals in.
	Searchable bool
	Recent     []history.Caller
	Pager      pager
	// Exactly are the ways to take the search as a whole name.
	Exactly []option

	Found *lookup
	Forms []*form
}

func (c *call) principalPage() (view, error) {
	asked, err := whoIn(c.r.URL.Query())
	data := &principalData{
		Search: c.search(), Asked: asked, AskedValues: cmp.Or(c.query("values"), asked.Typed()), AskedTier: c.query("tier"), Tiers: c.file.Tiers(), Searchable: c.hasHistory(),
	}
	v := view{Page: "principal", Title: "Principals", Data: data}
	if err != nil {
		return v, err
	}
	budget := c.query("budget")
	if c.file.Budget(budget) == nil {
		budget = "" // the link is from the history, which outlasts a budget
	}
	if !asked.hasPrincipal() && len(asked.Values) == 0 && (budget == "" || c.file.Budget(budget).Kind != weir.NamedBudget) {
		return v, c.searchCallers(data)
	}
	if data.Found, err = c.lookUp(asked, budget, data.AskedTier); err != nil {
		return v, err
	}
	data.Forms = append([]*form{c.resetForm(data.Found)}, c.overrideForms(data.Found)...)
	if s := c.sent; s != nil && s.added != nil && s.Warning == "" {
		s.Warning = c.outranked(*s.added, data.Found)
	}
	return v, nil
}

func (c *call) searchCallers(data *principalData) error {
	text := data.Search
	if len(text) > keypart.MaxValue {
		return invalid("a search has at most %d bytes", keypart.MaxValue)
	}
	exactly := func(name, label string) {
		data.Exactly = append(data.Exactly, option{Value: "/principal?" + url.Values{name: {text}}.Encode(), Label: label})
	}
	if address, err := netip.ParseAddr(text); err == nil {
		text = address.Unmap().String()
		exactly("address", "an address")
	} else if strings.Contains(text, "=") {
		exactly("values", "a value")
	} else if text != "" {
		exactly("person", "a person")
		exactly("application", "an application")
	}
	if !data.Searchable {
		return nil
	}

	ctx, cancel := context.WithTimeout(c.ctx, historyPatience)
	defer cancel()
	var ids []string
	if text != "" {
		named, _ := c.Registry.Applications(ctx, text, registry.Paging{Limit: 10}) // text that no name can have finds none
		for _, a := range named.Items {
			ids = append(ids, a.ID)
		}
	}
	recent, err := c.History.Callers(ctx, text, ids, c.pageNumber("page"), pageSize)
	c.logFailure(err)
	data.Searchable = err == nil
	data.Recent, data.Pager = recent.Items, c.pager("page", "principal", recent.Place)
	return nil
}
