package history

import (
	"sync"
	"sync/atomic"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

// A series is what has been counted since the last Collect.
type series struct {
	counts [weir.WouldRefuse + 1]atomic.Int64
	listed weir.Outcome // whose principals are listed
	idle   int          // Collects since the policy last had this series

	mu      sync.Mutex
	refused refusals
}

// seriesLocked returns a series of the latest policy. listed is the outcome whose principals it lists.
func (h *History) seriesLocked(k key, listed weir.Outcome) *series {
	h.current[k] = true
	if h.series[k] == nil {
		h.series[k] = &series{listed: listed, refused: refusals{}}
	}
	return h.series[k]
}

// count does nothing for the nil series, or a check that was not made. It lists nobody if who is nil.
func (s *series) count(outcome weir.Outcome, who *weir.Key) { s.countBy(outcome, who, 0) }

// countBy also takes the cause of a refusal that was not by the series' own limits.
func (s *series) countBy(outcome weir.Outcome, who *weir.Key, by weir.Cause) {
	if s == nil || outcome == 0 {
		return
	}
	s.counts[outcome].Add(1)
	if outcome == s.listed && who != nil {
		s.mu.Lock()
		s.refused.add(refused{*who, by}, tally{n: 1}) // Collect adds the time
		s.mu.Unlock()
	}
}

// A watched budget has a series for its outcomes. It has the others only where a review needs them.
type watched struct{ outcomes, objections, limit, trial *series }

// countChecks counts what the budget's own limits and its trial made of a request.
func (w watched) countChecks(limit, trial weir.Outcome, who *weir.Key) {
	if limit == weir.Refused && w.limit != nil {
		limit = 0 // it is in shadow, so something else has refused the request
	}
	if limit != weir.Allowed {
		w.objections.count(limit, nil)
	}
	w.limit.count(limit, who)
	w.trial.count(trial, who)
}

type watchedBudgets struct {
	edge   watched
	byName map[string]watched
}

// Observer returns a function that reads the records of requests under a policy,
// and under Envoy's domains and rules. It never waits for the database.
func (h *History) Observer(file *config.File) func(*weir.Record) {
	watches := Watches(file)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.current, h.resources = map[key]bool{}, map[guarded]*series{}
	bySeries := map[string]watched{}
	for _, watch := range watches {
		s, w := h.seriesLocked(watch.key(), weir.WouldRefuse), bySeries[watch.series]
		switch {
		case watch.IsResource():
			h.resources[guarded{watch.Resource, watch.Guards}] = s
		case watch.Trial:
			w.trial = s
		default:
			w.limit = s
		}
		bySeries[watch.series] = w
	}
	all := watchedBudgets{byName: map[string]watched{"": {outcomes: h.seriesLocked(key{}, weir.Refused)}}}
	for i, b := range file.Shown() {
		w := bySeries[SeriesOf(&b)]
		w.outcomes = h.seriesLocked(key{category: SeriesOf(&b)}, weir.Refused)
		if len(watches) > 0 && i < len(file.Budgets) { // the rest are Envoy's
			w.objections = h.seriesLocked(objectionsKey(&b), 0)
		}
		if b.Kind == weir.EdgeBudget {
			all.edge = w
		} else {
			all.byName[b.Name] = w
		}
	}
	return func(r *weir.Record) {
		if r.Kind == weir.Requested || r.Kind == weir.EnvoyCall {
			all.count(r)
		}
		if r.Kind == weir.Requested {
			h.recent.note(r)
		}
	}
}

// count lists a refusal once, under the budget that decided it, so that the lists add up to the totals.
func (all *watchedBudgets) count(r *weir.Record) {
	d := &r.Decision
	principal := KeyOf(d.Principal)
	unlisted := &principal
	for i := range r.Budgets {
		switch b := &r.Budgets[i]; b.Kind {
		case weir.EdgeBudget:
			all.edge.outcomes.count(b.Limit, &b.Key)
			all.edge.countChecks(b.Limit, b.Trial, &b.Key)
		case weir.NamedBudget:
			w, limit := all.byName[b.Budget], b.Limit
			if d.By == weir.ByKey && d.Budget == b.Budget { // too long a key never reaches the limits, but enforcing those refuses it
				limit = d.Outcome
			}
			var who *weir.Key
			if b.Limit == weir.Refused && b.Budget == d.Budget && unlisted != nil {
				who, unlisted = &b.Key, nil
			}
			if limit != weir.Allowed || d.Outcome != weir.Refused { // "allowed" is read as served
				w.outcomes.count(limit, who)
			}
			w.countChecks(limit, b.Trial, &b.Key)
		}
	}
	if d.Checks.Edge == weir.Refused {
		return
	}
	limit := d.Checks.Limit
	if d.By == weir.ByPath || d.By == weir.ByIdentity || r.Kind == weir.EnvoyCall { // likewise
		limit = d.Outcome
	}
	category := all.byName[d.Category]
	by := d.By
	if by == weir.ByLimit {
		by = 0
	}
	category.outcomes.countBy(d.Outcome, unlisted, by)
	category.countChecks(limit, d.Checks.Trial, &principal)
}
