package calibrate

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	maxBusiest = 500
	// A few callers make up a subject if they make half of its requests, among leastCallers or more.
	fewCallers   = 3
	leastCallers = 10
)

// A keyPeak is one key's traffic.
type keyPeak struct {
	key      uint32
	requests int
	peak     Peak
}

// gather sorts the subject's requests, and measures them all, ordinary or not.
func (s *subject) gather() {
	r, minutes := s.run, make([]int, 1024)
	rare := histogram{} // the active minutes that are too full for that list
	busiest := best[keyPeak]{most: maxBusiest, compare: func(a, b keyPeak) int {
		first, then := cmp.Compare(b.peak.Minute, a.peak.Minute), cmp.Compare(b.peak.Second, a.peak.Second)
		if s.isEdge() {
			first, then = then, first
		}
		return r.thenByName(cmp.Or(first, then), a.key, b.key)
	}}
	largest := best[keyPeak]{most: fewCallers, compare: func(a, b keyPeak) int { return r.thenByName(b.requests-a.requests, a.key, b.key) }}
	s.Timeline = r.steps.timeline()

	s.traffic.sort(func(all *stretch) {
		k := keyPeak{key: all.key, peak: Peak{Second: all.peak(time.Second)}}
		fullest, day := 0, dayOf(all.times[0])-1
		all.scan(time.Minute, func(i, spent int, _ int64) {
			at, failing := all.times[i], r.judge.marks[all.principal(i)]&fails != 0
			fullest = max(fullest, spent)
			if all.asked(i) > 0 {
				k.requests++
				if !failing {
					s.OrdinaryRequests++
				}
				s.Timeline.Requests[r.steps.index(at)]++
			}
			if i+1 < len(all.times) && all.times[i+1]/60_000 == at/60_000 {
				return
			}
			if fullest < len(minutes) {
				minutes[fullest]++
			} else {
				rare[fullest]++
			}
			if fullest >= busyMinute && !failing {
				s.busyMinutes++
			}
			if dayOf(at) != day && !failing {
				day, s.episodes = dayOf(at), s.episodes+1
			}
			k.peak.Minute, fullest = max(k.peak.Minute, fullest), 0
		})
		s.Principals++
		s.Peak = Peak{max(s.Peak.Second, k.peak.Second), max(s.Peak.Minute, k.peak.Minute)}
		busiest.add(k)
		largest.add(k)
	})

	for spent, n := range minutes {
		if n > 0 {
			rare[spent] = n
		}
	}
	s.busiest = busiest.items
	if !r.Thinned {
		s.ActiveMinutes = rare.distribution()
	}
	requests := 0
	for i, k := range largest.items {
		requests += k.requests
		if 2*requests >= s.Requests && s.Principals >= leastCallers {
			s.madeUpBy = largest.items[:i+1]
			break
		}
	}
}

// best keeps the first few items, in the order of compare.
type best[T any] struct {
	most    int
	compare func(a, b T) int
	items   []T
}

func (b *best[T]) full() bool { return len(b.items) == b.most }

func (b *best[T]) last() T { return b.items[len(b.items)-1] }

func (b *best[T]) add(item T) {
	if b.full() && b.compare(item, b.last()) >= 0 {
		return
	}
	i, _ := slices.BinarySearchFunc(b.items, item, b.compare)
	b.items = slices.Insert(b.items, i, item)[:min(len(b.items)+1, b.most)]
}

// thenByName breaks a tie the same way whatever the order of the input.
func (r *run) thenByName(order int, x, y uint32) int {
	if order != 0 || x == y {
		return order
	}
	a, b := r.trace.Name(x), r.trace.Name(y)
	order = cmp.Or(cmp.Compare(a.Application, b.Application), cmp.Compare(a.Person, b.Person), a.Address.Compare(b.Address))
	if order != 0 {
		return order
	}
	return cmp.Compare(a.Values.String(), b.Values.String())
}

// A histogram says how many times each value came up.
type histogram map[int]int

func (h histogram) count() (n int) {
	for _, times := range h {
		n += times
	}
	return n
}

// rank takes a percentile by nearest rank.
func (h histogram) rank(perMille int) int {
	seen, all := 0, h.count()
	for _, v := range slices.Sorted(maps.Keys(h)) {
		seen += h[v]
		if int64(seen)*1000 >= int64(all)*int64(perMille) {
			return v
		}
	}
	return 0
}

func (h histogram) distribution() Distribution {
	return Distribution{h.count(), h.rank(500), h.rank(900), h.rank(990), h.rank(999), h.rank(1000)}
}

// steps part a trace's time for the Timeline.
type steps struct {
	start, length int64
	count         int
}

func newSteps(first, last int64) steps {
	const maxSteps = 400
	round := []int64{1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 24 * 3600}
	for seconds := int64(0); ; {
		if len(round) > 0 {
			seconds, round = round[0], round[1:]
		} else {
			seconds *= 2
		}
		length := 1000 * seconds
		start := first - (first%length+length)%length
		if count := (last-start)/length + 1; count <= maxSteps {
			return steps{start, length, int(count)}
		}
	}
}

func (s steps) index(at int64) int64 { return (at - s.start) / s.length }

func (s steps) timeline() Timeline {
	return Timeline{Start: utc(s.start), StepSeconds: int(s.length / 1000), Requests: make([]int, s.count), Refused: make([]int, s.count)}
}
