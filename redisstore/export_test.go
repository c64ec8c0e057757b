package redisstore

import (
	"context"
	"slices"
	"sync"

	"github.com/weir/weir/internal/engine/store"
)

// MaxBatch is the most decisions that travel together.
const MaxBatch = maxBatch

// SetClock makes s take its time from milliseconds and not from Redis. Call it
// before the first decision. Only one batch then flies at a time, so that
// batches run in the order in which they read the clock.
func (s *Store) SetClock(milliseconds func() int64) {
	var mu sync.Mutex
	var last, calls int64
	s.maxInFlight = 1
	s.testClock.Store(new(func() int64 {
		mu.Lock()
		defer mu.Unlock()
		if now := milliseconds(); now != last {
			last, calls = now, 0
		}
		calls = min(calls+1, 999)
		return last*1000 + calls
	}))
}

// DecideTogether makes the queries one batch, as if they had all been waiting.
func (s *Store) DecideTogether(ctx context.Context, queries []store.Query) ([]store.Answer, error) {
	decisions := make([]*decision, len(queries))
	for i := range queries {
		decisions[i] = s.newDecision(&queries[i])
	}
	err := s.run(ctx, slices.Clone(decisions))
	answers := make([]store.Answer, len(queries))
	for i, d := range decisions {
		answers[i] = d.answer
	}
	return answers, err
}

// Key returns the key of p's state in b, and the slot that s takes it to be in.
func (s *Store) Key(p store.Principal, b *store.Budget) (key string, slot int64) {
	t := tagOf(&p)
	return s.key(&t, b), int64(t.slot())
}

// Queue returns how many calls are in flight, and how many decisions wait.
func (s *Store) Queue() (inFlight, waiting int) {
	for _, l := range s.lanes.Load().lanes {
		l.mu.Lock()
		inFlight += l.inFlight
		for _, b := range l.waiting {
			waiting += len(b.decisions)
		}
		l.mu.Unlock()
	}
	return inFlight, waiting
}

// Masters returns how many masters s has told apart.
func (s *Store) Masters() int { return len(s.lanes.Load().lanes) }
