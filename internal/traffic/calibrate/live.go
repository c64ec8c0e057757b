package calibrate

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/demand"
	"github.com/weir/weir/internal/traffic/endpoints"
	"github.com/weir/weir/internal/traffic/trace"
)

// ErrNoDemand means that there is nothing to calibrate from.
var ErrNoDemand = errors.New("no request has come yet, so there is no demand to calibrate from")

// Live is Run for the demand that nodes have kept, an hour at a time and in order. That takes
// the place of the first step. It has no paths or user agents, so there is no last one.
func Live(ctx context.Context, hours iter.Seq2[*demand.Span, error], opts Options) (_ *Result, err error) {
	t := trace.OfNames()
	defer t.Close()
	r := newRun(ctx, t, opts)
	r.Live, r.Endpoints = true, []endpoints.Endpoint{}
	if r.router, err = newRouter(t, *cmp.Or(opts.Policy, new(DefaultPolicy(nil))), false); err != nil {
		return nil, err
	}
	r.makeSubjects(opts, true)
	f := &feed{run: r, atEdge: map[uint32]int{}}
	for hour, err := range hours {
		if err != nil {
			return nil, err
		}
		f.add(hour)
	}
	if r.Requests == 0 {
		return nil, ErrNoDemand
	}
	f.end(opts)
	r.calibrate(opts)
	for _, s := range r.subjects() {
		if s.budget.Kind == weir.CategoryBudget && !r.Thinned {
			r.SetAside.Requests += s.Requests - s.OrdinaryRequests
		}
	}
	return r.Result, t.Err(ctx)
}

// A feed gives demand to a run's subjects.
type feed struct {
	*run
	atEdge      map[uint32]int // requests, by address
	anyStatuses bool
}

func (f *feed) add(hour *demand.Span) {
	t := f.trace
	t.From, t.To = cmp.Or(t.From, hour.From), hour.To
	f.Requests, f.Thinned = f.Requests+hour.Requests, f.Thinned || hour.Thinned
	f.router.now = hour.From
	for series, requests := range hour.Dropped {
		if s := f.subjectOf(series, nil); s != nil {
			s.Requests += requests
		}
	}
	for _, c := range hour.Callers {
		f.addCaller(c, hour.From)
	}
}

func (f *feed) addCaller(c *demand.Caller, at int64) {
	own := f.trace.Number(nameOf(c.Key))
	f.addCounts(own, at, c.Counts)
	// Only a category can be wrong, and this request has none.
	x, _ := f.router.limiter.Explain(weir.Request{Application: c.Key.Application, Person: c.Key.Person, Address: c.Key.Address, Values: c.Key.Values})
	// The tiers that a budget does not list share a subject, which takes a key's requests in order.
	entries := map[*subject][]demand.Entry{}
	for _, spend := range c.Spends {
		if s := f.subjectOf(spend.Series, x.Overrides); s != nil {
			s.Requests += spend.Requests
			entries[s] = append(entries[s], spend.Entries...)
			if s.isEdge() {
				f.atEdge[own] += spend.Requests
			}
		}
	}
	for s, all := range entries {
		key := own
		if slices.Contains(s.budget.Per, "everyone") {
			key = f.trace.Number(everyone)
			f.addCounts(key, at, demand.Counts{})
		}
		s.anyStatus, s.anyRealCost = true, true // the costs are the final ones
		slices.SortStableFunc(all, func(a, b demand.Entry) int { return cmp.Compare(a.At, b.At) })
		for _, e := range all {
			r := request{time: e.At, principal: key, asked: e.Cost, cost: e.Cost}
			if s.budget.Settle != nil {
				r.asked = s.leastCount
			}
			s.traffic.add(key, &r)
		}
	}
}

func (f *feed) addCounts(name uint32, at int64, n demand.Counts) {
	f.profiles.reach(at)
	f.profiles.byName[name].Add(n)
	f.profiles.countToday(name, n.Requests)
	f.anyStatuses = f.anyStatuses || n.Failed+n.Answered > 0
}

// subjectOf returns nil for a budget that the policy no longer has, or that overrides take the caller out of.
func (f *feed) subjectOf(series demand.Series, overrides []int) *subject {
	s := f.router.subjects[series.Budget]
	if s == nil || f.router.passesBy(overrides) {
		return nil
	}
	return f.router.subjectFor(s, series.Tier, overrides)
}

func (f *feed) end(opts Options) {
	edge, busiest := f.router.edge, 0
	for _, requests := range f.atEdge {
		busiest = max(busiest, requests)
	}
	isProxy := trace.IsOneAddress(busiest, edge.Requests)
	if isProxy {
		f.warn("Nearly all requests come from one address. If that is a load balancer, list it in trusted_proxies.")
	}
	if edge.Requests == 0 || edge.budget.Limit == "" && (isProxy || opts.BehindGateway) {
		f.budgets = f.budgets[:len(f.budgets)-1]
	}
	if !f.anyStatuses {
		f.warn("Only the gateway sees how the API answers, so nobody could be set aside for failing, as a scanner would be.")
	}
	if f.Thinned {
		f.warn("At busy times only the busiest callers' peaks were kept. There were more callers and ordinary requests than are shown, and a limit may refuse more.")
	}
}

// addDemand finds the highest peaks in each step of the Timeline, in the period that matters most.
func (s *subject) addDemand() {
	p := sustained
	if all := s.candidatePeriods(); len(all) > 0 {
		p = all[0]
	}
	steps := s.run.steps
	s.Demand = &Demand{Period: p.name, Peaks: make([]int, steps.count), OrdinaryPeaks: make([]int, steps.count)}
	s.Demand.Current = countIn(s.had, p)
	s.Demand.Recommended = countIn(s.limits, p)
	measure := func(sel selection, peaks []int) {
		s.traffic.each(sel, nil, func(st *stretch) {
			st.scan(p.length, func(i, spent int, _ int64) {
				step := steps.index(st.times[i])
				peaks[step] = max(peaks[step], spent)
			})
		})
	}
	measure(selection{}, s.Demand.Peaks)
	measure(onlyOrdinary, s.Demand.OrdinaryPeaks)
}
