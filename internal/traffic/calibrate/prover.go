package calibrate

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/replay"
	"github.com/weir/weir/internal/traffic/trace"
)

// A runner puts stretches to some limits, through the real Limiter.
type runner struct {
	traffic  *traffic
	limiter  *weir.Limiter
	timeline replay.Timeline
}

func (t *traffic) runner(limits []weir.Limit) *runner {
	r := &runner{traffic: t}
	opts := weir.Options{
		Policy:        weir.Policy{Algorithm: t.budget.Algorithm},
		MaxPrincipals: 16, // one key, in each kind of limit
		MaxLogEntries: maxCount,
		Simulation:    &r.timeline.Simulation,
	}
	if t.budget.Settle != nil {
		// A reserve comes as each request's cost, since a policy's has to fit the limits and a
		// candidate may be lower. Statuses have been applied to the costs, and are not given.
		settle := &weir.Settle{KeepOn: t.budget.Settle.KeepOn}
		if t.budget.Settle.Reserve != nil && *t.budget.Settle.Reserve == 0 {
			settle.Reserve = t.budget.Settle.Reserve
		}
		opts.Policy.Budgets = map[string]weir.Budget{"settled": {Limit: join(limits), Settle: settle, Wait: t.budget.Wait}}
	} else {
		opts.Policy.Categories = map[string]weir.Category{"default": {Limit: join(limits), Wait: t.budget.Wait}}
	}
	var err error
	if r.limiter, err = weir.New(opts); err != nil {
		panic("calibrate: a candidate is not a limit: " + err.Error())
	}
	return r
}

// run tells of each request that is refused, and by which limit, until refused returns false.
func (r *runner) run(s *stretch, refused func(i int, by weir.Limit) bool) {
	ctx := r.traffic.run.ctx
	r.timeline.Now = s.times[0] - 1 // which may be before the last stretch
	_ = r.limiter.Reset(ctx, weir.Principal{})
	goOn := true
	ask := func(i int) {
		// The only error is a cost that can never fit, which is a refusal here.
		d, pending, _ := r.limiter.Begin(ctx, weir.Request{Cost: s.asked(i), Wait: true})
		if pending.AwaitsEnd() {
			pending.SetCost(s.cost(i))
			r.timeline.Began(pending, &trace.Ending{Duration: time.Duration(s.end(i)-s.times[i]) * time.Millisecond})
		}
		goOn = goOn && (d.Allowed || refused(i, d.Limit))
	}
	for i := 0; i < len(s.times) && goOn; i++ {
		r.timeline.RunUpTo(ctx, s.times[i], 0)
		switch request := i; {
		case s.asked(i) == 0:
			_, _ = r.limiter.AddCost(ctx, weir.Request{Cost: s.cost(i)}) // memory does not fail
		case r.traffic.waits:
			r.timeline.Go(func() { ask(request) })
		default:
			ask(i)
		}
	}
	r.timeline.RunUpTo(ctx, math.MaxInt64, 0)
}

func (t *traffic) periodOf(l weir.Limit) *period {
	return t.periods[max(slices.IndexFunc(t.periods, func(p *period) bool { return p.length == l.Period }), 0)]
}

// replay tells of each selected request that the limits refuse, with each key's together.
// Only the stretches that come near a limit are replayed.
func (t *traffic) replay(limits []weir.Limit, sel selection, refused func(s *stretch, i int, by weir.Limit)) {
	if len(limits) == 0 {
		return
	}
	var holds [maxPeriods]int32
	for i := range holds {
		holds[i] = math.MaxInt32
	}
	for _, l := range limits {
		holds[t.periodOf(l).index] = int32(min(l.Count, cmp.Or(l.Burst, l.Count)))
	}
	r := t.runner(limits)
	t.each(sel, func(h *header) bool {
		for i := range t.periods {
			if holds[i] < h.safe[i] {
				return true
			}
		}
		return false
	}, func(s *stretch) {
		t.keepDoubtful(s, &holds)
		if len(s.times) > 0 {
			r.run(s, func(i int, by weir.Limit) bool { refused(s, i, by); return true })
		}
	})
}

// keyRefusals are one key's: in all, and of its ordinary requests.
type keyRefusals struct {
	key               uint32
	refused, ordinary int
}

func (r *Refusals) add(k keyRefusals) {
	r.Refused += k.refused
	r.PrincipalsRefused++
	r.OrdinaryRefused += k.ordinary
	r.OrdinaryPrincipalsRefused += min(k.ordinary, 1)
}

// replayByKey is replay, but tells once of each key that is refused.
func (t *traffic) replayByKey(limits []weir.Limit, sel selection, refused func(keyRefusals)) {
	var k keyRefusals
	t.replay(limits, sel, func(s *stretch, i int, _ weir.Limit) {
		if k.refused > 0 && k.key != s.key {
			refused(k)
			k = keyRefusals{}
		}
		k.key = s.key
		k.refused++
		if !t.run.judge.setsAside(s.principal(i), s.key, s.times[i]) {
			k.ordinary++
		}
	})
	if k.refused > 0 {
		refused(k)
	}
}

// smallestCount returns the least count per period that refuses nothing. When
// nothing is refused everything is charged, so such counts can be found one
// period at a time, and a higher count refuses nothing either.
func (t *traffic) smallestCount(p *period) int {
	count, fullest := 1, int32(0)
	refuses := func(r *runner, s *stretch) (refused bool) {
		r.run(s, func(int, weir.Limit) bool { refused = true; return false })
		return refused
	}
	runnerFor := func(count int) *runner { return t.runner([]weir.Limit{p.limit(count)}) }
	r := runnerFor(count)
	raiseFor := func(s *stretch) {
		if refuses(r, s) {
			count += sort.Search(min(t.safeCount(s, p), maxCount)-count, func(more int) bool { return !refuses(runnerFor(count+more), s) })
			r = runnerFor(count)
		}
	}
	// The fullest stretch usually settles it, and leaves few others near.
	for i := range t.blocks {
		fullest = max(fullest, t.blocks[i].safe[p.index])
	}
	t.each(selection{}, func(h *header) bool { return h.safe[p.index] == fullest && int(fullest) > count }, raiseFor)
	t.each(selection{}, func(h *header) bool { return int(h.safe[p.index]) > count }, raiseFor)
	return count
}
