package policytest

import (
	"context"
	"math"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/replay"
	"github.com/weir/weir/internal/traffic/trace"
)

// Run runs t on a limiter of its own, and returns how it has failed, or nil.
func (t *Test) Run(ctx context.Context, policy weir.Policy) (*Failure, error) {
	var timeline replay.Timeline
	timeline.Now = t.start.UnixMilli()
	limiter, err := weir.New(weir.Options{Policy: policy, Simulation: &timeline.Simulation})
	if err != nil {
		return nil, err
	}
	got := newTally()
	for i := range t.repeat {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		timeline.RunUpTo(ctx, t.start.Add(time.Duration(i)*t.every).UnixMilli(), 0)
		timeline.Go(func() {
			d := t.ask(ctx, limiter, &timeline)
			d.WhenFinal(got.add)
		})
	}
	timeline.RunUpTo(ctx, math.MaxInt64, 0) // those that still wait
	return got.compare(t.expect), ctx.Err()
}

// ask does what /v1/decide and /v1/finish do. An error such as an ambiguous path is also a refusal in the Decision.
func (t *Test) ask(ctx context.Context, limiter *weir.Limiter, timeline *replay.Timeline) (d weir.Decision) {
	var pending *weir.Pending
	switch {
	case t.question.Peek:
		d, _ = limiter.Peek(ctx, t.request)
	case t.question.Begin:
		d, pending, _ = limiter.Begin(ctx, t.request)
	default:
		d, _ = limiter.Decide(ctx, t.request)
	}
	if pending.AwaitsEnd() {
		if t.finish.cost != nil {
			pending.SetCost(*t.finish.cost)
		}
		timeline.Began(pending, &trace.Ending{Duration: t.finish.after, Status: t.finish.status})
	}
	return d
}
