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
func Live(ctx context.Context, hours iter.Seq2[*demand.Span, error], opts Options) (*Result, error) {
	t := trace.OfNames()
	defer t.Close()
	r, err := newRun(ctx, t, opts)
	if err != nil {
		return nil, err
	}
	r.Live, r.Endpoints = true, []endpoints.Endpoint{}
	if r.router, err = newRouter(t, *cmp.Or(opts.Policy, new(DefaultPolicy(nil))), false); err != nil {
		return nil, err
	}
	r.makeSubjects(opts, true)
	f := &feed{run: r, profiles: newProfiles(t, nil), atEdge: map[uint32]int{}}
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
	profiles    *profiles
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
		key := t.Number(trace.Name{Application: c.Key.Application, Person: c.Key.Person, Address: c.Key.Address, Values: c.Key.Values})
		f.addCounts(key, hour.From, c.Counts)
		overrides := f.overridesOf(c.Key)
		for _, spend := range f.bySubject(c.Spends, overrides) {
			s, key := spend.subject, key
			if slices.Contains(s.budget.Per, "everyone") {
				key = t.Number(everyone)
				f.addCounts(key, hour.From, demand.Counts{})
			}
			s.Requests += spend.Requests
			if s.isEdge() {
				f.atEdge[key] += spend.Requests
			}
			s.anyStatus, s.anyRealCost = true, true // the costs are the final ones
			for _, e := range spend.Entries {
				r := request{time: e.At, principal: key, asked: e.Cost, cost: e.Cost}
				if s.budget.Settle != nil {
					r.asked = s.leastCount
				}
				s.traffic.add(key, &r)
			}
		}
	}
}

func (f *feed) addCounts(name uint32, at int64, n demand.Counts) {
	f.profiles.reach(at)
	f.profiles.byName[name].Add(n)
	f.profiles.countToday(name, n.Requests)
	f.anyStatuses = f.anyStatuses || n.Failed+n.Answered > 0
}

func (f *feed) overridesOf(key weir.Key) []int {
	if len(f.router.policy.Overrides) == 0 {
		return nil
	}
	// Only a category can be wrong, and this request has none.
	x, _ := f.router.limiter.Explain(weir.Request{Application: key.Application, Person: key.Person, Address: key.Address, Values: key.Values})
	return x.Overrides
}

// subjectOf returns nil for a budget that the policy no longer has, or that overrides take the caller out of.
func (f *feed) subjectOf(series demand.Series, overrides []int) *subject {
	s := f.router.subjects[series.Budget]
	if series.Budget == demand.Edge {
		s = f.router.edge
	}
	if s == nil || f.router.passesBy(overrides) {
		return nil
	}
	return f.router.subjectFor(s, series.Tier, overrides)
}

type subjectSpend struct {
	demand.Spend
	subject *subject
}

// bySubject joins the spends of tiers that a budget does not list, since a key's requests must come in order.
func (f *feed) bySubject(spends []demand.Spend, overrides []int) (all []subjectSpend) {
	for _, spend := range spends {
		s := f.subjectOf(spend.Series, overrides)
		if i := slices.IndexFunc(all, func(known subjectSpend) bool { return known.subject == s }); i >= 0 {
			all[i].Requests, all[i].Entries = all[i].Requests+spend.Requests, slices.Concat(all[i].Entries, spend.Entries)
			slices.SortFunc(all[i].Entries, func(a, b demand.Entry) int { return cmp.Compare(a.At, b.At) })
		} else if s != nil {
			all = append(all, subjectSpend{spend, s})
		}
	}
	return all
}

func (f *feed) end(opts Options) {
	f.setTimes()
	f.setJudge(f.profiles)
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
