// Package plan compiles a policy, and says what a request meets under it: which route,
// overrides, budgets and keys. It is the one place where defaults are worked out.
// It touches no store and reads no clock.
package plan

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/internal/engine/route"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/policy"
)

// ErrUnknownCategory means that a request names a category which the policy lacks.
var ErrUnknownCategory = errors.New("weir: the policy has no such category")

// A Plan is a compiled policy. It never changes.
type Plan struct {
	Policy policy.Policy // with its defaults filled in
	Zone   *time.Location

	// Budgets are the edge if there is one, the categories and then the named budgets.
	Budgets []*Budget
	// UsesCalendar is set if there is a quota or a metered budget.
	UsesCalendar bool
	// Edge is nil if there is none, or it is off.
	Edge *Target
	// Sole is all that a request with nothing but a person meets, whoever that is,
	// or nil if there is more to it than one group of limits per period.
	Sole *Group
	// Stored and StoredAtEdge are the budgets that memory keeps room for.
	Stored, StoredAtEdge []*store.Budget

	byName     map[string]*Budget // without the edge
	edgeBudget *Budget            // nil if there is none
	hashed     []keyPart          // the headers and query values that keys have

	categories map[string]*Target // for requests that name theirs
	unrouted   *Target
	routes     []Target // by index in table
	table      *route.Table

	assign    map[policy.Assignee]string
	overrides *overrideIndex // nil if there are none
}

// A Target is where a route leads: the budgets that its requests meet.
type Target struct {
	Category *Budget   // nil when exempt, or unrouted with no default category
	Budgets  []*Budget // those that are not off, the category first
	Metered  []*Budget // in whatever mode
	Resource string
	Cost     int
	Route    int // its index in the policy, or -1
	// IdentityMode says what becomes of a request with a bad key, or with no identity if that
	// is required. It is the category's mode or else the policy's, and empty on an exempt route.
	IdentityMode     policy.Mode
	IdentityRequired bool
	// NeedsFinish is set if one of the budgets is settled, or has a limit in flight.
	NeedsFinish bool
	// Waits is set if one of them lets a request wait.
	Waits bool

	// In a query, the limits of budget i are group i, and its trial is group
	// MaxBudgets+i. These are the groups of the limits in each mode.
	Enforced, Shadow store.Groups
}

func newTarget(budgets ...*Budget) *Target {
	to := &Target{Budgets: budgets, Cost: 1, Route: -1}
	for i, b := range budgets {
		to.NeedsFinish = to.NeedsFinish || b.needsFinish
		to.Waits = to.Waits || b.Wait > 0 || b.WaitsForReserves()
		if b.Enforced {
			to.Enforced |= 1 << i
		} else {
			to.Shadow |= 1 << i
		}
	}
	return to
}

// Route returns where a request goes: to the category that it names, or else by its path.
// If servers could read that in ways that are charged differently, ambiguous is Enforce
// where that touches an enforced budget, and Shadow where it touches only others.
func (p *Plan) Route(category, method, host, path string, cost int) (to *Target, ambiguous policy.Mode, err error) {
	if category != "" {
		if named := p.categories[category]; named != nil {
			return named, "", nil
		}
		return p.unrouted, "", fmt.Errorf("%w: %.64q", ErrUnknownCategory, category)
	}
	if len(p.routes) == 0 {
		return p.unrouted, "", nil
	}
	index, others := p.table.Match(method, host, path)
	to = p.target(index)
	if len(others) == 0 {
		return to, "", nil
	}
	for _, mode := range []policy.Mode{policy.Enforce, policy.Shadow} {
		cleaned := to.charges(mode, cost, func(name string) string { return string(p.table.AppendParameter(nil, index, path, name)) })
		for _, other := range others {
			if p.target(other.Index).charges(mode, cost, func(name string) string { return other.Parameters[name] }) != cleaned {
				return to, mode, nil
			}
		}
	}
	return to, "", nil
}

func (p *Plan) target(index int) *Target {
	if index < 0 {
		return p.unrouted
	}
	return &p.routes[index]
}

// charges describes what a request with these path parameters would be charged
// in the budgets of one mode, so that two readings of its path can be compared.
func (to *Target) charges(mode policy.Mode, cost int, parameter func(name string) string) (all string) {
	if cost == 0 {
		cost = to.Cost
	}
	for _, b := range to.Budgets {
		charge, applies := b.Name+" "+strconv.Itoa(cost), b.Mode == mode
		for _, part := range b.key.others {
			if applies && part.Source == keypart.Path {
				applies = to.Route >= 0 && parameter(part.Name) != ""
				if applies {
					charge += " " + strconv.Quote(parameter(part.Name))
				}
			}
		}
		if applies {
			all += charge + "\n"
		}
	}
	return all
}

func (p *Plan) soleGroup() *Group {
	to, ambiguous, _ := p.Route("", "", "", "", 0)
	if ambiguous != "" || to.Cost != 1 || len(to.Budgets) != 1 || to.Budgets[0] != to.Category || p.overrides != nil || len(p.assign) > 0 {
		return nil
	}
	limits := to.Category.base
	if len(limits.Live) != 1 || limits.Trial != nil || limits.Live[0].Kind != policy.PerPeriod {
		return nil
	}
	return limits.Live[0]
}
