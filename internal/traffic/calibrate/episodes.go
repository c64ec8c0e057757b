package calibrate

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir"
)

// An episode ends once its principal has stayed under half of its peak for
// this long. A runaway script is then one episode however long it runs, and a
// dozen bulk loads by one principal are a dozen.
const episodeGap = 5 * time.Minute

// An episode is a run of one principal's requests around a peak.
type episode struct {
	span
	principal weir.Principal
	period    *period
	peak      int
	at        int64 // the start of its fullest period
}

type episodes []episode

func (es episodes) have(request int32) bool {
	return slices.ContainsFunc(es, func(e episode) bool { return e.has(request) })
}

// topEpisodes returns the n episodes with the highest peaks, highest first, and
// how many there are in all. It passes over the requests of those in skip.
func (t *traffic) topEpisodes(p *period, n int, skip episodes) (top episodes, total int) {
	end := func(e episode) {
		if e.peak == 0 {
			return
		}
		if total++; len(top) == n && e.peak < top[n-1].peak {
			return
		}
		i, _ := slices.BinarySearchFunc(top, e, func(a, b episode) int {
			return cmp.Or(cmp.Compare(b.peak, a.peak), cmp.Compare(a.at, b.at), comparePrincipals(a.principal, b.principal))
		})
		top = slices.Insert(top, i, e)[:min(len(top)+1, n)]
	}
	for _, c := range t.callers {
		own := slices.DeleteFunc(slices.Clone(skip), func(e episode) bool { return !c.has(e.from) })
		w := t.window(p.length, c.from)
		e := episode{principal: c.principal, period: p}
		var lastHigh int64
		for i := c.from; i < c.to; i++ {
			spent, now := w.add(i), t.times[i]
			skipped := own.have(i)
			if e.peak > 0 && (skipped || now-lastHigh > episodeGap.Milliseconds()) {
				end(e)
				e.peak = 0
			}
			if skipped {
				continue
			}
			if e.peak == 0 {
				e.from = i
			}
			if e.to = i + 1; spent > e.peak {
				e.peak, e.at = spent, t.times[w.first]
			}
			if 2*spent >= e.peak {
				lastHigh = now
			}
		}
		end(e)
	}
	return top, total
}

// ordinaryPeak returns the highest peak that is not an outlier's, and the
// outliers: the most episodes at the top that are both rare and far beyond the
// next. Those that would fit under the limit anyway are ordinary.
func (t *traffic) ordinaryPeak(p *period, skip episodes, limitFor func(peak int) int) (int, episodes) {
	// Rare is three, and one more for each thousand principals past the first
	// thousand, as long as there are twenty episodes for each.
	const episodesPerOutlier = 20
	rare := 2 + (len(t.callers)+999)/1000
	top, total := t.topEpisodes(p, rare+1, skip)
	if total == 0 {
		return 0, nil
	}
	for k := min(rare, total/episodesPerOutlier); k > 0; k-- {
		if lowest, next := top[k-1].peak, top[k].peak; float64(lowest) > p.farBeyond*float64(next) && lowest > limitFor(next) {
			return next, top[:k]
		}
	}
	return top[0].peak, nil
}
