package calibrate

import (
	"math/bits"
	"slices"

	"github.com/weir/weir/internal/traffic/demand"
	"github.com/weir/weir/internal/traffic/endpoints"
	"github.com/weir/weir/internal/traffic/trace"
)

// docs/concepts/calibration.md says who is set aside.
const (
	// A principal fails if over this share of its requests are refused on their
	// merits, or a higher one where that is usual, and at least leastFailures are.
	// A browser's missing icons stay far below a quarter. The higher share lets an
	// API that often answers 404 keep its callers.
	failingShare  = 0.25
	leastFailures = 10
	// It probes if it fails that share, and at this many endpoints that never work.
	// A stale link is one or two.
	leastDeadEnds = 5

	// A regular comes on two days in three. Without its busiest day it still makes
	// mainShare of all requests, or else regularShare and regularFactor times the median principal's.
	regularShare  = 0.01
	regularFactor = 10
	mainShare     = 0.2

	// Judging by days takes this many, over at least 48 hours.
	leastDays = 3
	dayLength = 24 * 60 * 60 * 1000
)

// dayOf numbers the UTC days.
func dayOf(at int64) int32 {
	if at < 0 {
		at -= dayLength - 1
	}
	return int32(at / dayLength)
}

// A profile is what the logs say of one trace.Name.
type profile struct {
	demand.Counts
	// These are of the requests whose principal or key it is.
	today, busiestDay uint32
	days, lastDay     uint16 // lastDay counts the log's days from 1
}

const profileSize = 36

func (p *profile) failedShare() float64 { return float64(p.Failed) / float64(max(p.Own, p.Failed, 1)) }

func (p *profile) probes() bool {
	return bits.OnesCount32(p.DeadEnds) >= leastDeadEnds && p.failedShare() > failingShare
}

// profiles gathers them, from requests in time order.
type profiles struct {
	trace  *trace.Trace
	byName []profile
	days   []int32
}

// reach makes ready for a request at some time, and for the names that it has added.
func (all *profiles) reach(at int64) {
	if names := all.trace.Names(); names > len(all.byName) {
		size := names + names/8 // with room for those that routing will add
		all.trace.Space.Reserve(profileSize*(size-len(all.byName)), "the callers' totals")
		all.byName = append(make([]profile, 0, size), all.byName...)[:size]
	}
	if day := dayOf(at); len(all.days) == 0 || all.days[len(all.days)-1] != day {
		all.days = append(all.days, day)
	}
}

func (all *profiles) add(e *trace.Event, to *routing, patterns *endpoints.Patterns) {
	all.reach(e.Time)
	p := &all.byName[to.principal]
	p.Own++
	pattern := patterns.OfShape[e.Shape]
	p.AddAnswer(e.Status, uint32(pattern)*0x9e3779b1, patterns.All[pattern].Works())
	for name := range to.names {
		all.byName[name].Requests++
		all.countToday(name, 1)
	}
}

// countToday notes that some of a name's requests are of the latest day.
func (all *profiles) countToday(name, requests uint32) {
	p := &all.byName[name]
	if today := uint16(len(all.days)); p.lastDay != today {
		p.lastDay, p.days, p.today = today, p.days+1, 0
	}
	p.today += requests
	p.busiestDay = max(p.busiestDay, p.today)
}

// names yields the request's principal, and each of its other keys once.
func (to *routing) names(yield func(uint32) bool) {
	if !yield(to.principal) {
		return
	}
	for i, c := range to.charges {
		if c.key != to.principal && !slices.ContainsFunc(to.charges[:i], func(earlier charge) bool { return earlier.key == c.key }) && !yield(c.key) {
			return
		}
	}
}

// A judge knows who is ordinary. There is one for all subjects, so that nobody who is
// set aside in one sets the limit in another.
type judge struct {
	marks    []mark // by name
	outliers map[uint32][]episode

	failing    []callerTotals
	regulars   []callerTotals
	threshold  float64
	principals int
	days       []int32
	byDay      bool // there are days enough to judge by
}

type mark uint8

const (
	fails mark = 1 << iota
	hasOutliers
	regular
)

type callerTotals struct {
	name, requests, failed uint32
	probes                 bool
}

// judge finds who fails and who is a regular, and lets go of the profiles.
func (all *profiles) judge() *judge {
	t := all.trace
	j := &judge{marks: make([]mark, len(all.byName)), outliers: map[uint32][]episode{}, days: all.days}
	j.byDay = len(j.days) >= leastDays && t.To-t.From >= (leastDays-1)*dayLength
	usual, probingIsUsual := all.usualFailures()
	j.threshold = min(max(failingShare, 2*usual+0.05), 1)

	failing := func(p *profile, failed uint32) bool {
		return p.probes() && !probingIsUsual || failed >= leastFailures && float64(failed) > j.threshold*float64(p.Own)
	}

	sizes, ordinary := histogram{}, 0
	for name := range all.byName {
		if p := &all.byName[name]; p.Own > 0 {
			j.principals++
			if !failing(p, p.Failed) {
				sizes[int(p.Own)]++
				ordinary += int(p.Own)
			}
		}
	}
	least := min(mainShare*float64(ordinary), max(regularShare*float64(ordinary), float64(regularFactor*sizes.rank(500))))
	for name := range all.byName {
		p := &all.byName[name]
		totals := callerTotals{uint32(name), p.Own, p.Failed, p.probes() && !probingIsUsual}
		comesBack := j.byDay && 3*int(p.days) >= 2*len(j.days) && float64(p.Requests-p.busiestDay) >= least
		switch {
		// A regular may ask for much that is not there, as long as it also finds something.
		case comesBack && (!failing(p, p.Failed) || !failing(p, p.Failed-p.NotFound) && float64(p.Answered) >= failingShare*float64(p.Own)):
			j.marks[name] = regular
			if p.Own > 0 {
				j.regulars = append(j.regulars, totals)
			}
		case name != 0 && failing(p, p.Failed): // 0 is all who name nobody, and so no one caller
			j.marks[name], j.failing = fails, append(j.failing, totals)
		}
	}
	t.Space.Reserve(len(j.marks)+16*len(j.failing)-profileSize*len(all.byName), "the callers' totals")
	all.byName = nil
	return j
}

// usualFailures returns the share of failures that a quarter of the API's callers reach.
// Those who probe are not its callers, unless nobody else is, or most callers both
// probe and succeed: then the endpoints that never worked are only ids that were not found.
func (all *profiles) usualFailures() (share float64, probingIsUsual bool) {
	others, withProbers := histogram{}, histogram{}
	succeeding := 0
	for i := range all.byName {
		if p := &all.byName[i]; p.Own >= leastFailures {
			perMille := int(1000 * p.failedShare())
			withProbers[perMille]++
			if !p.probes() {
				others[perMille]++
			} else if float64(p.Answered) >= failingShare*float64(p.Own) {
				succeeding++
			}
		}
	}
	allProbe := !slices.ContainsFunc(all.byName, func(p profile) bool { return p.Answered > 0 && !p.probes() })
	probingIsUsual = allProbe || succeeding > others.count()
	if probingIsUsual {
		others = withProbers
	}
	return float64(others.rank(750)) / 1000, probingIsUsual
}

// marked reports whether some of a name's requests are set aside.
func (j *judge) marked(name uint32) bool { return j.marks[name]&(fails|hasOutliers) != 0 }

// setsAside reports whether a principal's request under some key is not ordinary.
func (j *judge) setsAside(principal, key uint32, at int64) bool {
	return j.marks[principal]&fails != 0 || j.inOutlier(principal, at) || key != principal && j.inOutlier(key, at)
}

func (j *judge) inOutlier(name uint32, at int64) bool {
	return j.marks[name]&hasOutliers != 0 && slices.ContainsFunc(j.outliers[name], func(e episode) bool { return e.has(at) })
}

func (j *judge) addOutlier(e episode) {
	j.marks[e.key] |= hasOutliers
	j.outliers[e.key] = append(j.outliers[e.key], e)
}
