package fair

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
)

// leastSamples of a kind are needed, before a trial and in it, to say anything of them.
const leastSamples = 3

// A sample is one request, as the controller sees it.
type sample struct {
	kind
	inFlight int           // when it began, with itself
	took     time.Duration // 0 while it runs
	inTrial  bool
}

// A kind is requests that can be compared. A trial changes how many each busy key sends, so each
// is a kind of its own. Those of keys with nothing else in flight are never held, and are one kind.
type kind struct {
	isBusy bool
	key    weir.Key
}

func anyRunning(samples []*sample) bool {
	return slices.ContainsFunc(samples, func(s *sample) bool { return s.took == 0 })
}

// A summary describes the requests before a trial.
type summary struct {
	finished, busy int
	inFlight       float64       // the median
	typical        time.Duration // the median time of busy keys' requests
}

func summarize(samples []*sample) (s summary) {
	var (
		times    []time.Duration
		inFlight []int
	)
	for _, one := range samples {
		inFlight = append(inFlight, one.inFlight)
		if one.took > 0 {
			s.finished++
		}
		if one.took > 0 && one.isBusy {
			times = append(times, one.took)
		}
	}
	s.busy = len(times)
	if s.busy > 0 {
		slices.Sort(times)
		slices.Sort(inFlight)
		s.typical, s.inFlight = times[len(times)/2], float64(inFlight[len(inFlight)/2])
	}
	return s
}

// An effect is what a trial has done.
type effect struct {
	// before and during are the requests in flight.
	before, during float64
	// change is the logarithm of the factor by which times changed, and noise its standard error.
	// In logarithms a few very slow requests do not swamp the rest.
	change, noise float64
}

// A series is some numbers, for their mean and its variance.
type series struct{ n, sum, squares float64 }

func (s *series) add(x float64) { s.n, s.sum, s.squares = s.n+1, s.sum+x, s.squares+x*x }
func (s *series) mean() float64 { return s.sum / s.n }

// spread returns the variance of one number.
func (s *series) spread() float64 { return max(s.squares-s.sum*s.mean(), 0) / (s.n - 1) }

// compare returns a trial's effect. Times are cut off at longest, before it and in it alike, since
// some requests may still be running. Each kind counts by its share of the resource's time, and
// one that cannot be compared counts as unchanged.
func compare(samples []*sample, longest time.Duration) effect {
	type sides struct {
		before, during series
		seconds        float64
	}
	var (
		kinds             = map[kind]*sides{}
		order             []*sides
		inFlight, inTrial series
		seconds, variance float64
		usual             = summarize(slices.DeleteFunc(slices.Clone(samples), func(s *sample) bool { return s.inTrial })).inFlight
		e                 = effect{before: usual, during: usual}
	)
	for _, s := range samples {
		// A trial's first requests begin before it has had any effect. So, after a change of limit, do others'.
		ratio := float64(s.inFlight) / usual
		if s.inTrial && ratio > 0.85 || !s.inTrial && ratio < 0.85 {
			continue
		}
		if kinds[s.kind] == nil {
			kinds[s.kind] = new(sides)
			order = append(order, kinds[s.kind])
		}
		k, took := kinds[s.kind], longest.Seconds()
		if s.took > 0 {
			took = min(took, s.took.Seconds())
		}
		if s.inTrial {
			k.during.add(math.Log(took))
			inTrial.add(math.Log(float64(s.inFlight)))
		} else {
			k.before.add(math.Log(took))
			inFlight.add(math.Log(float64(s.inFlight)))
			k.seconds += took
			seconds += took
		}
	}
	if inTrial.n == 0 || inFlight.n == 0 {
		return e
	}
	e.before, e.during = math.Exp(inFlight.mean()), math.Exp(inTrial.mean())
	for _, k := range order {
		if k.before.n >= leastSamples && k.during.n >= leastSamples {
			share := k.seconds / seconds
			e.change += share * (k.during.mean() - k.before.mean())
			variance += share * share * (k.before.spread()/k.before.n + max(k.before.spread(), k.during.spread())/k.during.n)
		}
	}
	e.noise = math.Sqrt(variance)
	return e
}

// combine returns the mean of some effects.
func combine(all []effect) (mean effect) {
	n := float64(len(all))
	for _, e := range all {
		mean.before += e.before / n
		mean.during += e.during / n
		mean.change += e.change / n
		mean.noise = math.Hypot(mean.noise, e.noise/n)
	}
	return mean
}
