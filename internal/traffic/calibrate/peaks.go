package calibrate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/trace"
)

// A window is what one principal spent in the true period up to a request.
type window struct {
	traffic *traffic
	length  int64
	first   int32
	spent   int
}

func (t *traffic) window(length time.Duration, first int32) window {
	return window{traffic: t, length: length.Milliseconds(), first: first}
}

// add moves the window on to request i, the one after the last, and returns
// what it then holds.
func (w *window) add(i int32) int {
	t := w.traffic
	for w.spent += t.cost(i); t.times[i]-t.times[w.first] >= w.length; w.first++ {
		w.spent -= t.cost(w.first)
	}
	return w.spent
}

func (t *traffic) peak(s span, length time.Duration) int {
	peak, w := 0, t.window(length, s.from)
	for i := s.from; i < s.to; i++ {
		peak = max(peak, w.add(i))
	}
	return peak
}

const maxBusiest = 500

// measure fills in what f says of the traffic itself, and returns how many
// active minutes had each count.
func (t *traffic) measure(f *Finding, bySecond bool) histogram {
	minutes := histogram{}
	f.Requests, f.Principals, f.Busiest = t.len(), len(t.callers), []PrincipalPeak{}
	for _, c := range t.callers {
		peak := Peak{Second: t.peak(c.span, time.Second)}
		w, fullest := t.window(time.Minute, c.from), 0
		for i := c.from; i < c.to; i++ {
			fullest = max(fullest, w.add(i))
			if i+1 == c.to || t.times[i+1]/w.length != t.times[i]/w.length {
				minutes[fullest]++
				peak.Minute, fullest = max(peak.Minute, fullest), 0
			}
		}
		f.Peak = Peak{max(f.Peak.Second, peak.Second), max(f.Peak.Minute, peak.Minute)}
		if f.Busiest = append(f.Busiest, PrincipalPeak{c.principal, int(c.to - c.from), peak}); len(f.Busiest) == 4*maxBusiest {
			f.Busiest = busiest(f.Busiest, bySecond)
		}
	}
	f.Busiest, f.ActiveMinutes = busiest(f.Busiest, bySecond), minutes.distribution()
	return minutes
}

func busiest(all []PrincipalPeak, bySecond bool) []PrincipalPeak {
	slices.SortFunc(all, func(a, b PrincipalPeak) int {
		first, then := cmp.Compare(b.Peak.Minute, a.Peak.Minute), cmp.Compare(b.Peak.Second, a.Peak.Second)
		if bySecond {
			first, then = then, first
		}
		return cmp.Or(first, then, comparePrincipals(a.Principal, b.Principal))
	})
	return all[:min(len(all), maxBusiest)]
}

// comparePrincipals breaks ties the same way whatever the order of the input.
func comparePrincipals(a, b weir.Principal) int {
	return cmp.Or(cmp.Compare(a.Application, b.Application), cmp.Compare(a.Person, b.Person), a.Address.Compare(b.Address))
}

// A histogram says how many times each value came up.
type histogram map[int]int

func (h histogram) atLeast(least int) (n int) {
	for value, times := range h {
		if value >= least {
			n += times
		}
	}
	return n
}

// distribution takes each percentile by nearest rank.
func (h histogram) distribution() Distribution {
	d := Distribution{Count: h.atLeast(0)}
	values := slices.Sorted(maps.Keys(h))
	rank := func(perMille int) int {
		seen := 0
		for _, v := range values {
			if seen += h[v]; int64(seen)*1000 >= int64(d.Count)*int64(perMille) {
				return v
			}
		}
		return 0
	}
	d.Median, d.P90, d.P99, d.P999, d.Max = rank(500), rank(900), rank(990), rank(999), rank(1000)
	return d
}

// steps part a trace's time for the Timeline.
type steps struct {
	start, length int64
	count         int
}

func newSteps(t *trace.Trace) steps {
	const maxSteps = 400
	first, last := t.Time(0), t.Time(t.Len()-1)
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

func (s steps) timeline(t *traffic, refusals []refusal) Timeline {
	line := Timeline{Start: utc(s.start), StepSeconds: int(s.length / 1000), Requests: make([]int, s.count), Refused: make([]int, s.count)}
	for _, at := range t.times {
		line.Requests[(at-s.start)/s.length]++
	}
	for _, r := range refusals {
		line.Refused[(t.times[r.request]-s.start)/s.length]++
	}
	return line
}
