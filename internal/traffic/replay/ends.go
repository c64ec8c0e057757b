package replay

import (
	"cmp"
	"context"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/spill"
)

// Ends holds the requests that have begun, and finishes each when its log says that it
// ended. The zero Ends is empty.
type Ends struct {
	heap  spill.Heap[end]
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

// Len returns how many requests are waiting.
func (q *Ends) Len() int { return len(q.heap.Items) }

// Add keeps a request that ends at that time, and has that sequence number within it.
func (q *Ends) Add(pending *weir.Pending, at int64, seq uint32, status int, unserved bool) {
	q.heap.Less = endsBefore
	q.added++
	q.heap.Push(end{at, seq, q.added, status, unserved, pending})
}

// FinishUpTo finishes the requests that ended before the decision with that time and
// sequence number, and sets the Limiter's clock for each. Where a log has no such
// numbers, an end comes before a decision of the same millisecond.
func (q *Ends) FinishUpTo(ctx context.Context, at int64, seq uint32, clock *int64) {
	for q.Len() > 0 && (q.heap.Items[0].time < at || q.heap.Items[0].time == at && q.heap.Items[0].seq <= seq) {
		e := q.heap.Pop()
		*clock = e.time
		finish := e.pending.Finish
		if e.unserved {
			finish = e.pending.FinishUnserved
		}
		_ = finish(ctx, e.status) // memory does not fail
	}
}
