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
	"github.com/weir/weir/internal/control/ledger"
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

	unread                 error // why there are no Limits
	askedBudget, askedTier string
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
	l := &lookup{Request: r, Principal: c.explainRequest(r).Principal, IsPrincipal: w.hasPrincipal(), askedBudget: budget, askedTier: tier}
	if l.IsPrincipal {
		c.recall(ctx, l)
	}
	c.findRelated(ctx, l, r)
	l = c.examineLikeliest(ctx, l)

	for _, left := range l.Limits {
		asked := left.Name() == budget || slices.Contains(left.Of.Per, "principal") || left.Parts.StandIn ||
			r.Application+r.Person == "" && left.Parts != weir.Key{} // by an address or by values
		l.Counted = l.Counted || asked && left.Spent() > 0
	}
	if l.Counted && l.Principal.Application != "" && l.Principal.Person != "" {
		l.Related = nil // a pair that is in use is the one that was meant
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
	return l, nil
}

// examineLikeliest examines the caller as it was when it was last refused, if that
// refusal is recent or would be repeated, and otherwise as it was last seen.
func (c *call) examineLikeliest(ctx context.Context, asked *lookup) *lookup {
	if r := asked.Refusal; r != nil {
		l := c.examine(ctx, *asked, history.Details{Address: r.Address, Values: r.Values.With(r.Key.Values), Tier: r.Tier})
		if lately(r.At) || l.cause() != nil || l.lastingWinner().Block {
			return l
		}
	}
	if seen := asked.Seen; seen != nil {
		return c.examine(ctx, *asked, seen.Details)
	}
	return c.examine(ctx, *asked, history.Details{})
}

// examine completes what was asked with what one of the caller's requests had, and finds what that meets.
func (c *call) examine(ctx context.Context, l lookup, had history.Details) *lookup {
	r := &l.Request
	asked := weir.Key{Application: r.Application, Person: r.Person, Address: r.Address, Values: r.Values}
	r.Address, r.Values, r.Tier = cmp.Or(r.Address, had.Address), had.Values.With(r.Values), had.Tier
	c.findTier(ctx, &l, asked)
	l.Limits, l.unread = c.limitsOf(l.Request)
	if !l.IsPrincipal {
		l.Limits = slices.DeleteFunc(l.Limits, func(left limitLeft) bool { return slices.Contains(left.Of.Per, "principal") })
	}
	c.findOverrides(&l)
	for i := range l.Limits {
		left := &l.Limits[i]
		left.Unsure = !l.TierIsKnown && len(left.Of.Tiers)+len(left.Of.Trial.Tiers) > 0
		if l.Refusal != nil {
			left.noteRefusal(l.Refusal)
		}
	}
	return &l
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

// recall finds the principal's latest request and refusal.
func (c *call) recall(ctx context.Context, l *lookup) {
	if !c.hasHistory() {
		return
	}
	find := func(who weir.Principal) *history.Caller {
		found, err := c.History.Caller(ctx, who)
		c.logFailure(err)
		return found
	}
	var seen history.Caller
	l.Seen = find(l.Principal)
	if l.Seen != nil {
		seen, l.Refusal = *l.Seen, l.Seen.Refusal
	}
	// The edge comes before identity, so its refusals are noted under the address.
	address := cmp.Or(l.Request.Address, seen.Address)
	if anonymous := c.explainRequest(weir.Request{Address: address}).Principal; address.IsValid() && anonymous != l.Principal {
		at := find(anonymous)
		if at != nil && at.Refusal != nil && at.Refusal.By == weir.ByEdge.String() && (l.Refusal == nil || at.Refusal.At.After(l.Refusal.At)) {
			l.Refusal = at.Refusal
			l.Refusal.Address, l.Refusal.Values, l.Refusal.Tier = address, seen.Values, seen.Tier
		}
	}
}

// findTier follows the node: an override beats the credentials, which beat the registry,
// which beats the policy's assign. l.Request comes with the tier of its credentials, if that is known.
func (c *call) findTier(ctx context.Context, l *lookup, asked weir.Key) {
	r := &l.Request
	if c.isUnknownTier(l.askedTier) {
		l.Notes = append(l.Notes, c.unknownTier(l.askedTier))
	}
	var spender *weir.Identity
	if l.Seen == nil && l.askedTier == "" {
		spender = c.latestSpender(ctx, l, asked)
	}
	switch {
	case l.askedTier != "":
		r.Tier, l.TierFrom = l.askedTier, "your choice"
	case r.Tier != "":
		l.TierFrom = "its credentials"
	case spender != nil:
		as := weir.Request{Application: spender.Application, Person: spender.Person, Values: spender.Values, Tier: cmp.Or(spender.Tier, c.Registry.Tier(spender.Application))}
		r.Tier, l.TierFrom = c.explainRequest(as).Tier, "its latest request"
	case c.Registry != nil:
		r.Tier, l.TierFrom = c.Registry.Tier(r.Application), "the registry"
	}
	e, overrides := c.explainRequest(*r), c.limiter.Policy().Overrides
	overridden := slices.ContainsFunc(e.Overrides, func(i int) bool { return overrides[i].Tier != "" })
	l.Tier = e.Tier
	if overridden {
		l.TierFrom = "an override"
	} else if r.Tier == "" {
		l.TierFrom = "the policy"
	}
	l.TierIsKnown = overridden || l.askedTier != "" || l.Seen != nil || spender != nil || r.Application+r.Person == "" && r.Values == weir.Values{} ||
		!slices.ContainsFunc(c.file.Identity, func(s config.Source) bool { return s.Names().Tier != "" })
	if !l.TierIsKnown {
		l.Notes = append(l.Notes, "A tier in the caller's own credentials is not known here, and would beat "+
			cmp.Or(l.Tier, "the plain limits")+". Give that tier to see what is in force, or make an override, which beats both.")
	}
}

// latestSpender returns who last spent under a key that is no recent principal, such as an
// organization, or nil. The tier of their request chooses the key's limits.
func (c *call) latestSpender(ctx context.Context, l *lookup, key weir.Key) *weir.Identity {
	if !c.hasHistory() {
		return nil
	}
	for _, b := range ledger.Metered(c.limiter) {
		if c.limiter.ResetKeys(b.Name, l.Request)[b.Name] != key {
			continue
		}
		who, found, err := c.Ledger.LatestCaller(ctx, b.Name, key)
		c.logFailure(err)
		if err == nil && found {
			return &who
		}
	}
	for _, other := range l.Related {
		if !l.IsPrincipal && other.Values.With(nameable(key.Values)) == other.Values { // it has the key's
			return &weir.Identity{Application: other.Principal.Application, Person: other.Principal.Person, Values: other.Values, Tier: other.Tier}
		}
	}
	return nil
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
		l.Limits[i].Lifted = lifted
		if left.Of.Kind == weir.EdgeBudget {
			l.Limits[i].Lifted = edgeLifted
		}
	}
	if !lifted && l.Seen == nil && slices.ContainsFunc(overrides, func(o weir.Override) bool {
		return o.Values != (weir.Values{}) && r.Values == (weir.Values{}) && r.Application+r.Person != "" || o.Address.IsValid() && !r.Address.IsValid()
	}) {
		l.Notes = append(l.Notes, "Some overrides name an address or a value that was not given here, and may apply to this caller's requests.")
	}
}

// findRelated searches for what was asked.
func (c *call) findRelated(ctx context.Context, l *lookup, asked weir.Request) {
	const most = 10
	text := cmp.Or(asked.Person, asked.Application)
	if text == "" && asked.Address.IsValid() {
		text = asked.Address.String()
	}
	for name, value := range nameable(asked.Values).All() {
		text = cmp.Or(text, name+"="+value)
	}
	if !c.hasHistory() || strings.TrimSpace(text) == "" {
		return
	}
	found, err := c.History.Callers(ctx, text, nil, 1, most)
	c.logFailure(err)
	l.Related = slices.DeleteFunc(found.Items, func(other history.Caller) bool { return other.Principal == l.Principal })
	l.RelatedTotal, l.RelatedSearch = found.Place.Total-int64(len(found.Items)-len(l.Related)), text
}
