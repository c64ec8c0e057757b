package admin

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
)

// overrideForms returns those that raise, exempt and block whom some fields name.
// With a look-up in place of the fields, they are for that caller.
func (c *call) overrideForms(l *lookup, whom ...field) []*form {
	lifted, blocked := whom, whom
	if l != nil {
		choices, troubled := overrideChoices(l)
		if len(choices) == 0 {
			return nil
		}
		// A block starts on the narrowest, since whoever shares the key has done nothing.
		blocked = []field{{Name: "who", Label: "Whom", Wide: true, Options: choices}}
		lifted = []field{{Name: "who", Label: "Whom", Wide: true, Options: choices, Value: troubled}}
	}
	lasting := []field{
		{Name: "for", Label: "For", Value: "1h", Options: []option{
			{Value: "1h", Label: "An hour"}, {Value: "24h", Label: "A day"}, {Value: "168h", Label: "A week"}, {Value: "720h", Label: "30 days"},
			{Value: "date", Label: "Until a date"}, {Label: "Until removed"},
		}},
		{Name: "until", Label: "Or its last day, in " + c.file.Zone().String(), Date: true},
	}
	notes := []string{"A rate replaces all of that budget's rates, and a quota all of its quotas. What is spent stays spent."}
	for _, tier := range c.file.Tiers() {
		if limits := c.limitsOfTier(tier); limits != "" {
			notes = append(notes, "The tier "+tier+" gives "+limits+".")
		}
	}
	raise := form{Do: "raise", Summary: "Raise", Question: "Give other limits, or a tier?", Notes: notes, Button: "Raise", Fields: slices.Concat(lifted, c.raiseFields(l), lasting)}
	if focus := l.focus(); focus != nil && slices.ContainsFunc(l.Overrides, func(o listedOverride) bool { return o.Limits[focus.Name()] != "" }) {
		raise.Hidden = url.Values{"overridden": {"true"}}
	}
	return []*form{
		c.offer(raise),
		c.offer(form{
			Do: "exempt", Summary: "Exempt", Question: "Lift every limit, in every budget?", Button: "Exempt", Fields: slices.Concat(lifted, lasting),
			Notes: []string{"That includes quotas, though Usage still counts what is served. The edge is lifted only for an address alone."},
		}),
		c.offer(form{Do: "block", Summary: "Block", Question: "Answer every request with 403?", Button: "Block", Danger: true, Fields: slices.Concat(blocked, lasting)}),
	}
}

// raiseFields start at the budget that the trouble is with, and at the limits that a new one would replace. l may be nil.
func (c *call) raiseFields(l *lookup) []field {
	in, limit := field{Name: "budget", Label: "In"}, field{Name: "limit", Label: "New limit", Placeholder: "600/minute", Edits: true}
	for _, kind := range []weir.BudgetKind{weir.CategoryBudget, weir.NamedBudget, weir.EdgeBudget} {
		for _, b := range c.file.Budgets {
			if b.Kind == kind {
				in.Options = append(in.Options, option{Value: b.Name, Label: b.Name})
			}
		}
	}
	if focus := l.focus(); focus != nil {
		kind := c.kindToRaise(l, focus)
		var now []string
		for _, left := range l.Limits {
			if left.Of == focus.Of && left.limit.Kind == kind && !left.Trial && !left.Unsure {
				now = append(now, left.Limit)
			}
		}
		in.Value, limit.Value = focus.Name(), strings.Join(now, ";")
		in.Edits = true
	}
	tier := field{Name: "tier", Label: "Or a tier", Options: []option{{Label: "No change"}}}
	for _, name := range c.file.Tiers() {
		tier.Options = append(tier.Options, option{Value: name, Label: name})
	}
	if len(tier.Options) == 1 {
		return []field{in, limit}
	}
	return []field{in, limit, tier}
}

// kindToRaise returns the kind of limit that a raise in focus's budget is likeliest to be for.
func (c *call) kindToRaise(l *lookup, focus *limitLeft) weir.LimitKind {
	hasQuota := slices.ContainsFunc(l.Limits, func(left limitLeft) bool { return left.Of == focus.Of && left.isQuota() })
	switch {
	case hasQuota && c.query("raise") == "quota":
		return weir.Quota
	case focus.Refused && !focus.Exhausted() && l.Refusal.Limit != weir.Limit{}:
		return l.Refusal.Limit.Kind
	}
	return focus.limit.Kind
}

// overrideChoices lists whom an override could name to reach the caller, the narrowest
// first, and returns the value of the one that is the key which the trouble is with.
func overrideChoices(l *lookup) (choices []option, troubled string) {
	add := func(key weir.Key, label string) string {
		o := option{Value: database.KeyQuery(key), Label: label}
		if o.Value != "" && !slices.ContainsFunc(choices, func(other option) bool { return other.Value == o.Value }) {
			choices = append(choices, o)
		}
		return o.Value
	}
	p := l.Principal
	if p.Application != "" && p.Person != "" {
		add(history.KeyOf(p), p.Application+" / "+p.Person)
	}
	add(weir.Key{Person: p.Person}, p.Person+", in every application")
	add(weir.Key{Application: p.Application}, p.Application+", and everyone who uses it")
	if !p.Identified() {
		add(weir.Key{Address: l.Request.Address}, "everyone at "+l.Request.Address.String())
	}
	for name, text := range nameable(l.Request.Values).All() {
		add(weir.Key{Values: weir.NewValues(name, text)}, "everyone with "+name+"="+text)
	}
	add(weir.Key{Address: l.Request.Address}, "everyone at "+l.Request.Address.String())

	if focus := l.focus(); focus != nil && !focus.Parts.StandIn {
		key := focus.Parts
		key.Values = nameable(key.Values)
		troubled = add(key, "everyone with "+registry.Readable(key.String()))
	}
	return choices, troubled
}

// nameable leaves out the parts of a path, a header or a query, which an override cannot name.
func nameable(values weir.Values) weir.Values {
	return values.Map(func(name, text string) string {
		if strings.Contains(name, ".") {
			return ""
		}
		return text
	})
}

func (c *call) overrideAction(why registry.Cause) error {
	_, who, err := c.chosen("who")
	if !c.sent.Has("who") {
		typed := url.Values{"values": {c.field("values")}}
		for _, name := range []string{"application", "person", "address"} {
			typed.Set(name, unprinted(name, c.field(name)))
		}
		who, err = whoIn(typed)
	}
	if err != nil {
		return err
	}
	in := NewOverride{Who: who, Block: c.field("do") == "block", Exempt: c.field("do") == "exempt", Tier: c.field("tier")}
	var caller *lookup // of a raise, as it was before
	if c.field("do") == "raise" {
		if in.Limits, err = c.raisedLimits(); err != nil {
			return err
		}
		caller = c.raisedCaller(in.Who)
	}
	if in.Until, err = c.lastsUntil(); err != nil {
		return err
	}
	added, err := c.addOverride(why, &in)
	if err != nil {
		return err
	}
	c.takeOverrides()
	c.sent.Warning, c.sent.added = c.beaten(added.Override), &added.Override
	if caller != nil {
		c.sent.Warning = cmp.Or(c.sent.Warning, c.lowered(caller))
	}
	return nil
}

// raisedCaller looks up the caller whose page the form is on, or else one whom it names.
// It returns nil if their limits cannot be read.
func (c *call) raisedCaller(who Who) *lookup {
	who.Address, _, _ = strings.Cut(who.Address, "/") // the first of a range
	if c.sent.Has("who") {
		who, _ = whoIn(c.r.URL.Query()) // the page reports a fault in that
	}
	l, err := c.lookUp(who, "", c.query("tier"))
	if err == nil {
		l.Limits, err = c.limitsOf(l.Request) // those per principal too, for a key that is none
	}
	if err != nil {
		return nil
	}
	return l
}

// lowered warns of a budget in which a caller has less than when they were looked up:
// a smaller count for the same period, or a lower rate than any that they had of its kind.
func (c *call) lowered(before *lookup) string {
	after, _ := c.limitsOf(before.Request) // without them there is nothing to compare
	for _, now := range after {
		var was []string
		slowest, smaller := true, false
		for _, old := range before.Limits {
			if old.Title() != now.Title() || old.Trial {
				continue
			}
			was = append(was, old.Limit)
			if a, b := now.limit, old.limit; a.Kind == b.Kind {
				slowest = slowest && float64(a.Count)*b.Period.Seconds() < float64(b.Count)*a.Period.Seconds()
				smaller = smaller || a.Period == b.Period && a.Count < b.Count
			}
		}
		if !now.Trial && (slowest || smaller) {
			return "This lowers the limit in " + now.Title() + ", which was " + cmp.Or(strings.Join(was, ";"), "unlimited") + ". If you meant to raise it, remove this override."
		}
	}
	return ""
}

// raisedLimits reads the limits that a raise gives, which are none if it gives only a tier. The limit
// that the form started on is worth giving in another budget, or to outlast the override that it is from.
func (c *call) raisedLimits() (map[string]string, error) {
	limit := c.field("limit")
	edited := limit != "" && c.sent.changed("limit")
	switch {
	case !edited && c.field("tier") != "":
		return nil, nil
	case limit == "":
		return nil, invalid("give a new limit, such as 600/minute")
	case !edited && !c.sent.changed("budget") && !c.sent.Has("overridden"):
		return nil, invalid("the limit is %.100s already: give a new one", limit)
	}
	return map[string]string{c.field("budget"): limit}, nil
}

// lastsUntil reads when the form's override is to end. A date beats a length of time.
func (c *call) lastsUntil() (string, error) {
	if end, err := config.ParseUntil(c.field("until"), c.file.Zone()); err == nil && end.Before(time.Now()) {
		return "", invalid("its last day is in the past")
	}
	switch {
	case c.field("until") != "" || c.field("for") == "":
		return c.field("until"), nil
	case c.field("for") == "date":
		return "", invalid("give its last day, or choose a length of time")
	}
	length, err := time.ParseDuration(c.field("for"))
	if err != nil {
		return "", invalid("%.100q is not a length of time", c.field("for"))
	}
	return time.Now().Add(length).Format(time.RFC3339), nil
}

func (c *call) removeOverrideAction(why registry.Cause) error {
	removed, err := c.Registry.RemoveOverride(c.ctx, why, c.subject())
	if err == nil {
		c.takeOverrides()
		c.sent.Warning = stillStanding(removed.Override, c.covering(removed.Override))
	}
	return err
}

// takeOverrides brings c.limiter up to date with a change to them.
func (c *call) takeOverrides() {
	c.Registry.ApplyOverrides()
	c.file, c.limiter = c.Node.Policy()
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

// outranked warns of a narrower override that keeps some of a new raise from the caller who was looked up.
func (c *call) outranked(added weir.Override, l *lookup) string {
	place := slices.IndexFunc(l.Overrides, func(o listedOverride) bool { return registry.Describe(o.Override.Override) == registry.Describe(added) })
	for _, listed := range l.Overrides[:max(place, 0)] {
		o := listed.Override.Override
		clashes := o.Tier != "" && added.Tier != ""
		for i := range c.file.Budgets {
			given := config.KindsReplaced(added, &c.file.Budgets[i])
			for _, kind := range config.KindsReplaced(o, &c.file.Budgets[i]) {
				clashes = clashes || slices.Contains(given, kind)
			}
		}
		if clashes {
			return "For this caller, a more specific override still wins: " + registry.Describe(o) + "."
		}
	}
	return ""
}
