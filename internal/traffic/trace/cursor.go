package trace

import (
	"cmp"
	"context"
	"iter"

	"github.com/weir/weir/internal/traffic/spill"
)

// A Cursor reads a Trace's events in order.
type Cursor struct {
	trace   *Trace
	records *spill.Cursor
	event   Event
}

// Cursor returns a Cursor before the first event.
func (t *Trace) Cursor() *Cursor { return &Cursor{trace: t, records: t.events.Cursor()} }

// Next returns the next event, which is good until the next call. It returns nil
// at the end, which comes early if the Trace's Space has failed.
func (c *Cursor) Next() *Event {
	for r := c.records.Next(); r != nil; r = c.records.Next() {
		c.event.read(r)
		if c.trace.withoutLabels == nil || c.trace.dropLabel(&c.event) {
			return &c.event
		}
	}
	return nil
}

// Events yields each event in order, until ctx ends. Afterwards, call Err.
func (t *Trace) Events(ctx context.Context) iter.Seq[*Event] {
	return func(yield func(*Event) bool) {
		for c, i := t.Cursor(), 0; i%1024 != 0 || t.Err(ctx) == nil; i++ {
			if e := c.Next(); e == nil || !yield(e) {
				return
			}
		}
	}
}

// Err returns why Events, or any other work in the Trace's Space, stopped short.
func (t *Trace) Err(ctx context.Context) error { return cmp.Or(ctx.Err(), t.Space.Err()) }
