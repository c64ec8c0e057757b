package replay

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/trace"
)

// A tally adds up decisions, which come in time order.
type tally struct {
	Result
	trace *trace.Trace
	// These two are by the number of a trace.Name.
	names      []nameTally
	refused    map[uint32]*principalRefusals
	limits     map[decider]*Refusals
	lackedKey  map[string]int // by named budget
	anyChecked bool           // some request met a limit or was refused
}

// A nameTally is small, because there may be millions.
type nameTally struct {
	principal uint32 // that of requests with this identity or address, once one has been seen
	requests  uint32 // as a principal
}

// principalRefusals are under this policy, and the earlier one.
type principalRefusals struct {
	Refusals
	before int
}

// refusedSize is what a refused principal takes, here and in the Result.
const refusedSize = 400

// decider is a Decider before it is put into words.
type decider struct {
	by               weir.Cause
	category, budget string
	limit            weir.Limit
}

func newTally(of *trace.Trace, policy *weir.Policy, comparing bool) *tally {
	of.Space.Reserve(8*of.Names(), "the callers' totals")
	t := &tally{
		// Empty lists are written as [], so that scripts can loop over them.
		Result: Result{
			RefusedBy: map[string]int{}, Categories: map[string]*Totals{}, Budgets: map[string]*Totals{}, Warnings: []string{},
			ByLimit: []LimitRefusals{}, ByPrincipal: []PrincipalRefusals{}, ByMinute: []Minute{},
		},
		trace:     of,
		names:     make([]nameTally, of.Names()),
		refused:   map[uint32]*principalRefusals{},
		lackedKey: map[string]int{},
		limits:    map[decider]*Refusals{},
	}
	for name := range policy.Categories {
		t.Categories[name] = &Totals{}
	}
	for name := range policy.Budgets {
		t.Budgets[name] = &Totals{}
	}
	if comparing {
		t.Against = &Comparison{NewlyRefused: []Change{}, Freed: []Change{}, StillRefused: []Change{}}
	}
	return t
}

// principal returns the number of who, the principal of a request with those keys.
func (t *tally) principal(keys trace.Keys, who weir.Principal) uint32 {
	from := keys.Identity
	if who.Application == "" && who.Person == "" {
		from = keys.Address
	}
	if t.names[from].principal == 0 {
		number := t.trace.Number(trace.Name{Application: who.Application, Person: who.Person, Address: who.Address})
		t.names = append(t.names, make([]nameTally, t.trace.Names()-len(t.names))...)
		t.names[from].principal = number
	}
	return t.names[from].principal
}

func (t *tally) refusalsOf(principal uint32) *principalRefusals {
	if t.refused[principal] == nil {
		t.trace.Space.Reserve(refusedSize, "the principals that are refused")
	}
	return entry(t.refused, principal)
}

// add counts one decision. wasRefused is the earlier policy's word, if any.
func (t *tally) add(at int64, principal uint32, d *weir.Decision, wasRefused bool) {
	category := cmp.Or(t.Categories[d.Category], &t.NoCategory)
	t.Requests++
	category.Requests++
	t.names[principal].requests++
	if t.names[principal].requests == 1 {
		t.Principals++
	}

	byBudgetsTrial := t.addBudgets(at, d)
	refused := d.Outcome != weir.Allowed
	t.anyChecked = t.anyChecked || refused || d.Checks != weir.Checks{}
	if wasRefused {
		t.Against.Refused++
		t.refusalsOf(principal).before++
		if !refused {
			t.Against.RequestsFreed++
		}
	}
	if !refused {
		if d.Waited > 0 {
			t.Waited++
		}
		return
	}
	if t.Against != nil && !wasRefused {
		t.Against.RequestsNewlyRefused++
	}
	if byBudgetsTrial || d.Checks.Trial == weir.WouldRefuse || d.Checks.EdgeTrial == weir.WouldRefuse {
		t.TrialRefused++
		category.TrialRefused++
	}

	when := utc(at)
	for _, r := range [...]*Refusals{&t.Refusals, &category.Refusals, &t.refusalsOf(principal).Refusals, entry(t.limits, deciderOf(d))} {
		r.add(when)
	}
	if minute, n := when.Truncate(time.Minute), len(t.ByMinute); n == 0 || !t.ByMinute[n-1].Time.Equal(minute) {
		t.ByMinute = append(t.ByMinute, Minute{Time: minute})
	}
	t.ByMinute[len(t.ByMinute)-1].Refused++
}

func (r *Refusals) add(when time.Time) {
	r.Last = when
	if r.Refused == 0 {
		r.First = when
	}
	r.Refused++
}

// addBudgets counts a decision in the named budgets, and reports whether one's trial would refuse it.
func (t *tally) addBudgets(at int64, d *weir.Decision) (byTrial bool) {
	for c := range d.Budgets() {
		totals := t.Budgets[c.Budget]
		if c.LacksKey {
			t.lackedKey[c.Budget]++
		}
		if c.Limit != 0 || c.Trial != 0 {
			totals.Requests++
			t.anyChecked = true
		}
		if c.Limit > weir.Allowed || c.Trial > weir.Allowed {
			totals.add(utc(at))
		}
		if c.Trial > weir.Allowed {
			totals.TrialRefused++
			byTrial = true
		}
	}
	return byTrial
}

func deciderOf(d *weir.Decision) decider {
	switch {
	case d.Budget != "":
		return decider{by: d.By, budget: d.Budget, limit: d.Limit}
	case d.By == weir.ByEdge, d.By == weir.ByTrial && d.Checks.EdgeTrial == weir.WouldRefuse:
		return decider{by: d.By, limit: d.Limit}
	case d.By == weir.ByLimit, d.By == weir.ByTrial:
		return decider{by: d.By, category: d.Category, limit: d.Limit}
	default:
		return decider{by: d.By, category: d.Category}
	}
}

// result finishes the tally, in an order that depends on the numbers alone.
func (t *tally) result() *Result {
	r := t.Result
	r.From, r.To = utc(t.trace.From), utc(t.trace.To)

	for d, refusals := range t.limits {
		row := LimitRefusals{Decider{By: cmp.Or(d.by.String(), "error"), Category: d.category, Budget: d.budget}, *refusals}
		if d.limit != (weir.Limit{}) {
			row.Limit = d.limit.String()
		}
		r.ByLimit = append(r.ByLimit, row)
		r.RefusedBy[row.By] += row.Refused
	}
	slices.SortFunc(r.ByLimit, func(a, b LimitRefusals) int {
		return cmp.Or(b.Refused-a.Refused, cmp.Compare(a.Category+a.Budget, b.Category+b.Budget), cmp.Compare(a.By, b.By), cmp.Compare(a.Limit, b.Limit))
	})

	for number, p := range t.refused {
		name := t.trace.Name(number)
		change := Change{name.Principal(), p.Refused, p.before}
		if p.Refused > 0 {
			r.ByPrincipal = append(r.ByPrincipal, PrincipalRefusals{change.Principal, int(t.names[number].requests), p.Refusals})
		}
		switch c := r.Against; {
		case c == nil:
		case p.before == 0:
			c.NewlyRefused = append(c.NewlyRefused, change)
		case p.Refused == 0:
			c.Freed = append(c.Freed, change)
		default:
			c.StillRefused = append(c.StillRefused, change)
		}
	}
	r.PrincipalsRefused = len(r.ByPrincipal)
	slices.SortFunc(r.ByPrincipal, func(a, b PrincipalRefusals) int {
		return cmp.Or(b.Refused-a.Refused, comparePrincipals(&a.Principal, &b.Principal))
	})
	if c := r.Against; c != nil {
		c.PrincipalsRefused = len(c.Freed) + len(c.StillRefused)
		for _, list := range [][]Change{c.NewlyRefused, c.Freed, c.StillRefused} {
			slices.SortFunc(list, func(a, b Change) int {
				return cmp.Or(b.size()-a.size(), comparePrincipals(&a.Principal, &b.Principal))
			})
		}
	}
	return &r
}

func (c *Change) size() int { return max(c.Refused-c.RefusedBefore, c.RefusedBefore-c.Refused) }

func comparePrincipals(a, b *weir.Principal) int {
	return cmp.Or(cmp.Compare(a.Application, b.Application), cmp.Compare(a.Person, b.Person), a.Address.Compare(b.Address))
}

// entry returns m's value for key, which it adds if there is none.
func entry[K comparable, V any](m map[K]*V, key K) *V {
	v := m[key]
	if v == nil {
		v = new(V)
		m[key] = v
	}
	return v
}

func utc(milliseconds int64) time.Time { return time.UnixMilli(milliseconds).UTC() }
