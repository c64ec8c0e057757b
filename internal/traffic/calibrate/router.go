package calibrate

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/trace"
)

// A router finds the subjects that each request meets, and its key in each. It asks
// the Limiter, and remembers the answers, since a log repeats itself.
type router struct {
	trace   *trace.Trace
	limiter *weir.Limiter
	policy  weir.Policy
	now     int64
	// byShape is set when the trace was not loaded for the policy, which was discovered.
	byShape bool

	subjects map[string]*subject // by budget
	edge     *subject

	callers cache[callerEntry]
	targets cache[targetEntry]
	keys    cache[[]charge] // in the named budgets, whatever the tier
	// The caches hold for times in this range, in which no override ends.
	validFrom, validTo int64

	routing routing // reused for each request
}

// A cache has values for some of a request's numbers. An entry replaces any other with its hash.
// Its length is a power of two.
type cache[V any] []struct {
	numbers [4]uint32
	known   bool
	value   V
}

// find returns the place of a value, which the caller fills in unless it is known.
func (c cache[V]) find(n [4]uint32) (value *V, known bool) {
	entry := &c[(n[0]+n[1]*0x9e3779b1+n[2]*0x85ebca6b+n[3]*0xc2b2ae35)&uint32(len(c)-1)]
	known = entry.known && entry.numbers == n
	entry.numbers, entry.known = n, true
	return &entry.value, known
}

// A routing is where one request goes.
type routing struct {
	principal uint32 // the number of its trace.Name, as each key is
	cost      int
	charges   []charge
	// unrouted is set if it has no category, and overridden if it is blocked or exempt by an override.
	unrouted, overridden bool
}

type charge struct {
	subject *subject
	key     uint32
}

type callerEntry struct {
	atEdge             bool
	principal, network uint32
	tier               string
	overrides          []int
}

type targetEntry struct {
	category          *subject
	cost              int
	skipped, unrouted bool
}

func newRouter(t *trace.Trace, policy weir.Policy, byShape bool) (r *router, err error) {
	r = &router{trace: t, byShape: byShape, subjects: map[string]*subject{}, callers: make(cache[callerEntry], 1<<16), targets: make(cache[targetEntry], 1<<13)}
	if r.limiter, err = weir.New(weir.Options{Policy: policy, Now: func() time.Time { return time.UnixMilli(r.now) }}); err != nil {
		return nil, err
	}
	r.policy = r.limiter.Policy()
	if len(policy.Budgets) > 0 {
		r.keys = make(cache[[]charge], 1<<16)
	}
	return r, nil
}

// route returns a routing that is good until the next call.
func (r *router) route(e *trace.Event) *routing {
	r.now = e.Time
	if r.now < r.validFrom || r.now >= r.validTo {
		r.forget()
	}
	who, target, to := r.caller(e), r.target(e), &r.routing
	to.principal, to.cost, to.charges, to.unrouted = who.principal, target.cost, to.charges[:0], false
	if who.atEdge && !e.AddedCost {
		to.charges = append(to.charges, charge{r.edge, who.network})
	}
	to.overridden = r.passesBy(who.overrides)
	if to.overridden || target.skipped {
		return to
	}
	to.unrouted = target.unrouted
	if target.category != nil && !e.AddedCost {
		r.charge(who, charge{target.category, who.principal})
	}
	if r.keys != nil {
		for _, c := range r.named(e) {
			if !e.AddedCost || c.subject.budget.Settle != nil {
				r.charge(who, c)
			}
		}
	}
	return to
}

func (r *router) forget() {
	clear(r.callers)
	clear(r.keys)
	r.validFrom, r.validTo = r.now, math.MaxInt64
	for i := range r.policy.Overrides {
		if until := r.policy.Overrides[i].Until; !until.IsZero() && until.UnixMilli() > r.now {
			r.validTo = min(r.validTo, until.UnixMilli())
		}
	}
}

// passesBy reports whether the override that wins leaves no limit to check.
func (r *router) passesBy(overrides []int) bool {
	return len(overrides) > 0 && (r.policy.Overrides[overrides[0]].Block || r.policy.Overrides[overrides[0]].Exempt)
}

func (r *router) charge(who *callerEntry, c charge) {
	c.subject = r.subjectFor(c.subject, who.tier, who.overrides)
	if c.subject != nil {
		r.routing.charges = append(r.routing.charges, c)
	}
}

// subjectFor returns a budget's for a caller's tier, or nil if an override gives them limits of their own.
func (r *router) subjectFor(s *subject, tier string, overrides []int) *subject {
	listed := false
	for _, own := range s.tiers {
		if own.tier == tier {
			s, listed = own, true
		}
	}
	for _, i := range overrides {
		if o := &r.policy.Overrides[i]; o.Limits[s.budget.Name] != "" {
			return nil
		} else if listed && o.Tier == tier {
			break
		}
	}
	return s
}

func (r *router) caller(e *trace.Event) *callerEntry {
	c, known := r.callers.find([4]uint32{e.Address, e.Identity, e.Values})
	if known {
		return c
	}
	all := r.trace.Request(e)
	// Only a category can be wrong, and these requests have none.
	x, _ := r.limiter.Explain(weir.Request{Application: all.Application, Person: all.Person, Tier: all.Tier, Address: all.Address, Values: all.Values})
	*c = callerEntry{principal: r.number(x.Principal, e, &all), tier: x.Tier, overrides: x.Overrides}
	if r.edge == nil || e.Address == 0 {
		return c
	}
	c.network = c.principal
	if e.Identity != 0 || e.Values != 0 {
		x, _ = r.limiter.Explain(weir.Request{Address: all.Address})
		c.network = r.number(x.Principal, e, &all)
	}
	c.atEdge = !r.passesBy(x.Overrides) && !slices.ContainsFunc(x.Overrides, func(i int) bool { return r.policy.Overrides[i].Limits["edge"] != "" })
	return c
}

// number returns the number of a principal of e, whose request is logged. That is nearly
// always the identity or the address as it was logged, which spares looking it up.
func (r *router) number(p weir.Principal, e *trace.Event, logged *weir.Request) uint32 {
	switch {
	case logged.Tier == "" && p == weir.Principal{Application: logged.Application, Person: logged.Person}:
		return e.Identity
	case p == weir.Principal{Address: logged.Address}:
		return e.Address
	default:
		return r.trace.Number(trace.Name{Application: p.Application, Person: p.Person, Address: p.Address})
	}
}

func (r *router) target(e *trace.Event) *targetEntry {
	var shape uint32
	if r.byShape {
		shape = e.Shape
	}
	target, known := r.targets.find([4]uint32{e.Target, shape})
	if known {
		return target
	}
	request := r.trace.Request(&trace.Event{Keys: trace.Keys{Target: e.Target}})
	if shape != 0 {
		request.Method, request.Path = r.trace.Shapes.Example(shape)
	}
	x, _ := r.limiter.Explain(request) // the trace has no category that the policy lacks
	hasEdge := r.policy.Edge.Limit != "" && r.policy.Edge.Limit != unlimited
	meetsNoLimit := x.Exempt || x.Ambiguous || request.Preflight && hasEdge || request.Credential == weir.BadKey
	*target = targetEntry{r.subjects[x.Category], x.Cost, meetsNoLimit, x.Category == ""}
	return target
}

// everyone is the key of a budget that has one count for all. No key has a tier, so
// it is no other's.
var everyone = trace.Name{Tier: "everyone"}

func nameOf(k weir.Key) trace.Name {
	return trace.Name{Application: k.Application, Person: k.Person, Address: k.Address, Values: k.Values}
}

func (r *router) named(e *trace.Event) []charge {
	charges, known := r.keys.find([4]uint32{e.Address, e.Identity, e.Values, e.Target})
	if known {
		return *charges
	}
	x, _ := r.limiter.Explain(r.trace.Request(e))
	*charges = (*charges)[:0]
	for _, b := range x.Budgets {
		s, name := r.subjects[b.Name], nameOf(b.Key)
		if !b.Applies {
			s.lackedKey = true
			continue
		}
		if slices.Contains(s.budget.Per, "everyone") {
			name = everyone
		}
		*charges = append(*charges, charge{s, r.trace.Number(name)})
	}
	return *charges
}
