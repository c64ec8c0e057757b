package redisstore

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/engine/store"
)

const (
	// checkEvery is how often failing masters are probed, and how late a change
	// of state can be logged.
	checkEvery = 200 * time.Millisecond
	// mapEvery is how often a healthy Cluster is asked which master has which slot.
	mapEvery = 10 * time.Second
	// patience bounds the monitor's own commands, reconnection included.
	patience = time.Second
)

// A laneMap says which lane serves each slot. It only groups decisions and
// failures: go-redis still does the routing, so a stale one misroutes nothing.
type laneMap struct {
	lanes  []*lane
	bySlot []uint16 // index in lanes; nil if there is only one
}

func (m *laneMap) lane(slot uint16) *lane {
	if m.bySlot == nil {
		return m.lanes[0]
	}
	return m.lanes[m.bySlot[slot]]
}

// monitor closes the breakers of masters that answer again, follows a
// Cluster's topology, and logs each change of state. No request waits on it.
func (s *Store) monitor(ctx context.Context) {
	// Connect now, so that the first decisions do not spend their timeout on it.
	first := s.lanes.Load().lanes[0]
	if err := s.write(ctx, first.tag()); err != nil && ctx.Err() == nil {
		first.trip(err)
	}
	var mapped time.Time
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for available := true; ctx.Err() == nil; {
		cause := s.failure()
		if available != (cause == nil) {
			if available = cause == nil; available {
				s.log.InfoContext(ctx, "store available")
			} else {
				s.outages.Add(1)
				s.log.WarnContext(ctx, "store unavailable", "error", cause)
			}
		}
		if s.cluster != nil && (!available || time.Since(mapped) > mapEvery) && s.mapCluster(ctx) {
			mapped = time.Now()
		}
		var probes sync.WaitGroup
		for _, l := range s.lanes.Load().lanes {
			if l.failure() != nil {
				probes.Go(func() { s.probe(ctx, l) })
			}
		}
		probes.Wait()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// failure returns why some breaker is open, or nil.
func (s *Store) failure() error {
	for _, l := range s.lanes.Load().lanes {
		if err := l.failure(); err != nil {
			return err
		}
	}
	return nil
}

// probe closes l's breaker if its master takes a write within the timeout. A
// ping would not do: a replica answers it, and so does a Redis that is full.
// The first write may have to reconnect, so the second is the one that is timed.
func (s *Store) probe(ctx context.Context, l *lane) {
	if s.write(ctx, l.tag()) != nil {
		return
	}
	if start := time.Now(); s.write(ctx, l.tag()) == nil && time.Since(start) < s.timeout {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.open, l.cause, l.failures = false, nil, 0
	}
}

func (s *Store) write(ctx context.Context, t tag) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout+patience)
	defer cancel()
	return s.client.Set(ctx, s.prefix+string(t[:])+"}/probe", "", time.Second).Err()
}

// mapCluster gives each master a lane of its own, so that one that fails
// leaves the other masters' principals alone. It reports whether it could.
func (s *Store) mapCluster(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s.cluster.ReloadState(ctx)
	ranges, err := s.cluster.ClusterSlots(ctx).Result()
	if err != nil || len(ranges) == 0 {
		return false
	}
	next := &laneMap{bySlot: make([]uint16, slots)}
	old := s.lanes.Load()
	for _, r := range ranges {
		if len(r.Nodes) == 0 || r.Start < 0 || r.End >= slots {
			return false
		}
		n := next.index(r, old, s)
		for slot := r.Start; slot <= r.End; slot++ {
			next.bySlot[slot] = n
		}
	}
	// A lane whose probe key has moved to another master would probe the wrong one.
	for _, l := range next.lanes {
		l.aim(next)
	}
	s.lanes.Store(next)
	return true
}

// index returns the number of the lane for r's master, which it carries over
// from old or adds.
func (m *laneMap) index(r redis.ClusterSlot, old *laneMap, s *Store) uint16 {
	named := func(l *lane) bool { return l.name == r.Nodes[0].Addr }
	if i := slices.IndexFunc(m.lanes, named); i >= 0 {
		return uint16(i)
	}
	l := s.newLane(r.Nodes[0].Addr)
	if i := slices.IndexFunc(old.lanes, named); i >= 0 {
		l = old.lanes[i]
	}
	m.lanes = append(m.lanes, l)
	return uint16(len(m.lanes) - 1)
}

// aim finds l a probe key in one of its own slots, unless it has one.
func (l *lane) aim(m *laneMap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := 0; m.lane(l.probeTag.slot()) != l && i < 16*slots; i++ {
		l.probeTag = tagOf(&store.Principal{Person: strconv.Itoa(i)})
	}
}

func (l *lane) tag() tag {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.probeTag
}

func (l *lane) trip(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failures = failuresToOpen
	l.recordLocked(cause)
}

func (l *lane) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause == nil || l.name == "" {
		return l.cause
	}
	return fmt.Errorf("%s: %w", l.name, l.cause)
}
