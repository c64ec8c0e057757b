// Package calibrate works out limits from real traffic, and proves them by
// replay. docs/concepts/calibration.md gives the method. A run has these steps:
//
//  1. Route each request to the limits that it meets (router.go).
//  2. Set aside the principals whose requests fail (judge.go).
//  3. Sort each subject's requests by key, and measure them (traffic.go, measure.go).
//  4. Set aside the outliers, in every subject at once (episodes.go).
//  5. Recommend, prove and price the limits (recommend.go, prover.go), and test them (holdout.go).
//  6. Read the requests again for evidence about those who are named (evidence.go).
//
// The requests come from logs, or from the demand that running nodes have kept (live.go).
package calibrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/endpoints"
	"github.com/weir/weir/internal/traffic/trace"
)

// DefaultHeadroom leaves room for a busier week than the one that was logged.
const DefaultHeadroom = 1.4

// Options configure a calibration.
type Options struct {
	// Policy gives the budgets, tiers and routes, and must be among those
	// that the trace was loaded for. Nil means DefaultPolicy.
	Policy *weir.Policy
	// Discover adds routes and categories to DefaultPolicy, or finds the endpoints that Policy has no route for.
	Discover bool
	// Headroom multiplies the highest ordinary peak. The caller checks that it is from 1 to 100, or 0 for the default.
	Headroom float64
	// Sampled says that the logs hold only some requests, though their format
	// does not show it.
	Sampled bool
	// BehindGateway says that weir will see a gateway's address in place of
	// each caller's, whatever the logs have.
	BehindGateway bool
}

// DefaultPolicy parts reads from writes by method, and limits neither. Requests
// with another method, or none, go to the default category. The routes that were
// discovered, if any, come first.
func DefaultPolicy(discovered *endpoints.Proposal) weir.Policy {
	none := weir.Category{Limit: unlimited}
	p := weir.Policy{Categories: map[string]weir.Category{"read": none, "write": none, "default": none}}
	for _, r := range cmp.Or(discovered, &endpoints.Proposal{}).Routes {
		p.Routes = append(p.Routes, weir.Route{Match: r.Match, Category: r.Category, Exempt: r.Exempt, Resource: r.Resource})
		if !r.Exempt {
			p.Categories[r.Category] = none
		}
	}
	p.Routes = append(p.Routes, weir.Route{Match: "GET|OPTIONS /**", Category: "read"}, weir.Route{Match: "POST|PUT|PATCH|DELETE /**", Category: "write"})
	return p
}

// A run is one calibration.
type run struct {
	*Result
	ctx      context.Context
	trace    *trace.Trace
	patterns *endpoints.Patterns
	router   *router
	profiles *profiles
	judge    *judge
	steps    steps
	sampled  bool
	zone     *time.Location // the policy's

	// budgets has a subject for each budget's own limit, and those have their tiers'.
	budgets []*subject

	recordsMu sync.Mutex
	records   map[uint32]*record // of the callers that the Result names
}

// Run calibrates every category, named budget and tier of the policy, and the edge.
// The trace must have been loaded with Describe.
func Run(ctx context.Context, t *trace.Trace, opts Options) (*Result, error) {
	r := newRun(ctx, t, opts)
	r.Skipped, r.Excluded, r.Warnings, r.patterns = t.Summary.Skipped, t.Excluded, t.Warnings(), t.Shapes.Group()
	if opts.Sampled && !t.Sampled() {
		r.warn("The logs are sampled: real peaks and refusals may be far higher.")
	}
	if opts.Discover {
		r.discover()
	}
	if err := r.route(opts); err != nil {
		return nil, err
	}
	r.calibrate(opts)
	r.gatherEvidence()
	if opts.Discover && opts.Policy != nil {
		r.findUnrouted()
	}
	if err := t.Err(ctx); err != nil {
		return nil, err // the work stopped short
	}
	return r.Result, nil
}

func newRun(ctx context.Context, t *trace.Trace, opts Options) *run {
	return &run{
		Result: &Result{Headroom: cmp.Or(opts.Headroom, DefaultHeadroom), Warnings: []string{}, Categories: map[string]*Category{}, Budgets: map[string]*Category{}, Published: published()},
		ctx:    ctx, trace: t, profiles: &profiles{trace: t}, sampled: opts.Sampled || t.Sampled(), records: map[uint32]*record{},
	}
}

// lacksPeaksOf reports whether only some requests were kept, and too few to tell the peaks in a period.
func (r *run) lacksPeaksOf(p *period) bool { return r.Thinned && p.length > time.Minute }

// calibrate takes steps 2 to 5, once the subjects and the profiles have their requests.
func (r *run) calibrate(opts Options) {
	r.From, r.To, r.steps = utc(r.trace.From), utc(r.trace.To), newSteps(r.trace.From, r.trace.To)
	r.judge = r.profiles.judge()
	r.Principals, r.Days = r.judge.principals, len(r.judge.days)
	subjects := r.subjects()
	inParallel(subjects, (*subject).gather)
	for _, s := range subjects {
		s.findOutliers()
	}
	inParallel(r.budgets, func(s *subject) {
		s.find()
		for _, tier := range s.tiers {
			tier.find()
		}
	})
	for _, s := range r.budgets {
		r.addFinding(s, opts.Policy != nil)
	}
	r.nameCallers(subjects)
}

func (r *run) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

func (r *run) discover() {
	meter := endpoints.NewMeter(r.patterns)
	for e := range r.trace.Events(r.ctx) {
		if !e.AddedCost {
			meter.Add(e.Shape, 0, false, timeTaken(e))
		}
	}
	r.Discovered = meter.Discover()
	if !r.trace.HasDurations() {
		r.warn("The logs have no durations, so no endpoint could be found expensive. Log them, or name their column with --field duration=COLUMN.")
	}
}

// route gives each subject its requests, and each caller its profile.
func (r *run) route(opts Options) (err error) {
	if r.router, err = newRouter(r.trace, r.trace.Fit(*cmp.Or(opts.Policy, new(DefaultPolicy(r.Discovered)))), opts.Discover && opts.Policy == nil); err != nil {
		return err
	}
	// An edge that the policy has is always judged, and one is added only on good evidence.
	doubtful := opts.BehindGateway || r.trace.BehindProxy() || opts.Policy != nil && r.sampled
	r.makeSubjects(opts, r.trace.HasAddresses() && (r.router.policy.Edge.Limit != "" || !doubtful))
	unrouted, overridden := 0, 0
	for e := range r.trace.Events(r.ctx) {
		to := r.router.route(e)
		for _, c := range to.charges {
			c.subject.add(e, c.key, to)
		}
		if e.AddedCost {
			continue
		}
		r.profiles.add(e, to, r.patterns)
		r.Requests++
		if to.unrouted {
			unrouted++
		} else if to.overridden {
			overridden++
		}
	}
	if unrouted > 0 {
		r.warn("Requests that match no category and stay unlimited: %d. Add one named default to calibrate them.", unrouted)
	}
	if 2*overridden > r.Requests {
		r.warn("Requests that an override exempts or blocks, and that so set no limit: %d.", overridden)
	}
	return r.trace.Err(r.ctx)
}

func (r *run) makeSubjects(opts Options, withEdge bool) {
	policy := r.router.policy
	r.zone, _ = time.LoadLocation(policy.Timezone) // a Limiter has accepted it
	budgets := r.router.limiter.Budgets()
	// The edge goes last, so that it knows the others' outliers.
	edge := weir.BudgetInfo{Name: "edge", Kind: weir.EdgeBudget, Budget: weir.Budget{Algorithm: cmp.Or(policy.Edge.Algorithm, policy.Algorithm)}}
	if len(budgets) > 0 && budgets[0].Kind == weir.EdgeBudget {
		edge.Budget, budgets = budgets[0].Budget, budgets[1:]
	}
	edge.Limit = policy.Edge.Limit
	if withEdge {
		budgets = append(budgets, edge)
	}
	for i := range budgets {
		b := &budgets[i]
		if opts.Policy == nil {
			b.Limit = ""
		}
		s := r.newSubject(b, nil, "", b.Limit)
		for _, tier := range slices.Sorted(maps.Keys(b.Tiers)) {
			s.tiers = append(s.tiers, r.newSubject(b, s, tier, b.Tiers[tier]))
		}
		r.budgets = append(r.budgets, s)
		r.router.subjects[b.Name] = s
	}
	r.router.edge = r.router.subjects[edge.Name]
}

func (r *run) subjects() (all []*subject) {
	for _, s := range r.budgets {
		all = append(append(all, s), s.tiers...)
	}
	return all
}

// addFinding puts a budget in the Result. given says that the policy is the user's.
func (r *run) addFinding(s *subject, given bool) {
	found := &Category{Finding: *s.Finding}
	for _, tier := range s.tiers {
		if found.Tiers == nil {
			found.Tiers = map[string]*Finding{}
		}
		found.Tiers[tier.tier] = tier.Finding
		if tier.isLift() && tighter(tier.limits, s.limits) {
			r.warn("In %s, the tier %s keeps %s, which is below the %s that others get. Raise it.", s.budget.Name, tier.tier, tier.Recommended, s.Recommended)
		}
	}
	switch {
	case s.budget.Kind == weir.EdgeBudget:
		r.Edge = s.Finding
	case s.budget.Kind == weir.NamedBudget:
		r.Budgets[s.budget.Name] = found
		if s.Requests == 0 && s.lackedKey {
			r.warn("The budget %s applied to no request, since none has all of its key: %s. Name the column with --field.", s.budget.Name, strings.Join(s.budget.Per, ", "))
		}
	case given || s.Requests > 0:
		r.Categories[s.budget.Name] = found
	}
}

// maxWorkers is how many subjects are worked on at once. Each takes a share of the memory.
const maxWorkers = 4

func workers() int { return min(runtime.GOMAXPROCS(0), maxWorkers) }

// inParallel starts with the largest subjects, so that the workers end together.
func inParallel(subjects []*subject, work func(*subject)) {
	var wg sync.WaitGroup
	busy := make(chan struct{}, workers())
	for _, s := range slices.SortedStableFunc(slices.Values(subjects), func(a, b *subject) int { return b.Requests - a.Requests }) {
		busy <- struct{}{}
		wg.Go(func() { work(s); <-busy })
	}
	wg.Wait()
}

func utc(milliseconds int64) time.Time { return time.UnixMilli(milliseconds).UTC() }
