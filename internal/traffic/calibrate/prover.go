package calibrate

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/weir/weir"
)

// A prover replays a traffic against candidate limits, through the real Limiter.
//
// A principal who has been idle for two periods starts afresh under every
// algorithm. So the traffic is cut into stretches at such gaps, and only those
// that come near a candidate are replayed.
type prover struct {
	ctx       context.Context
	traffic   *traffic
	algorithm weir.Algorithm
	stretches []stretch
}

type stretch struct {
	span
	caller int32
	// A count of at least this refuses nothing in the stretch: per second, per
	// minute, and per any other period.
	safe [3]int32
}

// Stretches shorter than this are joined with the next, so that sparse traffic
// does not make one for each request.
const leastStretch = 16

// newProver is for candidates with any count per second and per minute, and
// with the other periods of those in also.
func newProver(ctx context.Context, t *traffic, algorithm weir.Algorithm, also []weir.Limit) *prover {
	longest := time.Minute
	for _, l := range also {
		longest = max(longest, l.Period)
		if l.Burst > l.Count {
			longest = max(longest, l.Period*time.Duration(l.Burst/l.Count+1)) // to refill
		}
	}
	reach := time.Duration(1)
	if algorithm == weir.SlidingWindowCounter {
		reach = 2 // it counts a share of everything in the previous window
	}

	p := &prover{ctx: ctx, traffic: t, algorithm: algorithm}
	for n, c := range t.callers {
		s, total := span{c.from, c.from}, 0
		for s.to < c.to {
			total += t.cost(s.to)
			if s.to++; s.to < c.to && (s.to-s.from < leastStretch || t.times[s.to]-t.times[s.to-1] < 2*longest.Milliseconds()) {
				continue
			}
			next := stretch{span: s, caller: int32(n)}
			for i, safe := range [...]int{t.peak(s, reach*time.Second), t.peak(s, reach*time.Minute), total} {
				next.safe[i] = int32(min(safe, maxCount+1))
			}
			p.stretches = append(p.stretches, next)
			s, total = span{s.to, s.to}, 0
		}
	}
	return p
}

func (s *stretch) safeCount(period time.Duration) int {
	switch period {
	case time.Second:
		return int(s.safe[0])
	case time.Minute:
		return int(s.safe[1])
	default:
		return int(s.safe[2])
	}
}

func (s *stretch) nears(limits []weir.Limit) bool {
	return slices.ContainsFunc(limits, func(l weir.Limit) bool {
		return min(l.Count, cmp.Or(l.Burst, l.Count)) < s.safeCount(l.Period)
	})
}

// A refusal is a request that a replay refused.
type refusal struct {
	request, stretch int32
	by               time.Duration // the period of the deciding limit
}

// replay returns what the limits refuse, in the traffic's order.
func (p *prover) replay(limits []weir.Limit) []refusal {
	var near []int32
	for i := range p.stretches {
		if p.stretches[i].nears(limits) {
			near = append(near, int32(i))
		}
	}
	parts := make([][]refusal, runtime.GOMAXPROCS(0))
	var wg sync.WaitGroup
	for part := range parts {
		wg.Go(func() {
			run := p.runner(limits)
			for _, i := range near[len(near)*part/len(parts) : len(near)*(part+1)/len(parts)] {
				parts[part] = run(parts[part], i)
			}
		})
	}
	wg.Wait()
	return slices.Concat(parts...)
}

// runner returns a function that appends one stretch's refusals.
func (p *prover) runner(limits []weir.Limit) func(to []refusal, stretch int32) []refusal {
	var now int64
	limiter, err := weir.New(weir.Options{
		Limit:         join(limits),
		Policy:        weir.Policy{Algorithm: p.algorithm},
		MaxPrincipals: 1,
		MaxLogEntries: maxCount,
		Now:           func() time.Time { return time.UnixMilli(now) },
	})
	if err != nil {
		panic("calibrate: a candidate is not a limit: " + err.Error())
	}
	return func(to []refusal, stretch int32) []refusal {
		if p.ctx.Err() != nil {
			return to
		}
		s := p.stretches[stretch]
		for i := s.from; i < s.to; i++ {
			now = p.traffic.times[i]
			// The only error is a cost that can never fit, which is a refusal here.
			if d, _ := limiter.Decide(p.ctx, weir.Request{Cost: p.traffic.cost(i)}); !d.Allowed {
				to = append(to, refusal{i, stretch, d.Limit.Period})
			}
		}
		_ = limiter.Reset(p.ctx, weir.Principal{}) // memory cannot fail
		return to
	}
}

func (p *prover) principals(refusals []refusal) int {
	n, last := 0, int32(-1)
	for _, r := range refusals {
		if caller := p.stretches[r.stretch].caller; caller != last {
			n, last = n+1, caller
		}
	}
	return n
}

// smallestCount returns the least count per period that refuses nothing. When
// nothing is refused everything is charged, so such counts can be found one
// period at a time, and a higher count refuses nothing either.
func (p *prover) smallestCount(period time.Duration) int {
	limit := func(count int) []weir.Limit { return []weir.Limit{{Count: count, Period: period}} }
	count := 1
	run := p.runner(limit(count))
	raiseFor := func(stretch int32) {
		if len(run(nil, stretch)) == 0 {
			return
		}
		count += sort.Search(min(p.stretches[stretch].safeCount(period), maxCount)-count, func(more int) bool {
			return len(p.runner(limit(count+more))(nil, stretch)) == 0
		})
		run = p.runner(limit(count))
	}

	// The fullest stretch usually settles it, and leaves few others near.
	var fullest int32
	for i := range p.stretches {
		if p.stretches[i].safeCount(period) > p.stretches[fullest].safeCount(period) {
			fullest = int32(i)
		}
	}
	raiseFor(fullest)
	for _, r := range slices.CompactFunc(p.replay(limit(count)), func(a, b refusal) bool { return a.stretch == b.stretch }) {
		raiseFor(r.stretch)
	}
	return count
}
