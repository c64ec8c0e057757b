package memstore

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"
	"weak"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

const (
	// sweepEvery is how long expired keys can hold memory.
	sweepEvery = 10 * time.Second
	// A full store looks through a shard for expired entries, or again for any
	// to forget when it found none, at most once in this many milliseconds.
	// Otherwise every newcomer could cost a pass over the whole store.
	rescanAfter = 1000
	// Up to one in forgetOneIn of a shard's entries is forgotten at a time,
	// which spreads the cost of a pass over that many newcomers. A pass that
	// would free fewer than one in worthOneIn frees none.
	forgetOneIn = 16
	worthOneIn  = 2048

	longAgo = math.MinInt64 / 2
)

// makeRoom frees entries for an item's budget, and reports whether it is worth
// asking for that many again.
func (s *Store) makeRoom(it *store.Item, needed, now int64, tally *capTally) bool {
	s.room.Lock()
	defer s.room.Unlock()
	full := func() bool { return s.roomFor(it, s.principals.Load()) < needed }
	due := func(last int64) bool { return now-last >= rescanAfter || last-now >= rescanAfter }

	for i := 0; i < len(s.shards) && full(); i++ {
		if sh := &s.shards[(s.cursor+i)%len(s.shards)]; due(sh.sweptAt) {
			sh.sweptAt = now
			sh.mu.Lock()
			s.sweepLocked(sh, now)
			sh.mu.Unlock()
		}
	}
	own := limitsOf(it).account
	if stillFull := full(); !stillFull || !due(own.stuckAt) {
		return !stillFull
	}
	for range s.shards {
		s.cursor = (s.cursor + 1) % len(s.shards)
		sh := &s.shards[s.cursor]
		sh.mu.Lock()
		removed := s.forgetLocked(sh, own, s.inForce(), now, tally)
		sh.mu.Unlock()
		if removed > 0 {
			return true // though others may have taken the room already
		}
	}
	own.stuckAt = now
	return false
}

// forgetLocked makes room for an account. It removes the shard's entries that
// have spent the smallest share of their limit, and returns how many. Other
// accounts keep the entries that they can count on.
func (s *Store) forgetLocked(sh *shard, own *account, p *inForce, now int64, tally *capTally) int {
	if n := s.sweepLocked(sh, now); n > 0 {
		return n
	}
	type candidate struct {
		share float32
		order uint32 // breaks ties; breaking them by slot would crowd one end of the table
		slot  int
	}
	spare := func(a *account) bool { return a == own || !p.accounts[a] || a.held.Load() > p.kept }
	var candidates []candidate
	for slot, k := range sh.all() {
		all := sh.cells(k, sh.entry(slot))
		l := s.limitsLastUsed(all)
		if spare(l.account) && k != l.account.overflowKey() {
			if share, forgettable := s.share(all, cmp.Or(p.rules[tierOf{l.account, l.tier}], l), now); forgettable {
				candidates = append(candidates, candidate{share, rand.Uint32(), slot})
			}
		}
	}
	batch := min(max(sh.live/forgetOneIn, 1), (len(candidates)+1)/2)
	if batch < sh.live/worthOneIn {
		return 0
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(a.share, b.share), cmp.Compare(a.order, b.order)) })
	removed := 0
	for _, c := range candidates[:batch] {
		if l := s.limitsLastUsed(cells{e: sh.entry(c.slot)}); spare(l.account) {
			if l.rules[0].Kind == algorithm.Quota {
				tally.quotasForgotten.Add(1)
			}
			s.removeLocked(sh, c.slot)
			removed++
		}
	}
	tally.forgotten.Add(int64(removed))
	return removed
}

// share returns the largest part of any of its limits that a key has spent. Quotas rank
// above all others, and by their amounts, or the biggest plans would go first. A key
// cannot be forgotten while it is being refused, or holds a place in flight.
func (s *Store) share(all cells, l *limits, now int64) (most float32, forgettable bool) {
	wanted := int64(1)
	if all.x != nil {
		wanted = max(all.x.refusedCost, 1)
	}
	for i := range l.rules {
		var state algorithm.State
		r := &l.rules[i]
		s.load(all, r, &state, now)
		used := state.Advance(r, now)
		if r.Capacity-used < wanted || r.Kind == algorithm.InFlight {
			return 0, false
		}
		if r.Kind == algorithm.Quota {
			most = max(most, 1+float32(used))
		} else {
			most = max(most, float32(used)/float32(r.Capacity))
		}
	}
	return most, true
}

// sweepLocked removes the shard's expired entries, gives back the memory that
// is then spare, and returns how many.
func (s *Store) sweepLocked(sh *shard, now int64) (removed int) {
	for slot, k := range sh.all() {
		if s.allExpired(sh.cells(k, sh.entry(slot)), now) {
			s.removeLocked(sh, slot)
			removed++
		}
	}
	if removed > 0 && sh.live < sh.size()/3 {
		sh.rebuild(sh.stride)
		// A map never shrinks, and maps.Clone keeps its size.
		sh.extras = maps.Collect(maps.All(sh.extras))
	}
	return removed
}

func (s *Store) allExpired(all cells, now int64) bool {
	for i := range all.len() {
		if !s.expired(all.at(i), now) {
			return false
		}
	}
	return true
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
			if s.principals.Load()+s.uncapped.Load() > 0 {
				s.sweepWhileOccupied()
			}
		}
	})
}
