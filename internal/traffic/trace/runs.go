package trace

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/weir/weir/internal/traffic/spill"
)

// Events are sorted as a merge sort does it: a few hundred thousand at a time into
// runs, which a Cursor merges. Most logs are nearly in order, so their runs hardly
// overlap and the merge costs next to nothing.

// blockSize is about how much of each run a Cursor holds at once.
const blockSize = 16 << 10

// A run is events in order. Each follows its time, as the difference from the one before.
type run []spill.Block

// A runWriter gathers the events of the next run.
type runWriter struct {
	entries []entry
	data    []byte
	block   []byte
}

type entry struct {
	time          int64
	seq, from, to uint32
}

func (w *runWriter) add(t *Trace, e *Event) {
	from := len(w.data)
	w.data = e.appendTo(w.data)
	w.entries = append(w.entries, entry{e.Time, e.Seq, uint32(from), uint32(len(w.data))})
	if len(w.data)+24*len(w.entries) >= min(t.Space.Memory()/32, 16<<20) {
		w.flush(t)
	}
}

func (w *runWriter) flush(t *Trace) {
	slices.SortFunc(w.entries, func(a, b entry) int {
		if a.time != b.time {
			return cmp.Compare(a.time, b.time)
		}
		return cmp.Or(cmp.Compare(a.seq, b.seq), cmp.Compare(a.from, b.from))
	})
	var (
		blocks run
		last   int64
	)
	for i, e := range w.entries {
		w.block, last = append(spill.Append(w.block, uint64(e.time-last)), w.data[e.from:e.to]...), e.time
		if len(w.block) >= blockSize || i == len(w.entries)-1 {
			blocks, w.block = append(blocks, t.Space.Put(w.block)), w.block[:0]
		}
	}
	t.Space.Reserve(2*blockSize+40*len(blocks), "the lists of sorted requests")
	t.runs, w.entries, w.data = append(t.runs, blocks), w.entries[:0], w.data[:0]
}

// A Cursor reads a Trace's events in order.
type Cursor struct {
	trace   *Trace
	readers spill.Heap[*runReader]
	started bool
}

type runReader struct {
	Event
	index int // of its run, which breaks ties
	left  run
	rest  spill.Reader
	room  []byte
}

func (r *runReader) next(space *spill.Space) bool {
	for !r.rest.More() {
		if len(r.left) == 0 {
			return false
		}
		r.rest, r.left = spill.NewReader(space.Get(r.left[0], &r.room)), r.left[1:]
	}
	r.Time += int64(r.rest.Uint())
	r.read(&r.rest)
	return true
}

func readsEarlier(x, y **runReader) bool {
	a, b := *x, *y
	if a.Time != b.Time {
		return a.Time < b.Time
	}
	return a.Seq < b.Seq || a.Seq == b.Seq && a.index < b.index
}

// Cursor returns a Cursor before the first event.
func (t *Trace) Cursor() *Cursor {
	c := &Cursor{trace: t}
	c.readers.Less = readsEarlier
	for i, blocks := range t.runs {
		if r := (&runReader{index: i, left: blocks}); r.next(t.Space) {
			c.readers.Push(r)
		}
	}
	return c
}

// Next returns the next event, which is good until the next call. It returns nil
// at the end, which comes early if the Trace's Space has failed.
func (c *Cursor) Next() *Event {
	for {
		if e := c.merge(); e == nil || c.trace.withoutLabels == nil || c.trace.dropLabel(e) {
			return e
		}
	}
}

// merge returns the next event as it was logged. It reads nothing of the Trace but its runs.
func (c *Cursor) merge() *Event {
	switch h := c.readers.Items; {
	case len(h) == 0 || c.trace.Space.Err() != nil:
		return nil
	case !c.started:
		c.started = true
	case !h[0].next(c.trace.Space):
		if c.readers.Pop(); len(c.readers.Items) == 0 {
			return nil
		}
	case len(h) > 1 && h[1].Time <= h[0].Time || len(h) > 2 && h[2].Time <= h[0].Time:
		c.readers.FixFirst()
	}
	return &c.readers.Items[0].Event
}

// Events yields each event in order, until ctx ends. Afterwards, call Err. Another
// goroutine decodes them, a few batches ahead.
func (t *Trace) Events(ctx context.Context) iter.Seq[*Event] {
	const batches, batchSize = 4, 1024
	return func(yield func(*Event) bool) {
		ctx, stop := context.WithCancel(ctx)
		full, empty := make(chan []Event, batches), make(chan []Event, batches)
		for range batches {
			empty <- make([]Event, 0, min(batchSize, t.count+1))
		}
		go func() {
			defer close(full)
			t.Cursor().fill(ctx, empty, full)
		}()
		defer func() {
			stop()
			for range full { //nolint:revive // It waits for the goroutine.
			}
		}()
		for batch := range full {
			for i := range batch {
				if e := &batch[i]; (t.withoutLabels == nil || t.dropLabel(e)) && !yield(e) {
					return
				}
			}
			empty <- batch[:0]
		}
	}
}

func (c *Cursor) fill(ctx context.Context, empty <-chan []Event, full chan<- []Event) {
	for e := c.merge(); e != nil && ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case batch := <-empty:
			for ; e != nil && len(batch) < cap(batch); e = c.merge() {
				batch = append(batch, *e)
			}
			full <- batch
		}
	}
}

// Err returns why Events, or any other work in the Trace's Space, stopped short.
func (t *Trace) Err(ctx context.Context) error { return cmp.Or(ctx.Err(), t.Space.Err()) }
