package admin

import (
	"context"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/engine/keypart"
)

// principalData has a search and its results, or else one caller that was Found.
type principalData struct {
	Search    string
	Asked     Who
	AskedTier string
	Tiers     []string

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
	data := &principalData{
		Search: c.search(), Asked: whoIn(c.r.URL.Query()), AskedTier: c.query("tier"), Tiers: c.file.Tiers(), Searchable: c.hasHistory(),
	}
	v := view{Page: "principal", Title: "Principals", Data: data}
	if !data.Asked.hasPrincipal() && len(data.Asked.Values) == 0 && c.query("budget") == "" {
		return v, c.searchCallers(data)
	}
	found, err := c.lookUp(data.Asked, c.query("budget"), data.AskedTier)
	if err != nil {
		return v, err
	}
	data.Found, data.Forms = found, []*form{c.resetForm(found)}
	if choices := overrideChoices(found); len(choices) > 0 {
		budget := ""
		if l := found.longestWait(limitLeft.Exhausted); l != nil {
			budget = l.Name()
		}
		data.Forms = append(data.Forms, c.overrideForms(budget, field{Name: "who", Label: "Whom", Wide: true, Options: choices})...)
	}
	return v, nil
}

func (c *call) searchCallers(data *principalData) error {
	text := data.Search
	if len(text) > keypart.MaxValue {
		return invalid("a search has at most %d bytes", keypart.MaxValue)
	}
	exactly := func(name, label string) {
		data.Exactly = append(data.Exactly, option{"/principal?" + url.Values{name: {text}}.Encode(), label})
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
	recent, place, err := c.History.Callers(ctx, text, ids, c.pageNumber("page"), pageSize)
	if err != nil {
		c.logFailure(err)
		data.Searchable = false
		return nil
	}
	data.Recent, data.Pager = recent, c.pager("page", "principal", place)
	return nil
}

// resetForm offers each budget by its own key, and starts at the one that refuses.
func (c *call) resetForm(l *lookup) *form {
	what := field{Name: "what", Label: "What"}
	if l.IsPrincipal {
		what.Options = []option{{database.KeyQuery(history.KeyOf(l.Principal)), "All of this principal's own budgets"}}
	}
	exhausted := l.longestWait(limitLeft.Refusing)
	for _, left := range l.Limits {
		o := option{"budget=" + url.QueryEscape(left.Name()) + "&" + database.KeyQuery(left.Parts), left.Title()}
		if left.Key != "" {
			o.Label += ", for " + registry.Readable(left.Key)
		}
		if !slices.Contains(what.Options, o) {
			what.Options = append(what.Options, o)
		}
		if exhausted != nil && exhausted.Of == left.Of {
			what.Value = o.Value
		}
	}
	if len(l.Limits) == 0 && c.sent == nil {
		return nil
	}
	question := "Forget what has been spent?"
	if slices.ContainsFunc(l.Limits, func(left limitLeft) bool { return left.Of.Kind == weir.EdgeBudget }) {
		question += " The edge is reset on this node only."
	}
	return c.offer(form{Do: "reset", Summary: "Reset", Question: question, Button: "Reset", Fields: []field{what}})
}

// overrideChoices lists whom an override could name to reach the caller, the narrowest first.
func overrideChoices(l *lookup) (choices []option) {
	add := func(key weir.Key, label string) {
		choices = append(choices, option{database.KeyQuery(key), label})
	}
	p := l.Principal
	if p.Application != "" && p.Person != "" {
		add(history.KeyOf(p), p.Application+" / "+p.Person)
	}
	if p.Person != "" {
		add(weir.Key{Person: p.Person}, p.Person+", in every application")
	}
	if p.Application != "" {
		add(weir.Key{Application: p.Application}, p.Application+", and everyone who uses it")
	}
	for name, text := range l.Request.Values.All() {
		if !strings.Contains(name, ".") { // an override cannot name the other parts of a key
			add(weir.Key{Values: weir.NewValues(name, text)}, "everyone with "+name+"="+text)
		}
	}
	if l.Request.Address.IsValid() {
		add(weir.Key{Address: l.Request.Address}, "everyone at "+l.Request.Address.String())
	}
	return choices
}
