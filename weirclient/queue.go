package weirclient

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// queues holds a queue for each key that is in use, or still holds calls back.
type queues struct {
	mu      sync.Mutex // guards every queue and ticket too
	byKey   map[string]*queue
	sweepAt int // the size at which idle queues are dropped
	tickets int
}

// A queue releases calls in order, as its budget allows.
type queue struct {
	mu *sync.Mutex
	budget
	calls   int
	waiting []*ticket // by number
	timer   *time.Timer
	vetted  time.Time // the closedUntil that waiting was last held against
}

// A ticket is one call's place in a queue, which it keeps over its retries. The
// nil ticket never waits.
type ticket struct {
	queue    *queue
	number   int
	deadline time.Time
	turn     chan error
	mark     int
}

func (qs *queues) join(key string) *ticket {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.byKey[key]
	if q == nil {
		if len(qs.byKey) >= qs.sweepAt {
			now, kept := time.Now(), map[string]*queue{}
			maps.DeleteFunc(qs.byKey, func(_ string, q *queue) bool { return q.calls == 0 && q.forgettable(now) })
			maps.Copy(kept, qs.byKey) // a map never shrinks
			qs.byKey, qs.sweepAt = kept, 2*len(kept)+64
		}
		q = &queue{mu: &qs.mu}
		qs.byKey[key] = q
	}
	q.calls++
	qs.tickets++
	return &ticket{queue: q, number: qs.tickets, turn: make(chan error, 1)}
}

func (t *ticket) leave() {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.queue.calls--
}

// await returns nil when it is t's turn, after which report must be called.
func (t *ticket) await(ctx context.Context, patience time.Duration) error {
	if t == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	q := t.queue
	q.mu.Lock()
	now := time.Now()
	t.deadline = now.Add(max(patience, 0))
	if q.closedUntil(now).After(t.deadline) {
		defer q.mu.Unlock()
		return q.limited(now)
	}
	q.waiting = slices.Insert(q.waiting, q.position(t), t)
	q.releaseLocked()
	q.mu.Unlock()

	select {
	case err := <-t.turn:
		return err
	case <-ctx.Done():
	case <-time.After(patience):
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	q.releaseLocked() // its turn may have come at this very instant
	if len(t.turn) > 0 {
		return <-t.turn
	}
	i := q.position(t)
	q.waiting = slices.Delete(q.waiting, i, i+1)
	q.releaseLocked()
	return cmp.Or(ctx.Err(), q.limited(time.Now()))
}

func (t *ticket) report(r *reading, wait time.Duration) {
	if t == nil {
		return
	}
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.answer(t.mark, r, wait, time.Now())
	q.releaseLocked()
}

func (q *queue) position(t *ticket) int {
	i, _ := slices.BinarySearchFunc(q.waiting, t, func(a, b *ticket) int { return cmp.Compare(a.number, b.number) })
	return i
}

func (q *queue) limited(now time.Time) error {
	at, _ := q.next(now)
	return &RateLimited{RetryAfter: at.Sub(now), Limit: q.limit}
}

// releaseLocked lets go those whose turn has come, turns away those who cannot
// last until the queue opens, and sets the timer for the rest.
func (q *queue) releaseLocked() {
	if q.timer != nil {
		q.timer.Stop()
	}
	now := time.Now()
	for len(q.waiting) > 0 {
		if at, _ := q.next(now); at.After(now) {
			q.vetLocked(now)
			q.timer = time.AfterFunc(at.Sub(now), func() {
				q.mu.Lock()
				defer q.mu.Unlock()
				q.releaseLocked()
			})
			return
		}
		t := q.waiting[0]
		q.waiting, t.mark = q.waiting[1:], q.send(now)
		t.turn <- nil
	}
}

// vetLocked passes over the whole queue, so it does so only for a wait that
// ends at least a second after the last one did.
func (q *queue) vetLocked(now time.Time) {
	until := q.closedUntil(now)
	if until.Sub(q.vetted) < time.Second {
		return
	}
	q.vetted = until
	q.waiting = slices.DeleteFunc(q.waiting, func(t *ticket) bool {
		late := until.After(t.deadline)
		if late {
			t.turn <- q.limited(now)
		}
		return late
	})
}
