package redisstore

import (
	"cmp"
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
func (s *Store) DecideTogether(ctx context.Context, queries []*store.Query) error {
	decisions := make([]*decision, len(queries))
	for i, q := range queries {
		decisions[i] = s.newDecision(q)
	}
	err := s.run(ctx, slices.Clone(decisions))
	for _, d := range decisions {
		err = cmp.Or(err, d.answer())
	}
	return err
}

// Key returns the key in Redis of a budget's key, and its slot on a Cluster.
func (s *Store) Key(key []byte, b *store.Budget) (_ string, slot int64) {
	q := new(store.Query)
	q.Add(key, store.Item{Budget: b})
	tag := tagOf(b, key, b.Common)
	return s.newDecision(q).keys[0], int64(tag.slot())
}

// Queue returns how many calls are in flight, and how many decisions wait.
func (s *Store) Queue() (inFlight, waiting int) {
	for _, l := range s.lanes.Load().lanes {
		l.mu.Lock()
		inFlight += len(l.flying)
		for _, b := range l.waiting {
			waiting += len(b.decisions)
		}
		l.mu.Unlock()
	}
	return inFlight, waiting
}

// Masters returns how many masters s has told apart.
func (s *Store) Masters() int { return len(s.lanes.Load().lanes) }

// HomesAreShared reports whether s has told Redis of every home that it has used.
func (s *Store) HomesAreShared() bool {
	s.shareHomes(context.Background())
	s.homes.mu.Lock()
	defer s.homes.mu.Unlock()
	return len(s.homes.used) == 0
}

// Backend returns s as a limiter sees it.
func (s *Store) Backend() store.Shared { return backend{s} }
