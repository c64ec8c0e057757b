package weir

import (
	"fmt"
	"iter"
	"slices"

	"github.com/weir/weir/internal/engine/memstore"
	"github.com/weir/weir/internal/engine/route"
	"github.com/weir/weir/internal/engine/store"
)

// A plan is a compiled Policy. It does not change once a Limiter has it.
type plan struct {
	policy     Policy // with its defaults filled in
	edge       *category
	categories map[string]*category
	assign     map[Assignee]string
	table      *route.Table
	routes     []target // by index in table
	unrouted   target
}

// A target is where a route leads.
type target struct {
	category *category // nil when exempt or unlimited
	resource string
	cost     int
	index    int // of the route, or -1
}

// A category is a compiled Category. The edge is one too.
type category struct {
	name      string
	mode      Mode
	algorithm Algorithm
	counts    bool // mode is not Off
	enforced  bool // mode is Enforce
	base      budgets
	tiers     map[string]*budgets
	chosen    target // for requests that name this category
}

// budgets are what a principal of one tier faces. Nil means unlimited.
type budgets struct{ live, trial *budget }

type budget struct {
	shared store.Budget
	local  *memstore.Budget
	limits []limit // by index in shared.Rules
}

func (c *category) forTier(tier string) *budgets {
	if tier != "" {
		if b, ok := c.tiers[tier]; ok {
			return b
		}
	}
	return &c.base
}

// budgets yields every budget of c. Tiers can share one, which then comes again.
func (c *category) budgets() iter.Seq[*budget] {
	return func(yield func(*budget) bool) {
		both := func(b *budgets) bool {
			return (b.live == nil || yield(b.live)) && (b.trial == nil || yield(b.trial))
		}
		if !both(&c.base) {
			return
		}
		for _, b := range c.tiers {
			if !both(b) {
				return
			}
		}
	}
}

// bind makes c's budgets ready for the store that will keep them.
func (c *category) bind(s *memstore.Store) (err error) {
	for b := range c.budgets() {
		if b.local, err = s.Bind(&b.shared); err != nil {
			return fmt.Errorf("weir: %w", err)
		}
	}
	return nil
}

func (c *category) sharedBudgets() []*store.Budget {
	var all []*store.Budget
	for b := range c.budgets() {
		all = append(all, &b.shared)
	}
	return all
}

// route returns where r goes. If its path is ambiguous, other is where it
// would go uncleaned.
func (p *plan) route(r *Request) (to, other *target, err error) {
	if r.Category != "" {
		return p.choose(r.Category)
	}
	if len(p.routes) == 0 {
		return &p.unrouted, nil, nil
	}
	cleaned, uncleaned := p.table.Match(r.Method, r.Host, r.Path)
	if uncleaned != cleaned {
		// Of all the routes that some reading hits, the strictest decides.
		for _, i := range p.table.Others(r.Method, r.Host, r.Path) {
			t := p.target(i)
			if other == nil || t.category.enforcing() || t.category.counting() && !other.category.enforcing() {
				other = t
			}
		}
	}
	return p.target(cleaned), other, nil
}

func (p *plan) target(index int) *target {
	if index < 0 {
		return &p.unrouted
	}
	return &p.routes[index]
}

func (p *plan) choose(name string) (to, other *target, err error) {
	if c, ok := p.categories[name]; ok {
		return &c.chosen, nil, nil
	}
	if name == defaultCategory {
		return &p.unrouted, nil, nil
	}
	return &p.unrouted, nil, fmt.Errorf("%w: %.64q", ErrUnknownCategory, name)
}

// assigned returns the tier that the policy gives to who, or "".
func (p *plan) assigned(who *Principal) string {
	for _, a := range [...]Assignee{{who.Application, who.Person}, {Person: who.Person}, {Application: who.Application}} {
		if tier, ok := p.assign[a]; ok {
			return tier
		}
	}
	return ""
}

// An Explanation says which parts of the policy apply to a request.
type Explanation struct {
	// Route is the index of the route that matched, or -1.
	Route  int
	Exempt bool
	// Ambiguous is set when the path would reach another route uncleaned.
	Ambiguous bool
	Resource  string
	Cost      int

	Principal Principal
	Tier      string

	// Category is empty when none applies, and so then is the rest.
	Category  string
	Mode      Mode
	Algorithm Algorithm
	// Limits and Trial are the tier's, by rising period. None means unlimited.
	Limits, Trial []Limit
}

// Explain says which route, category and limits apply to r. It touches no
// store, and does not call r.Identify.
func (l *Limiter) Explain(r Request) (Explanation, error) {
	p := l.plan.Load()
	to, other, err := p.route(&r)
	if err != nil {
		return Explanation{}, err
	}
	var d Decision
	d.describe(to, &r)
	p.identify(&d, &r)
	e := Explanation{
		Route:     to.index,
		Exempt:    to.index >= 0 && p.policy.Routes[to.index].Exempt,
		Ambiguous: other != nil,
		Resource:  d.Resource,
		Cost:      d.Cost,
		Principal: d.Principal,
		Tier:      d.Tier,
	}
	if c := to.category; c != nil {
		b := c.forTier(d.Tier)
		e.Category, e.Mode, e.Algorithm = c.name, c.mode, c.algorithm
		e.Limits, e.Trial = b.live.list(), b.trial.list()
	}
	return e, nil
}

func (b *budget) list() []Limit {
	if b == nil {
		return nil
	}
	list := slices.Grow([]Limit(nil), len(b.limits))
	for i := range b.limits {
		list = append(list, b.limits[i].Limit)
	}
	return list
}
