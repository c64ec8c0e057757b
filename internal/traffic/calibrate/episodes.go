package calibrate

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// In a log of a day or two, an episode ends once its key has stayed under half of its
	// peak for this long, or for its period. A runaway script is then one episode however
	// long it runs. In a longer log an episode is a key's day.
	episodeGap = 5 * time.Minute
	// Outliers are no more than one in this many episodes. More than that is a kind of use.
	episodesPerOutlier = 20
	maxOutliers        = 100
	// A regular's episode is an outlier only at this many times the next peak:
	// the main customer must pass, but not its runaway.
	regularFarBeyond = 10
)

// An episode is some of one key's requests, around a peak.
type episode struct {
	key      uint32
	from, to int64 // the times that it includes
	period   *period
	peak     int
	at       int64 // the start of its fullest period
	next     int   // for an outlier, the highest peak that is none
}

func (e *episode) has(at int64) bool { return e.from <= at && at <= e.to }

func (r *run) compareEpisodes(a, b episode) int {
	return r.thenByName(cmp.Or(cmp.Compare(b.peak, a.peak), cmp.Compare(a.at, b.at)), a.key, b.key)
}

// A cutting says where one episode ends and the key's next begins.
type cutting int

const (
	atGaps cutting = iota
	atMidnight
	never
)

// topEpisodes returns the n ordinary episodes with the highest peaks, highest first. With
// atGaps it also counts them all.
func (t *traffic) topEpisodes(p *period, n int, cut cutting) (_ []episode, total int) {
	top := best[episode]{most: n, compare: t.run.compareEpisodes}
	var (
		e        episode
		lastHigh int64
		gap      = max(episodeGap, p.length).Milliseconds()
	)
	end := func() {
		if e.peak > 0 {
			top.add(e)
			total++
		}
	}
	t.each(onlyOrdinary, func(h *header) bool { return cut == atGaps || !top.full() || int(h.safe[p.index]) >= top.last().peak }, func(s *stretch) {
		s.scan(p.length, func(i, spent int, since int64) {
			now := s.times[i]
			if e.period == nil || e.key != s.key || cut == atGaps && now-lastHigh > gap || cut == atMidnight && now > e.to {
				end()
				e = (episode{key: s.key, from: now, period: p})
				if cut == atMidnight {
					e.from = int64(dayOf(now)) * dayLength
					e.to = e.from + dayLength - 1
				}
			}
			if cut != atMidnight {
				e.to = now
			}
			if spent > e.peak {
				e.peak, e.at = spent, since
			}
			if 2*spent >= e.peak {
				lastHigh = now
			}
		})
	})
	end()
	return top.items, total
}

// findOutliers sets aside, in each period, the most episodes at the top that are both
// rare and far beyond the next. Those that would fit under the limit anyway are ordinary.
func (s *subject) findOutliers() {
	s.chooseBasis()
	if s.calibrated == nil {
		return
	}
	judge, cut := s.run.judge, atGaps
	if judge.byDay {
		cut = atMidnight
	}
	// Rare is three, and one more for each thousand keys past the first thousand.
	rare := min(2+(s.Principals+999)/1000, maxOutliers)
	for _, p := range s.calibrated {
		top, total := s.traffic.topEpisodes(p, rare+1, cut)
		if judge.byDay {
			total = s.episodes
		}
		for k := min(rare, total/episodesPerOutlier, len(top)-1); k > 0; k-- {
			next := top[k].peak
			if top[k-1].peak <= s.countFor(next) || p == burst && !s.isEdge() && next < leastBurst ||
				slices.ContainsFunc(top[:k], func(e episode) bool { return !judge.isOutlier(&e, top[:k], next) }) {
				continue
			}
			for _, e := range top[:k] {
				e.next = next
				if cut == atMidnight {
					e.from = min(e.from, e.at) // its fullest period may have begun the day before
				}
				s.outliers = append(s.outliers, e)
				judge.addOutlier(e)
			}
			break
		}
	}
}

// isOutlier takes the episodes that would be set aside with e, and the peak below them.
func (j *judge) isOutlier(e *episode, among []episode, next int) bool {
	far, days := e.period.farBeyond, 0
	if j.marks[e.key]&regular != 0 {
		far = regularFarBeyond
	}
	for i := range among {
		if among[i].key == e.key {
			days++
		}
	}
	// What comes back on half of the days is a job, however few the days are among all episodes.
	recurs := j.byDay && days >= leastDays && 2*days >= len(j.days)
	return !recurs && float64(e.peak) > far*float64(next)
}

// dailyPeaks has the highest peak of each day that has any.
type dailyPeaks map[int32]*episode

func (t *traffic) dailyPeaks(p *period, sel selection) dailyPeaks {
	peaks := dailyPeaks{}
	t.each(sel, func(h *header) bool {
		for day := dayOf(h.from); day <= dayOf(h.to); day++ {
			if e := peaks[day]; e == nil || int(h.safe[p.index]) >= e.peak {
				return true
			}
		}
		return false
	}, func(s *stretch) {
		var (
			highest  *episode
			tomorrow = int64(math.MinInt64)
		)
		s.scan(p.length, func(i, spent int, since int64) {
			if s.times[i] >= tomorrow {
				day := dayOf(s.times[i])
				tomorrow = int64(day+1) * dayLength
				if peaks[day] == nil {
					peaks[day] = &episode{key: s.key, period: p, at: since}
				}
				highest = peaks[day]
			}
			if spent > highest.peak || spent == highest.peak && t.run.thenByName(cmp.Compare(since, highest.at), s.key, highest.key) < 0 {
				highest.key, highest.peak, highest.at = s.key, spent, since
			}
		})
	})
	return peaks
}

// highest returns the highest peak of the selected days, which is 0 if there is none.
func (r *run) highest(peaks dailyPeaks, sel selection) (top episode) {
	for day, e := range peaks {
		if sel.has(int64(day)*dayLength) && (top.period == nil || r.compareEpisodes(*e, top) < 0) {
			top = *e
		}
	}
	return top
}
