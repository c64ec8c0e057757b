package calibrate

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
)

// A limit is unstable if unseen days lose over this share of their ordinary requests,
// or if one half of the days gives over this many times the other's count.
const (
	unstableShare  = 0.001
	unstableFactor = 2
)

// holdOut tests the method on days that it has not seen.
func (s *subject) holdOut() {
	days, main := s.run.judge.days, s.calibrated[0]
	if !s.run.judge.byDay {
		return
	}
	middle := int64(days[len(days)/2]) * dayLength
	halves := [2]selection{{ordinary: true, since: math.MinInt64, until: middle}, {ordinary: true, since: middle, until: math.MaxInt64}}
	fitted := [2][]weir.Limit{s.fit(halves[0]), s.fit(halves[1])}
	h := &HoldOut{Earlier: s.text(fitted[0]), Later: s.text(fitted[1]), Period: main.name}

	refused := map[int32]int{}
	for i, limits := range fitted {
		if slices.Equal(limits, s.limits) && s.OrdinaryRefused == 0 {
			continue // they have been replayed on every day
		}
		s.traffic.replay(limits, halves[1-i], func(st *stretch, i int, _ weir.Limit) {
			refused[dayOf(st.times[i])]++
			h.OrdinaryRefused++
		})
	}
	for _, day := range slices.Sorted(maps.Keys(s.peaks[main])) {
		count, _ := s.count(main, s.peaks[main][day].peak)
		h.Days = append(h.Days, HeldDay{utc(int64(day) * dayLength).Format(time.DateOnly), count, refused[day]})
	}

	earlier := countIn(fitted[0], main)
	later := countIn(fitted[1], main)
	h.Unstable = float64(h.OrdinaryRefused) > unstableShare*float64(s.OrdinaryRequests) || max(earlier, later) > unstableFactor*min(earlier, later)
	s.HoldOut = h
	if h.Unstable {
		s.Basis = Rough
		s.say("Take it as rough: the earlier days alone give %s, and the later ones %s.", h.Earlier, h.Later)
	}
}
