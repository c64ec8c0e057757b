// Package replay runs logged requests through the real Limiter, on the log's
// clock, and tells what a policy would have refused.
package replay

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/trace"
)

// Options configure a replay.
type Options struct {
	Policy weir.Policy
	// Against is an earlier policy to compare with, or nil.
	Against *weir.Policy
	// Decisions, if set, gets Policy's decision log, in the trace's order.
	Decisions io.Writer
}

// checkEvery is how many requests pass between looks at the memory: a few milliseconds' worth.
const checkEvery = 4096

// Run replays t from empty budgets. The trace must have been loaded for the
// policies in opts, as [Limiter] gives them, and with its paths kept if there
// are Decisions.
func Run(ctx context.Context, t *trace.Trace, opts Options) (_ *Result, err error) {
	current, err := newPlayer(ctx, t, opts.Policy)
	if err != nil {
		return nil, err
	}
	defer current.stop()
	players, comparing := []*player{current}, opts.Against != nil
	if comparing {
		earlier, err := newPlayer(ctx, t, *opts.Against)
		if err != nil {
			return nil, err
		}
		defer earlier.stop()
		players = append(players, earlier)
	}
	lines := &lineWriter{out: bufio.NewWriterSize(opts.Decisions, 64<<10), keepSeq: t.HasSeqs()}
	sum, known := newTally(t, &opts.Policy, comparing), newKnownEnds(current.limiter)

	// Turns are counted in the trace's order, though a request that waits is overtaken.
	var open []*turn
	alone := []*turn{new(turn)} // serves each request that comes while none waits
	countDecided := func() {
		for ; len(open) > 0 && !open[0].verdicts[0].waiting && !open[0].verdicts[1].waiting; open = open[1:] {
			done := open[0]
			e, d := &done.event, &done.verdicts[0].Decision
			if opts.Decisions != nil {
				err = cmp.Or(err, lines.write(done.request, d, e))
			}
			known.add(d, &e.Ending)
			if !e.AddedCost {
				sum.add(e.Time, sum.principal(e.Keys, current.principal(&done.request, d)), d, comparing && done.verdicts[1].Outcome != weir.Allowed)
			}
		}
	}
	i := 0
	for e := range t.Events(ctx) {
		if len(open) == 0 {
			open = alone
		} else {
			open = append(open, new(turn))
		}
		next := open[len(open)-1]
		next.event, next.request = *e, t.Request(e)
		for j, p := range players {
			p.decide(ctx, i, &next.event, next.request, &next.verdicts[j])
		}
		i++
		countDecided()
		if err != nil {
			break // Flush says why
		}
	}
	for _, p := range players {
		p.timeline.RunUpTo(ctx, math.MaxInt64, 0)
	}
	countDecided()
	if err := lines.out.Flush(); err != nil {
		return nil, fmt.Errorf("cannot write the decisions: %w", err)
	}
	if err := t.Err(ctx); err != nil {
		return nil, err
	}

	result := sum.result()
	result.Skipped, result.Excluded = t.Summary.Skipped, t.Excluded
	result.judgeEvidence(current, sum)
	result.judgeEnds(current, known)
	result.Warnings = append(result.Warnings, t.Warnings()...)
	result.Warnings = append(result.Warnings, current.warnings()...)
	if comparing && !sameProxies(&opts.Policy, opts.Against) {
		result.Warnings = append(result.Warnings, "The two policies differ in trusted_proxies. Both were replayed with the new one's.")
	}
	return result, nil
}

// A turn is one request, and what each policy makes of it.
type turn struct {
	event    trace.Event
	request  weir.Request
	verdicts [2]verdict // by player
}
