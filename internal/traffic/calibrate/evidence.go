package calibrate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/endpoints"
	"github.com/weir/weir/internal/traffic/trace"
)

const (
	maxNamed     = 10_000 // of those who are set aside
	maxEvidenced = 50     // of those who fail
	maxRegulars  = 10
	maxShares    = 5
	// maxDistinct is how many endpoints and user agents are counted for one caller.
	maxDistinct = 2000
	// leastSharing is how many of those set aside make a user agent worth naming, if they are also one in 20.
	leastSharing = 3
)

// A record is Evidence in the making.
type record struct {
	Evidence
	lastDay                     int32
	endpoints, statuses, agents map[uint32]int
}

func (r *run) caller(name uint32) Caller {
	n := r.trace.Name(name)
	if n == everyone || n.Values != (weir.Values{}) || n.Identified() && n.Address.IsValid() {
		return Caller{Key: weir.Key{Application: n.Application, Person: n.Person, Address: n.Address, Values: n.Values}.String()}
	}
	return Caller{Principal: n.Principal()}
}

// withEvidence returns a Caller whose Evidence will be filled in by gatherEvidence. Live demand has none.
func (r *run) withEvidence(name uint32) Caller {
	c := r.caller(name)
	if r.Live {
		return c
	}
	r.recordsMu.Lock()
	defer r.recordsMu.Unlock()
	if r.records[name] == nil {
		r.records[name] = &record{endpoints: map[uint32]int{}, statuses: map[uint32]int{}, agents: map[uint32]int{}}
	}
	c.Evidence = &r.records[name].Evidence
	return c
}

func (r *run) describe(e *episode) Episode {
	return Episode{r.withEvidence(e.key), utc(e.at), e.period.name, e.peak}
}

// nameCallers lists those who are set aside, and the regulars.
func (r *run) nameCallers(subjects []*subject) {
	j, aside := r.judge, &r.SetAside
	*aside = SetAside{
		Failing:          len(j.failing),
		FailureThreshold: j.threshold, Callers: []AsideCaller{}, UserAgents: []SharedAgent{},
	}
	refused := map[uint32]int{}
	for _, s := range subjects {
		for name, n := range s.asideRefused {
			if s.budget.Kind == weir.CategoryBudget {
				refused[name] += n
			}
		}
	}
	listed := map[uint32]bool{}
	for _, s := range subjects {
		for _, e := range s.outliers {
			if !listed[e.key] && j.marks[e.key]&fails == 0 {
				reason := fmt.Sprintf("peaked at %v in %s on %s, where the next is %d", e.period.limit(e.peak), s.budget.Name, utc(e.at).Format(time.DateOnly), e.next)
				aside.Callers = append(aside.Callers, AsideCaller{r.withEvidence(e.key), "outlier", reason, refused[e.key]})
			}
			listed[e.key] = true
		}
	}
	aside.Outliers = len(aside.Callers)
	aside.Principals = aside.Failing + aside.Outliers

	busiestFirst := func(a, b callerTotals) int { return r.thenByName(cmp.Compare(b.requests, a.requests), a.name, b.name) }
	slices.SortFunc(j.failing, busiestFirst)
	for i, f := range j.failing[:min(len(j.failing), maxNamed-len(aside.Callers))] {
		c := AsideCaller{r.caller(f.name), "failing", fmt.Sprintf("%d%% of its requests were answered 4xx", 100*int64(f.failed)/int64(max(f.requests, f.failed))), refused[f.name]}
		if i < maxEvidenced {
			c.Caller = r.withEvidence(f.name)
		}
		if f.probes {
			c.Reason += ", with paths that never work"
		}
		aside.Callers = append(aside.Callers, c)
	}
	slices.SortFunc(j.regulars, busiestFirst)
	r.Regulars = []Caller{}
	for _, c := range j.regulars[:min(len(j.regulars), maxRegulars)] {
		r.Regulars = append(r.Regulars, r.withEvidence(c.name))
	}
}

// timeTaken is negative if it is not known, or is no measure of the backend's work.
func timeTaken(e *trace.Event) time.Duration {
	if !e.HasDuration || e.Status == 101 {
		return -1
	}
	return e.Duration
}

// gatherEvidence reads the requests once more, for the evidence and the endpoints.
func (r *run) gatherEvidence() {
	meter, names := endpoints.NewMeter(r.patterns), r.trace.Names()
	if !r.trace.Space.Reserve(meter.Size(names)+2*names, "the endpoints' callers") {
		return
	}
	wanted, began, sharing := make([]bool, names), make([]bool, names), map[uint32]int{}
	for name := range r.records {
		wanted[name] = true
	}
	for e := range r.trace.Events(r.ctx) {
		if e.AddedCost {
			continue
		}
		to, setAside := r.router.route(e), false
		meter.Add(e.Shape, to.principal, trace.Failed(e.Status), timeTaken(e))
		for name := range to.names {
			setAside = setAside || r.judge.setsAside(to.principal, name, e.Time)
			if wanted[name] {
				r.records[name].add(e, r.patterns)
			}
		}
		if setAside {
			r.SetAside.Requests++
			if !began[to.principal] && e.Agent != 0 {
				began[to.principal] = true
				sharing[e.Agent]++
			}
		}
	}

	r.Endpoints, r.Excludable = meter.Endpoints(), r.patterns.Offers()
	for _, rec := range r.records {
		rec.Endpoints = commonest(rec.endpoints, func(i uint32) string { return r.patterns.All[i].Match })
		rec.Statuses = commonest(rec.statuses, func(status uint32) string { return strconv.Itoa(int(status)) })
		rec.UserAgents, rec.DistinctUserAgents = commonest(rec.agents, r.trace.Agent), len(rec.agents)
	}
	for _, s := range commonest(sharing, r.trace.Agent) {
		if s.Requests >= max(leastSharing, r.SetAside.Principals/20) {
			r.SetAside.UserAgents = append(r.SetAside.UserAgents, SharedAgent{s.Name, s.Requests})
		}
	}
}

func (rec *record) add(e *trace.Event, patterns *endpoints.Patterns) {
	rec.Requests++
	if trace.Failed(e.Status) {
		rec.Failed++
	}
	if day := dayOf(e.Time); rec.Days == 0 || day != rec.lastDay {
		rec.lastDay, rec.Days = day, rec.Days+1
	}
	count := func(counts map[uint32]int, what uint32) {
		if what != 0 && (len(counts) < maxDistinct || counts[what] > 0) { // 0 is what the log does not say
			counts[what]++
		}
	}
	count(rec.endpoints, uint32(patterns.OfShape[e.Shape]))
	count(rec.statuses, uint32(e.Status))
	count(rec.agents, e.Agent)
}

func commonest(counts map[uint32]int, name func(uint32) string) []Share {
	top := best[Share]{most: maxShares, items: []Share{}, compare: func(a, b Share) int { return cmp.Or(b.Requests-a.Requests, cmp.Compare(a.Name, b.Name)) }}
	for what, n := range counts {
		top.add(Share{name(what), n})
	}
	return top.items
}
