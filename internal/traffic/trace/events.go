package trace

import (
	"cmp"
	"context"
	"iter"
	"sync"

	"github.com/weir/weir/internal/traffic/spill"
)

// Events yields each event in order, until ctx ends. Afterwards, call Err. Another
// goroutine decodes them, a batch ahead.
func (t *Trace) Events(ctx context.Context) iter.Seq[*Event] {
	return func(yield func(*Event) bool) {
		size := min(8192, t.count+1)
		records, batch, next := t.events.Cursor(), make([]Event, size), make([]Event, size)
		var decoding sync.WaitGroup
		defer decoding.Wait()
		for next = decode(records, next); len(next) > 0 && t.Err(ctx) == nil; decoding.Wait() {
			batch, next = next, batch
			decoding.Go(func() { next = decode(records, next) })
			for i := range batch {
				if e := &batch[i]; (t.withoutLabels == nil || t.dropLabel(e)) && !yield(e) {
					return
				}
			}
		}
	}
}

// decode fills a batch, or as much of it as there are records for.
func decode(records *spill.Cursor, batch []Event) []Event {
	for i := range batch {
		r := records.Next()
		if r == nil {
			return batch[:i]
		}
		batch[i].read(r)
	}
	return batch
}

// Err returns why Events, or any other work in the Trace's Space, stopped short.
func (t *Trace) Err(ctx context.Context) error { return cmp.Or(ctx.Err(), t.Space.Err()) }
