// Package memstore keeps the limiter's state in this process's memory, within
// a fixed bound.
package memstore

import (
	"cmp"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

const (
	// DefaultPrincipals is 30 to 50 MB of entries.
	DefaultPrincipals = 1_000_000
	// MaxPrincipals is 30 to 50 GB.
	MaxPrincipals = 1_000_000_000
	// DefaultLogEntries is 128 MB of entries, before slices' spare room.
	DefaultLogEntries = 8_000_000

	// With 128 shards a pass over one, which holds its lock, covers 8,000
	// entries at the default cap. A small store has fewer, so that each is a
	// fair sample when choosing whom to forget.
	maxShards     = 128
	leastPerShard = 1024
)

// Options configure a Store. Zero counts take the defaults.
type Options struct {
	// Principals caps the entries: one for each principal in each category,
	// and one more for a trial.
	Principals int
	// LogEntries caps sliding-log entries over all principals.
	LogEntries int
	Clock      Clock
}

// A Store is a sharded table of principals. It is safe for concurrent use,
// allocates only when it grows, and needs no closing.
type Store struct {
	seeds         seeds
	shards        []shard
	clock         Clock
	catalog       catalog
	maxPrincipals int64
	maxLogEntries int64

	// overflow has one entry per category, for those who find the store full
	// of exhausted principals.
	overflow shard

	principals, logEntries        atomic.Int64
	forgotten, overflowed, merged atomic.Int64
	sweeping                      atomic.Bool

	room   sync.Mutex // held while making room; taken before a shard's lock
	cursor int        // the shard that was last asked for room
}

// New returns an empty Store.
func New(opts Options) *Store {
	principals := cmp.Or(opts.Principals, DefaultPrincipals)
	shards := min(max(principals/leastPerShard, 1), maxShards)
	s := &Store{
		seeds:         newSeeds(),
		shards:        make([]shard, 1<<(bits.Len(uint(shards))-1)),
		clock:         opts.Clock,
		maxPrincipals: int64(principals),
		maxLogEntries: int64(cmp.Or(opts.LogEntries, DefaultLogEntries)),
	}
	for i := range s.shards {
		s.shards[i].sweptAt, s.shards[i].stuckAt = longAgo, longAgo
	}
	s.catalog.init()
	return s
}

// A Query is a [store.Query] whose budgets are bound, at a time read from the
// Store's clock.
type Query struct {
	Live, Trial *Budget
	Cost, Now   int64
	Peek        bool
}

// Decide answers q for p in *a.
func (s *Store) Decide(p *store.Principal, q *Query, a *store.Answer) {
	h := s.seeds.principal(p)
	sh := s.shard(h)
	now := q.Now

	sh.mu.Lock()
	if now < sh.now {
		// A decision that read the clock later took the lock first. Read it
		// again, so that the order of times is the order of decisions.
		now = s.clock.Now()
	}
	if now == sh.now {
		sh.seq++
	} else {
		sh.now, sh.seq = now, 0
	}
	a.Time, a.Seq = now, sh.seq
	if q.Live != nil {
		s.decideLocked(sh, h, q.Live, q.Cost, now, q.Peek, &a.Live)
	}
	if q.Trial != nil {
		s.decideLocked(sh, h, q.Trial, q.Cost, now, q.Peek, &a.Trial)
	}
	sh.mu.Unlock()
}

// shard is chosen by the principal alone, so one lock covers all its budgets.
func (s *Store) shard(principal hash) *shard {
	return &s.shards[principal.lo&uint64(len(s.shards)-1)]
}

func (s *Store) decideLocked(sh *shard, principal hash, b *Budget, cost, now int64, peek bool, v *algorithm.Verdict) {
	k := principal.with(b.hash).key()
	sh.widen(len(b.rules))
	e := sh.find(k)
	if e == nil {
		if peek {
			algorithm.Decide(b.rules, make([]algorithm.State, algorithm.MaxRules), cost, now, false, v)
			return
		}
		if e = s.admitLocked(sh, k, now); e == nil {
			s.decideOverflow(b, cost, now, v)
			return
		}
	}
	s.judge(sh, k, e, b, cost, now, !peek, v)
}

// admitLocked adds an entry for k, or returns nil if nobody can make way for
// it. At the cap it lets go of the shard's lock for a while.
func (s *Store) admitLocked(sh *shard, k key, now int64) entry {
	for !s.reserve() {
		sh.mu.Unlock()
		made := s.makeRoom(now)
		sh.mu.Lock()
		if e := sh.find(k); e != nil || !made {
			return e
		}
	}
	if sh.crowded() {
		s.sweepLocked(sh, now)
		sh.rebuild(sh.stride)
	}
	s.sweepWhileOccupied()
	return sh.add(k)
}

func (s *Store) reserve() bool {
	for {
		n := s.principals.Load()
		if n >= s.maxPrincipals {
			return false
		}
		if s.principals.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

func (s *Store) decideOverflow(b *Budget, cost, now int64, v *algorithm.Verdict) {
	s.overflowed.Add(1)
	sh := &s.overflow
	sh.mu.Lock()
	defer sh.mu.Unlock()
	k := b.hash.key()
	sh.widen(len(b.rules))
	e := sh.find(k)
	if e == nil {
		e = sh.add(k)
	}
	s.judge(sh, k, e, b, cost, now, true, v)
}

// Reset forgets what p has spent in the budgets' categories.
func (s *Store) Reset(p *store.Principal, budgets []*store.Budget) {
	h := s.seeds.principal(p)
	sh := s.shard(h)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for _, b := range budgets {
		k := h.with(s.seeds.budget(b)).key()
		if e := sh.find(k); e != nil {
			s.clearLocked(sh, k, sh.cells(k, e))
		}
	}
}

// Stats are a Store's size and what its caps have cost.
type Stats struct {
	Principals, LogEntries        int64
	Forgotten, Overflowed, Merged int64
}

// Stats returns the Store's Stats.
func (s *Store) Stats() Stats {
	return Stats{
		Principals: s.principals.Load(), LogEntries: s.logEntries.Load(),
		Forgotten: s.forgotten.Load(), Overflowed: s.overflowed.Load(), Merged: s.merged.Load(),
	}
}
