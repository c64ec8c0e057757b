package admin

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
)

// A lookup is all that bears on whether one caller is refused. The dashboard
// and the API both answer from it.
type lookup struct {
	// Request is what was asked, completed from the caller's recent requests.
	Request   weir.Request
	Principal weir.Principal
	// IsPrincipal is false for a key that has none, such as an organization.
	IsPrincipal bool
	// Seen is nil unless the principal is a recent one.
	Seen *history.Caller
	// Refusal is the latest of the principal's, or of its address's at the edge.
	Refusal *history.LastRefusal

	// Tier is the one in force, if TierIsKnown. TierFrom says what gives it.
	Tier, TierFrom string
	TierIsKnown    bool
	// Overrides are those that match, the one that wins first.
	Overrides []listedOverride
	Limits    []limitLeft
	// Counted is set if something is spent under the very name that was asked for.
	Counted bool
	// Unchecked are the budgets that are counted per something which is not known of the caller.
	Unchecked []*weir.BudgetInfo
	Notes     []string

	// Related are some of the RelatedTotal recent principals that have the same names.
	// RelatedSearch finds them all.
	Related       []history.Caller
	RelatedTotal  int64
	RelatedSearch string

	unread error // why there are no Limits
}

// A limitLeft is what a caller has left of one limit.
type limitLeft struct {
	Budget
	Of    *weir.BudgetInfo
	Parts weir.Key
	// Lifted is set if an override keeps it from being consulted, and Unsure if it
	// depends on a tier that is not known.
	Lifted, Unsure bool

	inFlight bool
}

// Spent returns how much of the limit is used.
func (l limitLeft) Spent() int64 { return int64(l.Capacity - l.Remaining) }

// Left returns how much is not.
func (l limitLeft) Left() int64 { return int64(l.Remaining) }

// Whole returns the two together.
func (l limitLeft) Whole() int64 { return int64(l.Capacity) }

// Exhausted reports whether the limit objects to the caller's next request.
func (l limitLeft) Exhausted() bool { return l.Remaining <= 0 && !l.Lifted && !l.Unsure }

// Refusing reports whether it is exhausted and enforced.
func (l limitLeft) Refusing() bool { return l.Exhausted() && l.Mode == weir.Enforce }

// Resets says when there is more, or "" if nothing is spent.
func (l limitLeft) Resets() string {
	switch {
	case l.Capacity == 0:
		return "never"
	case l.Spent() == 0:
		return ""
	case l.inFlight:
		return "when a request ends"
	}
	return "in " + wait(time.Duration(l.Reset)*time.Second)
}

// isOwn reports whether the count is the principal's alone.
func (l limitLeft) isOwn() bool {
	return l.Of.Kind == weir.CategoryBudget || slices.Equal(l.Of.Per, []string{"principal"}) ||
		l.Parts.Address.IsValid() && slices.Equal(l.Of.Per, []string{"address"})
}

// historyPatience is how long a look-up waits for the database, which it can do without.
const historyPatience = 5 * time.Second

// lookUp looks up w. budget, if set, is the one whose key w is, and tier stands
// in for the one in the caller's credentials.
func (c *call) lookUp(w Who, budget, tier string) (*lookup, error) {
	r, err := c.request(w, budget)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.ctx, historyPatience)
	defer cancel()
	l := &lookup{Request: r, Principal: c.explainRequest(r).Principal, IsPrincipal: w.hasPrincipal()}
	if l.IsPrincipal {
		c.recall(ctx, l)
	}
	c.findTier(l, tier)
	l.Limits, l.unread = c.limitsOf(l.Request)
	if !l.IsPrincipal {
		l.Limits = slices.DeleteFunc(l.Limits, func(left limitLeft) bool { return slices.Contains(left.Of.Per, "principal") })
	}
	c.findOverrides(l)

	for i := range l.Limits {
		left := &l.Limits[i]
		left.Unsure = !l.TierIsKnown && len(left.Of.Tiers)+len(left.Of.Trial.Tiers) > 0
		asked := left.Name() == budget || slices.Contains(left.Of.Per, "principal") || left.Parts.StandIn ||
			r.Application+r.Person == "" && left.Parts != weir.Key{} // by an address or by values
		l.Counted = l.Counted || asked && left.Spent() > 0
	}
	for i, b := range c.file.Budgets {
		if l.unread == nil && l.IsPrincipal && b.Kind != weir.CategoryBudget && b.Mode != weir.Off && mayLackKey(&b, l.Request) &&
			!slices.ContainsFunc(l.Limits, func(left limitLeft) bool { return left.Of == &c.file.Budgets[i] }) {
			l.Unchecked = append(l.Unchecked, &c.file.Budgets[i])
		}
	}
	if c.file.Envoy != nil {
		l.Notes = append(l.Notes, "Calls in the domains of Envoy's files are counted apart. Nothing here shows, resets or overrides those.")
	}
	c.findRelated(ctx, l, r)
	return l, nil
}

// mayLackKey reports whether b is counted per something that r does not have, but the caller's requests may.
func mayLackKey(b *weir.BudgetInfo, r weir.Request) bool {
	return slices.ContainsFunc(b.Per, func(part string) bool {
		return part == "address" && !r.Address.IsValid() || strings.Contains(part, ".") && r.Values.Get(strings.TrimPrefix(part, "value.")) == ""
	})
}

func (c *call) explainRequest(r weir.Request) weir.Explanation {
	e, _ := c.limiter.Explain(r) // it fails only for an unknown category, and r names none
	return e
}

func (c *call) hasHistory() bool { return c.History != nil && c.Registry.Available() }

// recall adds what the principal's own requests have told.
func (c *call) recall(ctx context.Context, l *lookup) {
	if !c.hasHistory() {
		return
	}
	find := func(who weir.Principal) *history.Caller {
		found, err := c.History.Caller(ctx, who)
		if err != nil {
			c.logFailure(err)
		}
		return found
	}
	r := &l.Request
	if l.Seen = find(l.Principal); l.Seen != nil {
		var refused weir.Values
		if l.Refusal = l.Seen.Refusal; l.Refusal != nil {
			refused = l.Refusal.Key.Values
		}
		var pairs []string
		for _, values := range []weir.Values{refused, l.Seen.Values, r.Values} { // the last wins
			for name, text := range values.All() {
				pairs = append(pairs, name, text)
			}
		}
		r.Address, r.Values = cmp.Or(r.Address, l.Seen.Address), weir.NewValues(pairs...)
	}
	// The edge comes before identity, so its refusals are noted under the address.
	if address := c.explainRequest(weir.Request{Address: r.Address}).Principal; r.Address.IsValid() && address != l.Principal {
		if at := find(address); at != nil && at.Refusal != nil && at.Refusal.By == weir.ByEdge.String() && (l.Refusal == nil || at.Refusal.At.After(l.Refusal.At)) {
			l.Refusal = at.Refusal
		}
	}
}

// findTier follows the node: an override beats the credentials, which beat the
// registry, which beats the policy's assign.
func (c *call) findTier(l *lookup, given string) {
	r := &l.Request
	if c.isUnknownTier(given) {
		l.Notes = append(l.Notes, c.unknownTier(given))
	}
	switch {
	case given != "":
		r.Tier, l.TierFrom = given, "your choice"
	case l.Seen != nil && l.Seen.Tier != "":
		r.Tier, l.TierFrom = l.Seen.Tier, "its credentials"
	case c.Registry != nil:
		r.Tier, l.TierFrom = c.Registry.Tier(r.Application), "the registry"
	}
	e, overrides := c.explainRequest(*r), c.limiter.Policy().Overrides
	overridden := slices.ContainsFunc(e.Overrides, func(i int) bool { return overrides[i].Tier != "" })
	if l.Tier = e.Tier; overridden {
		l.TierFrom = "an override"
	} else if r.Tier == "" {
		l.TierFrom = "the policy"
	}
	l.TierIsKnown = overridden || given != "" || l.Seen != nil || r.Application+r.Person == "" && r.Values == weir.Values{} ||
		!slices.ContainsFunc(c.file.Identity, func(s config.Source) bool { return s.Names().Tier != "" })
	if !l.TierIsKnown {
		l.Notes = append(l.Notes, "A tier in the caller's own credentials is not known here, and would beat "+
			cmp.Or(l.Tier, "the plain limits")+". Give that tier to see what is in force, or make an override, which beats both.")
	}
}

// limitsOf returns what r has left, at the edge and then in every budget that it has a key in.
func (c *call) limitsOf(r weir.Request) (all []limitLeft, err error) {
	edge := c.limiter.EdgeUsage(r.Address)
	usage, err := c.limiter.UsageOf(c.ctx, r)
	for i, u := range slices.Concat(edge, usage) {
		l := limitLeft{Parts: u.Key, inFlight: u.Limit.Kind == weir.InFlight, Budget: Budget{
			Category: u.Category, Budget: u.Budget, Trial: u.Trial, Limit: u.Limit.String(),
			Capacity: cmp.Or(u.Limit.Burst, u.Limit.Count), Remaining: u.Remaining, Reset: int((u.Reset + time.Second - 1) / time.Second),
		}}
		if l.Of = c.file.Budget(l.Name()); i < len(edge) {
			l.Of = c.file.Edge() // a category may have its name
		}
		if l.Mode = l.Of.Mode; u.Trial {
			l.Mode = weir.Shadow
		}
		if l.Of.Kind != weir.CategoryBudget {
			l.Key = u.Key.String()
		}
		all = append(all, l)
	}
	return all, err
}

func (c *call) findOverrides(l *lookup) {
	r, overrides := l.Request, c.limiter.Policy().Overrides
	for _, i := range c.explainRequest(r).Overrides {
		o := listedOverride{Override: registry.Override{Override: overrides[i]}}
		if i < len(c.file.Policy.Overrides) { // the registry's follow the file's
			o.Line = c.file.Line("overrides", strconv.Itoa(i))
		}
		l.Overrides = append(l.Overrides, o)
	}
	lifts := func(r weir.Request) bool {
		matched := c.explainRequest(r).Overrides
		return len(matched) > 0 && (overrides[matched[0]].Block || overrides[matched[0]].Exempt)
	}
	lifted, edgeLifted := lifts(r), lifts(weir.Request{Address: r.Address})
	for i, left := range l.Limits {
		if l.Limits[i].Lifted = lifted; left.Of.Kind == weir.EdgeBudget {
			l.Limits[i].Lifted = edgeLifted
		}
	}
	if !lifted && l.Seen == nil && slices.ContainsFunc(overrides, func(o weir.Override) bool {
		return o.Values != (weir.Values{}) && r.Values == (weir.Values{}) && r.Application+r.Person != "" || o.Address.IsValid() && !r.Address.IsValid()
	}) {
		l.Notes = append(l.Notes, "Some overrides name an address or a value that was not given here, and may apply to this caller's requests.")
	}
}

// findRelated searches for what was asked, unless that was a pair which is in use.
func (c *call) findRelated(ctx context.Context, l *lookup, asked weir.Request) {
	const most = 10
	text := cmp.Or(asked.Person, asked.Application)
	if text == "" && asked.Address.IsValid() {
		text = asked.Address.String()
	}
	for name, value := range asked.Values.All() {
		if text == "" && !strings.Contains(name, ".") {
			text = name + "=" + value
		}
	}
	if !c.hasHistory() || strings.TrimSpace(text) == "" || l.Counted && l.Principal.Application != "" && l.Principal.Person != "" {
		return
	}
	found, place, err := c.History.Callers(ctx, text, nil, 1, most)
	if err != nil {
		c.logFailure(err)
		return
	}
	n := len(found)
	l.Related = slices.DeleteFunc(found, func(other history.Caller) bool { return other.Principal == l.Principal })
	l.RelatedTotal, l.RelatedSearch = place.Total-int64(n-len(l.Related)), text
}
