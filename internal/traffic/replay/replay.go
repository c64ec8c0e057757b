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

// checkEvery is how many requests pass between looks at the memory and the writer: a few
// milliseconds' worth.
const checkEvery = 4096

// Run replays t from empty budgets. The trace must have been loaded for the
// policies in opts, as [Limiter] gives them, and with its paths kept if there
// are Decisions.
func Run(ctx context.Context, t *trace.Trace, opts Options) (_ *Result, err error) {
	current, err := newPlayer(t, opts.Policy)
	if err != nil {
		return nil, err
	}
	var earlier *player
	if opts.Against != nil {
		if earlier, err = newPlayer(t, *opts.Against); err != nil {
			return nil, err
		}
	}
	lines := &lineWriter{out: bufio.NewWriterSize(opts.Decisions, 64<<10), keepSeq: t.HasSeqs()}
	sum, known := newTally(t, &opts.Policy, earlier != nil), newKnownEnds(current.limiter)
	var turns turns
	count := func(done *turn) {
		e, d := &done.event, &done.current.Decision
		if opts.Decisions != nil {
			err = cmp.Or(err, lines.write(done.request, d, e))
		}
		known.add(d, &e.Ending)
		if !e.AddedCost {
			sum.add(e.Time, sum.principal(e.Keys, current.principal(&done.request, d)), d, earlier != nil && done.earlier.Outcome != weir.Allowed)
		}
	}
	i := 0
	for e := range t.Events(ctx) {
		if i%checkEvery == 0 {
			if current.reserve(); earlier != nil {
				earlier.reserve()
			}
		}
		next := turns.add()
		next.event, next.request, next.earlier.known = *e, t.Request(e), true
		if earlier != nil {
			earlier.decide(ctx, i, &next.event, next.request, &next.earlier)
		}
		current.decide(ctx, i, &next.event, next.request, &next.current)
		i++
		turns.takeDecided(count)
		if err != nil {
			break // Flush says why
		}
	}
	if earlier != nil {
		earlier.timeline.RunUpTo(ctx, math.MaxInt64, 0)
	}
	current.timeline.RunUpTo(ctx, math.MaxInt64, 0)
	turns.takeDecided(count)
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
	if earlier != nil && !sameProxies(&opts.Policy, opts.Against) {
		result.Warnings = append(result.Warnings, "The two policies differ in trusted_proxies. Both were replayed with the new one's.")
	}
	return result, nil
}

// A turn is one request, and what each policy makes of it.
type turn struct {
	event            trace.Event
	request          weir.Request
	current, earlier verdict
}

// turns put decisions back in the trace's order, since a request that waits is overtaken.
type turns struct {
	open, spare []*turn
}

func (t *turns) add() *turn {
	if len(t.spare) == 0 {
		t.spare = append(t.spare, new(turn))
	}
	next := t.spare[len(t.spare)-1]
	t.spare, t.open = t.spare[:len(t.spare)-1], append(t.open, next)
	return next
}

// takeDecided gives take each turn up to the first that is not decided yet.
func (t *turns) takeDecided(take func(*turn)) {
	n := 0
	for ; n < len(t.open) && t.open[n].current.known && t.open[n].earlier.known; n++ {
		take(t.open[n])
	}
	t.spare = append(t.spare, t.open[:n]...)
	if n == len(t.open) {
		t.open = t.open[:0]
	} else {
		t.open = t.open[n:]
	}
}
