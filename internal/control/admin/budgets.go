package admin

import (
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/internal/wire/clientaddr"
)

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
	r.Address, ok = clientaddr.Parse(strings.TrimSpace(w.Address))
	switch {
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
	w, err := whoIn(c.r.URL.Query())
	if err != nil {
		return Budgets{}, err
	}
	only := c.query("budget")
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
