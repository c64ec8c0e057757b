package admin

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/ledger"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/internal/wire/clientaddr"
)

// Who names a caller, by the parts that keys are made of.
type Who struct {
	Application string `json:"application"`
	Person      string `json:"person"`
	Address     string `json:"address"`
	// Values has each value by its name, or any other part by its own, such as "path.project".
	Values map[string]string `json:"values,omitempty"`
}

// whoIn reads a query or a form. That has a field for each part, such as
// value.org=acme, or else has them as typed, in "values".
func whoIn(q url.Values) Who {
	w := Who{q.Get("application"), q.Get("person"), q.Get("address"), map[string]string{}}
	for name := range q {
		if strings.Contains(name, ".") {
			w.Values[name] = q.Get(name)
		}
	}
	for pair := range strings.FieldsSeq(q.Get("values")) {
		name, text, _ := strings.Cut(pair, "=")
		w.Values[name] = text
	}
	return w
}

// Typed returns the values as whoIn reads them from one field.
func (w Who) Typed() string {
	var pairs []string
	for name, text := range w.Values {
		pairs = append(pairs, strings.TrimPrefix(name, "value.")+"="+text)
	}
	slices.Sort(pairs)
	return strings.Join(pairs, " ")
}

func (w Who) hasPrincipal() bool { return w.Application != "" || w.Person != "" || w.Address != "" }

func (w Who) values() (weir.Values, error) {
	pairs, err := keypart.Spell(w.Values)
	if err != nil {
		return weir.Values{}, invalid("%v", err)
	}
	return weir.NewValues(pairs...), nil
}

var errWhom = invalid("give an application, a person or both, or else an address, or values")

// isTwoPrincipals reports whether w could mean either its names or its address.
func (w Who) isTwoPrincipals() bool { return w.Address != "" && w.Application+w.Person != "" }

// errOnlyEnvoyFiles keeps an override, a look-up or a reset from seeming to work
// on a node that has no policy. The files count by descriptor, and know no callers.
var errOnlyEnvoyFiles = registry.Faultf(registry.ErrConflict, "this weir decides only by Envoy's files, which overrides, look-ups and resets do not reach: "+
	"give the caller's value a rule of its own there, with requests_per_unit: 0 to block it, or a higher count to let it through")

// request returns a request from w. For one budget it needs only that one's key.
func (c *call) request(w Who, budget string) (r weir.Request, err error) {
	if !c.Node.HasPolicy() {
		return r, errOnlyEnvoyFiles
	}
	r = weir.Request{Application: w.Application, Person: w.Person}
	if r.Values, err = w.values(); err != nil {
		return r, err
	}
	var ok bool
	switch r.Address, ok = clientaddr.Parse(strings.TrimSpace(w.Address)); {
	case budget != "" && c.file.Budget(budget) == nil:
		return r, registry.Faultf(registry.ErrNotFound, "the policy has no category or budget %.80q", budget)
	case !w.hasPrincipal() && len(w.Values) == 0 && (budget == "" || c.file.Budget(budget).Kind != weir.NamedBudget):
		return r, errWhom
	case w.Address != "" && !ok:
		return r, invalid("%.100q is not an IP address", w.Address)
	case max(len(w.Application), len(w.Person)) > keypart.MaxValue:
		return r, invalid("an application or a person has at most %d bytes", keypart.MaxValue)
	}
	return r, nil
}

// Budgets are what one caller has left.
type Budgets struct {
	Principal weir.Principal `json:"principal"`
	Tier      string         `json:"tier"`
	Budgets   []Budget       `json:"budgets"`
	// Edge is what the caller's address has left at this node's.
	Edge []Budget `json:"edge,omitempty"`
	// Summary says in a sentence whether the caller is refused, and by what.
	Summary string `json:"summary"`
	// Healthy is set only for a caller who is exempt, or known to have room everywhere.
	Healthy bool `json:"healthy"`
	// Counted is false if nothing is spent under this very name.
	Counted bool `json:"counted"`
	// Overrides describe those that match, the one that wins first.
	Overrides []string `json:"overrides,omitempty"`
	// Notes say why the limits shown may not be the ones in force.
	Notes []string `json:"notes,omitempty"`
	// Related are recent principals that may be the one that was meant.
	Related []weir.Principal `json:"related,omitempty"`
}

// A Budget is what is left of one limit.
type Budget struct {
	// Category is empty for a named budget, which has a Budget and a Key.
	Category  string    `json:"category"`
	Budget    string    `json:"budget,omitempty"`
	Key       string    `json:"key,omitempty"`
	Mode      weir.Mode `json:"mode"`
	Trial     bool      `json:"trial"`
	Limit     string    `json:"limit"`
	Capacity  int       `json:"capacity"`
	Remaining int       `json:"remaining"`
	Reset     int       `json:"reset"` // seconds
}

// Name returns that of the category or the named budget.
func (b Budget) Name() string { return b.Category + b.Budget }

// budgets looks up the caller in the query, in every budget or in the one that it names.
func (c *call) budgets() (Budgets, error) {
	w, only := whoIn(c.r.URL.Query()), c.query("budget")
	if only == "" && w.isTwoPrincipals() {
		return Budgets{}, errWhom
	}
	found, err := c.lookUp(w, only, c.query("tier"))
	if err != nil {
		return Budgets{}, err
	}
	verdict := found.Verdict()
	all := Budgets{
		Principal: found.Principal, Tier: found.Tier, Budgets: []Budget{},
		Summary: verdict.Text, Healthy: verdict.Tone == "good", Counted: found.Counted, Notes: found.Notes,
	}
	for _, l := range found.Limits {
		switch {
		case only != "" && only != l.Name():
		case l.Of.Kind == weir.EdgeBudget:
			all.Edge = append(all.Edge, l.Budget)
		default:
			all.Budgets = append(all.Budgets, l.Budget)
		}
	}
	for _, o := range found.Overrides {
		all.Overrides = append(all.Overrides, registry.Describe(o.Override.Override))
	}
	for _, other := range found.Related {
		all.Related = append(all.Related, other.Principal)
	}
	return all, found.unread
}

// A Reset is the body of POST /v1/budgets/reset. With no Budget it is of all a principal's.
type Reset struct {
	Who
	Budget string `json:"budget,omitempty"`
	Reason string `json:"reason"`
}

// reset resets one budget, or with "" all of a principal's. If check is set, it
// runs first, under the registry's lock, and can stop that.
func (c *call) reset(why registry.Cause, w Who, budget string, check func(weir.Request) error) error {
	r, err := c.request(w, budget)
	switch {
	case err != nil:
		return err
	case budget == "" && w.isTwoPrincipals():
		return errWhom
	case budget == "" && r.Values != (weir.Values{}):
		return invalid("others may share a budget that is counted per a value, so name the one to reset")
	}
	e, _ := c.limiter.Explain(r) // it fails only for an unknown category, and r names none
	key := history.KeyOf(e.Principal)
	key.Values = r.Values
	resetStore := func() error {
		if budget == "" {
			return c.limiter.Reset(c.ctx, e.Principal)
		}
		err := c.limiter.ResetBudget(c.ctx, budget, r)
		if errors.Is(err, weir.ErrNoSuchKey) {
			return invalid("the budget %q is counted per %s: give each of those", budget, strings.Join(c.file.Budget(budget).Per, " and "))
		}
		return err
	}
	reset := func(ctx context.Context, tx *database.Tx) error {
		if check != nil {
			if err := check(r); err != nil {
				return err
			}
		}
		if err := resetStore(); err != nil || tx == nil {
			return err
		}
		return c.Ledger.Reset(ctx, tx, c.limiter.ResetKeys(budget, r))
	}
	if c.Registry == nil {
		err = reset(c.ctx, nil)
	} else {
		err = c.Registry.Audited(c.ctx, why, "budgets.reset", key.Application, strings.TrimSpace(budget+" "+key.String()), reset)
		if err == nil && ledger.HasMetered(c.limiter) {
			_ = resetStore() // until the commit, a node could still restore the count from the ledger
		}
	}
	if err == nil {
		c.Logger.Info("budgets reset", "principal", key.String(), "budget", budget, "by", c.user.String())
	}
	return err
}
