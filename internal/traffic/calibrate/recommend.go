package calibrate

import (
	"fmt"
	"math"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/algorithm"
)

const (
	// Traffic can be judged with this many requests, and this many active
	// minutes that reach busyMinute. Below that, a peak is chance.
	leastRequests    = 500
	leastBusyMinutes = 20
	busyMinute       = 5
	// A limit per second needs ordinary bursts of at least this many.
	leastBurst = 5
	// A longer period is judged if the logs hold this many of it.
	leastPeriods = 3
)

func (s *subject) say(format string, args ...any) {
	s.Reasons = append(s.Reasons, fmt.Sprintf(format, args...))
}

// chooseBasis decides whether the limits are measured or kept, and in which periods.
func (s *subject) chooseBasis() {
	keep := func(basis Basis, why string) { s.Basis, s.Reasons, s.calibrated = basis, []string{why}, nil }
	busy := s.OrdinaryRequests >= leastRequests && s.busyMinutes >= leastBusyMinutes
	thin := fmt.Sprintf("Too little traffic to judge: that takes %d ordinary requests and %d minutes in which a principal made %d or more, and there are %d and %d.",
		leastRequests, leastBusyMinutes, busyMinute, s.OrdinaryRequests, s.busyMinutes)
	candidates := s.candidatePeriods()
	s.calibrated = slices.DeleteFunc(slices.Clone(candidates), func(p *period) bool {
		return s.OrdinaryRequests < leastRequests || !busy && (p == burst || p == sustained)
	})
	settle, all := s.budget.Settle, slices.Concat(s.had, s.kept)
	s.Basis = Measured
	switch {
	case s.budget.Pinned:
		keep(Pinned, "It is pinned, so its limit is kept whatever the demand.")
	case slices.ContainsFunc(all, func(l weir.Limit) bool { return l.Count == 0 }):
		keep(Pinned, "A count of 0 closes it on purpose, so that is kept.")
	case s.tier != "" && all == nil && len(s.budget.Limits[""]) > 0:
		keep(Pinned, "The tier is unlimited on purpose, so that is kept.")
	case s.Requests == 0:
		keep(Sparse, thin+" The policy's limit is kept.")
	case settle != nil && len(settle.KeepOn) > 0 && !s.anyStatus:
		keep(Unmeasured, "The logs have no statuses, which keep_on needs, so the limit is kept.")
		s.had, s.kept = nil, all
	case settle != nil && len(settle.From) > 0 && !s.anyRealCost:
		keep(Unmeasured, "The logs have no real costs, so the limit is kept. Name their column with --field settled."+s.budget.Name+"=COLUMN.")
	case candidates == nil:
		s.Basis, s.calibrated = Unmeasured, nil
	case len(s.calibrated) > 0:
	case s.Current != "":
		keep(Sparse, thin+" The policy's limit is kept.")
	default:
		s.say("%s There is no limit to keep, so take this one as rough.", thin)
		s.Basis, s.calibrated, s.thin = Rough, candidates, true
	}
}

// candidatePeriods are those that enough traffic would set a count for. A category may
// gain a limit per minute and per second, and the edge one per second. A named budget
// keeps to the periods that it has.
func (s *subject) candidatePeriods() (all []*period) {
	switch {
	case s.isEdge():
		all = []*period{burst}
	case !s.isNamed():
		all = []*period{sustained, burst}
	case s.had == nil && s.kept == nil:
		all = []*period{sustained}
	}
	logged := s.run.trace.To - s.run.trace.From
	for _, p := range slices.Concat([]*period{sustained, burst}, s.traffic.periods[2:]) {
		if hasPeriod(s.had, p) && !slices.Contains(all, p) && !s.run.lacksPeaksOf(p) && (p.index < 2 || logged >= leastPeriods*p.length.Milliseconds()) {
			all = append(all, p)
		}
	}
	return all
}

// find completes the Finding, once all outliers are known. A tier's comes after its budget's.
func (s *subject) find() {
	s.limits, s.peaks = s.had, map[*period]dailyPeaks{}
	s.countOrdinary()
	s.OrdinaryPeak = Peak{s.ordinaryPeak(burst).peak, s.ordinaryPeak(sustained).peak}
	if s.calibrated != nil {
		s.recommend()
	}
	if s.calibrated != nil || s.Reasons == nil {
		s.explainKept()
	}
	s.conclude()
	if s.Basis == Measured && !s.Sampled && len(s.calibrated) > 0 {
		s.holdOut()
		s.offerTighter()
	}
	s.findStale()
	if !s.run.Thinned {
		s.measureQuotas()
	}
	if s.run.Live {
		s.addDemand()
	}
}

// countOrdinary takes the outliers' requests out of the count.
func (s *subject) countOrdinary() {
	judge := s.run.judge
	if len(judge.outliers) == 0 {
		return
	}
	s.traffic.each(selection{keys: s.traffic.maySetAside}, nil, func(st *stretch) {
		for i, at := range st.times {
			if principal := st.principal(i); st.asked(i) > 0 && judge.marks[principal]&fails == 0 && judge.setsAside(principal, st.key, at) {
				s.OrdinaryRequests--
			}
		}
	})
}

func (s *subject) ordinaryPeak(p *period) episode {
	if s.peaks[p] == nil {
		s.peaks[p] = s.traffic.dailyPeaks(p, onlyOrdinary)
	}
	return s.run.highest(s.peaks[p], selection{})
}

// withHeadroom rounds up to a whole number. The millionth keeps 100 x 1.1,
// which is a little over 110 as a float, from becoming 111.
func (s *subject) withHeadroom(peak int) int {
	return int(min(math.Ceil(float64(peak)*s.run.Headroom-1e-6), maxCount))
}

func (s *subject) countFor(peak int) int { return roundUp(max(s.withHeadroom(peak), 1)) }

// count returns the count that a peak calls for, and how it came from the peak with headroom.
func (s *subject) count(p *period, peak int) (count int, how string) {
	count, how = s.countFor(peak), "rounded up"
	raise := func(to int, why string) {
		if count < to {
			count, how = to, why
		}
	}
	if p.length > 0 {
		raise(roundUp(s.leastCount), "raised to fit the costliest route")
	}
	if s.thin {
		raise(p.leastRough, "raised to the least that is proposed on so little traffic")
	}
	if s.isEdge() && s.Current == "" {
		raise(p.leastRough, "raised to the least that a new edge gets, since one page can make that many requests")
	}
	if s.isLift() {
		raise(countIn(s.base.limits, p), "raised to the category's own count")
	}
	return p.limit(count).Count, how
}

// recommend sets the limits. It leaves in s.calibrated the periods that got a count.
func (s *subject) recommend() {
	var set []*period
	for _, p := range s.calibrated {
		top := s.ordinaryPeak(p)
		if !hasPeriod(s.limits, p) && len(s.limits)+len(s.kept) == algorithm.MaxRules {
			s.say("No limit per %s: the policy already joins as many limits as it can.", p.name)
			continue
		}
		if p == burst && !s.wantsBurst(top.peak) {
			s.limits = without(s.limits, burst)
			continue
		}
		count, how := s.count(p, top.peak)
		s.limits, set = with(s.limits, p, count), append(set, p)
		s.say("%v: the highest ordinary peak is %d, times %v is %d, %s.", p.limit(count), top.peak, s.run.Headroom, s.withHeadroom(top.peak), how)
		if p.length == 0 && s.unended > 0 {
			s.say("The real peak may be higher: %d requests have no duration, and were taken to end at once.", s.unended)
		}
		if top.peak > 0 {
			s.SetBy = append(s.SetBy, s.run.describe(&top))
		}
	}
	s.calibrated = append(s.calibrated[:0], set...)
	if s.Sampled && s.Current != "" {
		s.neverLower()
	}
	s.limits = s.prove(s.limits, onlyOrdinary, s.say)
}

// wantsBurst reports whether a limit per second is of use, and if not says why.
func (s *subject) wantsBurst(peak int) bool {
	count := roundUp(max(s.withHeadroom(peak), s.leastCount))
	switch {
	case s.isEdge() || s.isNamed() || s.hasBasePeriods() && hasPeriod(s.base.limits, burst):
		return true
	case s.hasBasePeriods():
		s.say("No limit per second, since the category has none.")
	case peak < leastBurst:
		s.say("No limit per second: ordinary callers send at most %d in one, so there are no bursts to cap.", peak)
	case 2*count > countIn(s.limits, sustained):
		s.say("No limit per second: it would be %d, over half of the minute's, and add little.", count)
	default:
		return true
	}
	return false
}

// explainKept says why each limit that was not calibrated is kept.
func (s *subject) explainKept() {
	for _, l := range slices.Concat(s.limits, s.kept) {
		switch p := s.traffic.periodOf(l); {
		case isQuota(l):
			s.say("%v is kept: a quota is a price, not a measurement.", l)
		case slices.Contains(s.kept, l):
			s.say("%v is kept: calibrating it takes durations, and times finer than a second.", l)
		case slices.Contains(s.calibrated, p):
		case s.run.lacksPeaksOf(p):
			s.say("%v is kept: calibrating it takes every request, as logs have.", l)
		case p.index < 2:
			s.say("%v is kept: too few minutes are busy enough to judge it.", l)
		default:
			s.say("%v is kept: calibrating it takes traffic of %d times its period.", l, leastPeriods)
		}
	}
}

// neverLower keeps of the recommendation only what is looser than the policy.
func (s *subject) neverLower() {
	wanted := s.limits
	s.limits = slices.Clone(s.had)
	for i, l := range s.limits {
		for _, w := range wanted {
			if w.Period == l.Period && w.Count > l.Count {
				s.limits[i].Count = w.Count
				if l.Burst > 0 {
					s.limits[i].Burst = max(l.Burst, w.Count)
				}
			}
		}
	}
	if !slices.Equal(s.limits, wanted) {
		s.say("Sampled data never lowers a limit or adds one, so %s stands in place of %s.", s.text(s.limits), s.text(wanted))
	}
	s.calibrated = slices.DeleteFunc(s.calibrated, func(p *period) bool { return !hasPeriod(s.limits, p) })
}

// prove raises the calibrated counts until a replay of the selected requests refuses none.
// Those who are set aside are not in it, or on a key that they share they would raise it too.
func (s *subject) prove(limits []weir.Limit, sel selection, say func(string, ...any)) []weir.Limit {
	for raised := true; raised; {
		var refused [maxPeriods]int
		s.traffic.replay(limits, sel, func(_ *stretch, _ int, by weir.Limit) { refused[s.traffic.periodOf(by).index]++ })
		raised = false
		for _, p := range s.calibrated {
			count := countIn(limits, p)
			if higher := p.limit(roundUp(count + 1)); refused[p.index] > 0 && higher.Count > count {
				say("Raised to %v: on replay, %s refused %d ordinary requests at %d.", higher, s.Algorithm, refused[p.index], count)
				limits, raised = with(limits, p, higher.Count), true
			}
		}
	}
	return limits
}

// fit returns the limits that the selected requests would give, in the recommendation's periods.
func (s *subject) fit(sel selection) []weir.Limit {
	limits := s.limits
	for _, p := range s.calibrated {
		peaks := s.peaks[p]
		if sel.keys != nil {
			peaks = s.traffic.dailyPeaks(p, sel)
		}
		count, _ := s.count(p, s.run.highest(peaks, sel).peak)
		limits = with(limits, p, count)
	}
	if slices.Equal(limits, s.limits) {
		return limits // which are proved
	}
	return s.prove(limits, sel, func(string, ...any) {})
}
