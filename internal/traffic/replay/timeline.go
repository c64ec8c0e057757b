package replay

import (
	"cmp"
	"context"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/spill"
	"github.com/weir/weir/internal/traffic/trace"
)

// A Timeline is a Limiter's clock, and what happens on it between one request and the next:
// those that have begun finish when their log says, and those that wait take their turns.
// The zero Timeline is empty.
type Timeline struct {
	weir.Simulation
	ends  spill.Heap[end]
	added int64
}

type end struct {
	time     int64
	seq      uint32
	added    int64 // how many were added before it, which breaks ties
	status   int
	unserved bool
	pending  *weir.Pending
}

func endsBefore(a, b *end) bool {
	return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.seq, b.seq), cmp.Compare(a.added, b.added)) < 0
}

// Running returns how many requests have yet to end.
func (t *Timeline) Running() int { return len(t.ends.Items) }

// Began keeps a request that has just begun until its end.
func (t *Timeline) Began(pending *weir.Pending, e *trace.Ending) {
	t.ends.Less = endsBefore
	t.added++
	t.ends.Push(end{t.Now + e.Duration.Milliseconds(), e.EndSeq, t.added, e.Status, e.Unserved, pending})
}

// RunUpTo runs what comes before the decision with that time and sequence number, and
// moves the clock there. Where a log has no such numbers, an end comes before a decision
// of the same millisecond.
func (t *Timeline) RunUpTo(ctx context.Context, at int64, seq uint32) {
	for {
		wake, wakes := t.Next()
		wakes = wakes && wake <= at
		var next *end
		if t.Running() > 0 {
			next = &t.ends.Items[0]
		}
		switch {
		case next != nil && (next.time < at || next.time == at && next.seq <= seq) && (!wakes || next.time <= wake):
			t.finish(ctx, t.ends.Pop())
		case wakes:
			t.Step()
		default:
			t.Now = at
			return
		}
	}
}

func (t *Timeline) finish(ctx context.Context, e end) {
	t.Now = e.time
	finish := e.pending.Finish
	if e.unserved {
		finish = e.pending.FinishUnserved
	}
	_ = finish(ctx, e.status) // memory does not fail
}
