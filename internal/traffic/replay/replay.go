// Package replay runs logged requests through the real Limiter, on the log's
// clock, and tells what a policy would have refused.
package replay

import (
	"bufio"
	"context"
	"fmt"
	"io"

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
	i := 0
	for e := range t.Events(ctx) {
		if i%checkEvery == 0 {
			if current.reserve(); earlier != nil {
				earlier.reserve()
			}
		}
		r := t.Request(e)
		wasRefused := earlier != nil && earlier.decide(ctx, i, e, r).Outcome != weir.Allowed
		d := current.decide(ctx, i, e, r)
		i++
		if opts.Decisions != nil && lines.write(r, d, e) != nil {
			break // Flush says why
		}
		if known.add(d, &e.Ending); !e.AddedCost {
			sum.add(e.Time, sum.principal(e.Keys, current.principal(&r, d)), d, wasRefused)
		}
	}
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
