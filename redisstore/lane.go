package redisstore

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine/store"
)

const (
	// maxBatch bounds how long one script blocks Redis: about a quarter of a millisecond.
	maxBatch = 64
	// A batch that has this many items takes no more decisions.
	maxBatchItems = 256
	// With two in flight, Redis works on one while the other travels.
	maxInFlight = 2
	// The breaker opens after this many batches fail in a row.
	failuresToOpen = 3
)

var (
	errTimeout = errors.New("no answer within the timeout")
	errLate    = errors.New("this process is too busy to ask in time")
	errOpen    = errors.New("failing, so not asked")
)

// A lane is the queue and the breaker for one Redis master. Batching needs no
// timer: a decision is sent at once if the lane is free, and otherwise joins
// those that are waiting.
type lane struct {
	store *Store
	name  string

	mu       sync.Mutex
	waiting  []*batch
	flying   []*batch
	senders  int
	watching bool // the watchdog's timer is set
	answered bool // since the monitor last looked
	failures int
	open     bool // the breaker: nothing is sent until a probe succeeds
	cause    error
	probe    []byte // a key in a slot that this master serves
}

func (s *Store) newLane(name string) *lane {
	return &lane{store: s, name: name, probe: probeKey(0)}
}

// decide has d made. Its error is a [*store.Unanswered] if it may be made yet.
func (l *lane) decide(ctx context.Context, d *decision) error {
	b := l.join(d)
	if b == nil {
		return errOpen
	}
	select {
	case <-b.done:
	case <-ctx.Done():
		l.withdraw(b, d)
		return ctx.Err()
	}
	switch {
	case b.err == nil:
		return d.answer()
	case b.giveUp():
		return b.err
	default:
		return &store.Unanswered{Cause: b.err, Query: d.query, Ended: b.returned, Fate: sync.OnceValue(d.fate)}
	}
}

// join adds d to a batch, or returns nil if the breaker is open.
func (l *lane) join(d *decision) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open && !d.probesBreaker {
		return nil
	}
	if n := len(l.waiting); n == 0 || l.waiting[n-1].full() {
		l.waiting = append(l.waiting, l.store.newBatch())
		l.watchLocked()
		if l.senders < l.store.maxInFlight {
			l.senders++
			go l.work()
		}
	}
	b := l.waiting[len(l.waiting)-1]
	b.decisions = append(b.decisions, d)
	b.items += len(d.keys)
	return b
}

// withdraw saves a caller that has gone from being charged, if there is time.
func (l *lane) withdraw(b *batch, d *decision) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !b.sent {
		d.chargeNothing()
	}
}

// work sends batches until none waits.
func (l *lane) work() {
	for {
		// Callers that are ready to run join this batch rather than start another.
		runtime.Gosched()
		if b := l.next(); b == nil || !l.send(b) {
			return
		}
	}
}

func (l *lane) next() *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 {
		l.senders--
		return nil
	}
	b := l.waiting[0]
	l.waiting = slices.Delete(l.waiting, 0, 1)
	l.flying = append(l.flying, b)
	b.sent, b.watched = true, time.Now()
	return b
}

// send makes b's call. It reports false if the watchdog has meanwhile ended b,
// and given the sender's place to another.
func (l *lane) send(b *batch) bool {
	err := l.store.run(b, b.decisions)
	close(b.returned)
	l.mu.Lock()
	defer l.mu.Unlock()
	if b.Err() != nil {
		return false
	}
	l.endLocked(b, nil)
	l.recordLocked(err)
	return true
}

// endLocked releases b's callers.
func (l *lane) endLocked(b *batch, err error) {
	l.flying = slices.DeleteFunc(l.flying, func(other *batch) bool { return other == b })
	b.err = err
	close(b.done)
}

// recordLocked feeds the breaker. Those who wait behind a call that has met
// silence have waited long enough too.
func (l *lane) recordLocked(err error) {
	if err == nil || concernsOneSlot(err) {
		l.failures, l.answered = 0, true
		return
	}
	l.failures++
	if l.failures >= failuresToOpen && !l.open {
		l.open, l.cause = true, err
	}
	if l.open || errors.Is(err, errTimeout) {
		for _, waiting := range l.waiting {
			l.endLocked(waiting, err)
		}
		l.waiting = nil
	}
}
