package memstore

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"
	"weak"

	"github.com/weir/weir/internal/engine/algorithm"
)

const (
	// sweepEvery is how long expired principals can hold memory.
	sweepEvery = 10 * time.Second
	// A full store looks through a shard for expired entries, or again for
	// any to forget, at most once in this many milliseconds. Otherwise every
	// newcomer could cost a pass over the whole store.
	rescanAfter = 1000
	// One in this many of a shard's entries is forgotten at a time, which
	// spreads the cost of a pass over that many entries per newcomer.
	forgetOneIn = 16

	longAgo = math.MinInt64 / 2
)

// makeRoom brings the store below its cap, and reports whether it could.
func (s *Store) makeRoom(now int64) bool {
	s.room.Lock()
	defer s.room.Unlock()
	full := func() bool { return s.principals.Load() >= s.maxPrincipals }
	due := func(last int64) bool { return now-last >= rescanAfter || last-now >= rescanAfter }

	for i := 0; i < len(s.shards) && full(); i++ {
		if sh := &s.shards[(s.cursor+i)%len(s.shards)]; due(sh.sweptAt) {
			sh.sweptAt = now
			sh.mu.Lock()
			s.sweepLocked(sh, now)
			sh.mu.Unlock()
		}
	}
	for i := 0; i < len(s.shards) && full(); i++ {
		s.cursor = (s.cursor + 1) % len(s.shards)
		if sh := &s.shards[s.cursor]; due(sh.stuckAt) {
			sh.mu.Lock()
			removed := s.forgetLocked(sh, now)
			sh.mu.Unlock()
			if removed > 0 {
				// Others may have taken the room already: the caller asks again.
				return true
			}
		}
	}
	return !full()
}

// forgetLocked removes the shard's principals that have spent the smallest
// share of their limit, and returns how many.
func (s *Store) forgetLocked(sh *shard, now int64) int {
	if n := s.sweepLocked(sh, now); n > 0 || sh.live == 0 {
		return n
	}
	// A rank is a share, whose bits sort as it does, above a random number that
	// breaks ties. Breaking them by position would crowd one end of the table.
	ranks := make([]uint64, 0, sh.live)
	for i, k := range sh.all() {
		ranks = append(ranks, uint64(math.Float32bits(s.share(sh.cells(k, sh.entry(i)), now)))<<32|uint64(rand.Uint32()))
	}
	sorted := slices.Sorted(slices.Values(ranks))
	batch := max(len(sorted)/forgetOneIn, 1)
	if forgettable, _ := slices.BinarySearch(sorted, uint64(math.Float32bits(exhausted))<<32); forgettable < batch {
		sh.stuckAt = now
		if batch = forgettable; batch == 0 {
			return 0
		}
	}
	removed := s.removeLocked(sh, func(cells) bool {
		rank := ranks[0]
		ranks = ranks[1:]
		return rank <= sorted[batch-1]
	})
	s.forgotten.Add(int64(removed))
	return removed
}

// exhausted is the share of a principal with nothing remaining. It is well
// above 1, so that no rounding reaches it.
const exhausted = 2

// share returns the largest part of any of its limits that a principal has spent.
func (s *Store) share(all cells, now int64) float32 {
	var most float32
	rules := s.catalog.budget(s.catalog.mark(all.at(0).mark()).budget).rules
	for i := range rules {
		var state [1]algorithm.State
		var v algorithm.Verdict
		s.load(all, &rules[i], &state[0], now)
		algorithm.Decide(rules[i:i+1], state[:], 1, now, false, &v)
		if v.Remaining == 0 {
			return exhausted
		}
		most = max(most, float32(rules[i].Capacity-v.Remaining)/float32(rules[i].Capacity))
	}
	return most
}

// sweepLocked removes the shard's expired entries, and returns how many.
func (s *Store) sweepLocked(sh *shard, now int64) int {
	return s.removeLocked(sh, func(all cells) bool {
		for i := range all.len() {
			if !s.expired(all.at(i), now) {
				return false
			}
		}
		return true
	})
}

// removeLocked removes the entries that drop picks, in the table's order, gives
// back the memory that is then spare, and returns how many.
func (s *Store) removeLocked(sh *shard, drop func(cells) bool) int {
	removed := 0
	for i, k := range sh.all() {
		if all := sh.cells(k, sh.entry(i)); drop(all) {
			s.clearLocked(sh, k, all)
			sh.remove(i)
			removed++
		}
	}
	s.principals.Add(-int64(removed))
	if removed > 0 && sh.live < sh.size()/3 {
		sh.rebuild(sh.stride)
		// A map never shrinks, and maps.Clone keeps its size.
		sh.extras = maps.Collect(maps.All(sh.extras))
	}
	return removed
}

// clearLocked leaves an entry as if it had never been charged.
func (s *Store) clearLocked(sh *shard, k key, all cells) {
	for i := range all.len() {
		s.clearCell(all, i)
	}
	if all.x != nil {
		delete(sh.extras, k)
	}
}

// Sweep removes every expired entry.
func (s *Store) Sweep() {
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		s.sweepLocked(sh, s.clock.Now())
		sh.mu.Unlock()
	}
}

// sweepWhileOccupied sweeps on a timer until the store is empty. The timer
// does not keep an abandoned Store alive. A caller's own clock is never read
// behind its back: such a store is swept only as it grows.
func (s *Store) sweepWhileOccupied() {
	if s.clock.custom != nil || s.sweeping.Load() || !s.sweeping.CompareAndSwap(false, true) {
		return
	}
	ref := weak.Make(s)
	time.AfterFunc(sweepEvery, func() {
		if s := ref.Value(); s != nil {
			s.Sweep()
			s.sweeping.Store(false)
			if s.principals.Load() > 0 {
				s.sweepWhileOccupied()
			}
		}
	})
}
