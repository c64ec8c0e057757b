package endpoints

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// maxListed is how many endpoints are measured: half by requests, and half by time.
const maxListed = 100

// An Endpoint is what was measured of a pattern.
type Endpoint struct {
	Match    string `json:"match"`
	Requests int    `json:"requests"`
	Callers  int    `json:"callers"`
	// Failed counts the requests that were refused on their merits.
	Failed int `json:"failed"`
	// TimeShare is its part of all requests' durations, from 0 to 1. It and Latency
	// are nil if none of its requests has a duration.
	TimeShare *float64 `json:"time_share,omitempty"`
	Latency   *Latency `json:"latency_ms,omitempty"`

	pattern *Pattern
	callers []uint64 // a bit for each
	took    latencies
}

// A Latency is in milliseconds. The percentiles are within 1%.
type Latency struct {
	Median float64 `json:"median"`
	P90    float64 `json:"p90"`
	P99    float64 `json:"p99"`
	Max    float64 `json:"max"`
}

// A Meter measures the endpoints that matter most.
type Meter struct {
	patterns  *Patterns
	byPattern []*Endpoint
	listed    []*Endpoint
	took      latencies
}

// NewMeter returns a Meter that has seen no request.
func NewMeter(p *Patterns) *Meter {
	m := &Meter{patterns: p, byPattern: make([]*Endpoint, len(p.All))}
	var order []int
	for i := range p.All[1:] {
		order = append(order, i+1)
	}
	take := func(most int, measure func(*Pattern) float64) {
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(measure(&p.All[b]), measure(&p.All[a])) })
		for _, i := range order {
			if len(m.listed) < most && m.byPattern[i] == nil && measure(&p.All[i]) > 0 {
				m.byPattern[i] = &Endpoint{Match: p.All[i].Match, pattern: &p.All[i]}
				m.listed = append(m.listed, m.byPattern[i])
			}
		}
	}
	take(maxListed/2, func(p *Pattern) float64 { return p.time })
	take(maxListed, func(p *Pattern) float64 { return float64(p.requests) })
	return m
}

// Size returns the most bytes that m will take, if callers are numbered up to n.
func (m *Meter) Size(callers int) int { return len(m.listed) * callers / 8 }

// Add counts a request. took is negative if it is not known.
func (m *Meter) Add(shape, caller uint32, failed bool, took time.Duration) {
	m.took.add(took)
	e := m.byPattern[m.patterns.OfShape[shape]]
	if e == nil {
		return
	}
	e.took.add(took)
	e.Requests++
	if failed {
		e.Failed++
	}
	if more := int(caller/64) + 1 - len(e.callers); more > 0 {
		e.callers = append(e.callers, make([]uint64, more)...)
	}
	if word, bit := &e.callers[caller/64], uint64(1)<<(caller%64); *word&bit == 0 {
		*word, e.Callers = *word|bit, e.Callers+1
	}
}

// Endpoints returns those with the most time first, and then those with the most requests.
func (m *Meter) Endpoints() []Endpoint {
	all := []Endpoint{}
	for _, e := range m.listed {
		e.callers = nil
		if e.took.count > 0 {
			e.TimeShare = new(math.Round(1e6*e.took.sum/max(m.took.sum, 1)) / 1e6)
			e.Latency = &Latency{e.took.rank(0.5), e.took.rank(0.9), e.took.rank(0.99), e.took.rank(1)}
		}
		all = append(all, *e)
	}
	slices.SortFunc(all, func(a, b Endpoint) int {
		return cmp.Or(cmp.Compare(b.took.sum, a.took.sum), cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Match, b.Match))
	})
	return all
}

// latencies counts durations in steps of 1%. Each step keeps its longest, so that
// a percentile is a duration that some request had.
type latencies struct {
	steps []step
	count int
	sum   float64 // microseconds
}

type step struct {
	count   int
	longest int64
}

func (l *latencies) add(took time.Duration) {
	if took < 0 {
		return
	}
	micros := took.Microseconds()
	// A float's exponent and its first 7 bits make 128 steps for each doubling.
	i := int(math.Float64bits(float64(micros+1))>>45 - math.Float64bits(1)>>45)
	if more := i + 1 - len(l.steps); more > 0 {
		l.steps = append(l.steps, make([]step, more)...)
	}
	l.steps[i] = step{l.steps[i].count + 1, max(l.steps[i].longest, micros)}
	l.count, l.sum = l.count+1, l.sum+float64(micros)
}

// rank returns the percentile in milliseconds, by nearest rank.
func (l *latencies) rank(share float64) float64 {
	seen := 0
	for _, s := range l.steps {
		seen += s.count
		if seen > 0 && float64(seen) >= share*float64(l.count) {
			return float64(s.longest) / 1000
		}
	}
	return 0
}

// Example returns a request to the endpoint, or no path if that is not one that works and is worth a route.
func (e *Endpoint) Example() (method, path string) {
	if p := e.pattern; p.Works() && !p.isHealthCheck() && !isStatic(p.last()) {
		return p.method, examplePath(p.segments)
	}
	return "", ""
}
