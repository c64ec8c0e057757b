// Package memstore keeps the limiter's state in this process's memory, within
// a fixed bound.
//
// A key's digest chooses a shard, which is a hash table under one lock. The
// table has an entry for each budget that the key has been charged in:
//
//	Store ─ shard ─┬─ table   tags   one byte for each entry, from its digest
//	               │          words  entry: digest │ cell │ cell
//	               └─ extras  for the few entries that need more: cells, logs
//
//	cell ── one rule's state, and a mark ── catalog ─┬─ the rule
//	                                                 └─ the limits, and their account
//
// A cell has only 21 bits for what it was charged under, so the catalog numbers
// those. An account counts the entries of one budget, over all shards.
package memstore

import (
	"cmp"
	"context"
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

	// With 64 shards a pass over one, which holds its lock, covers 16,000
	// entries at the default cap. A small store has fewer, so that each is a
	// fair sample when choosing whom to forget.
	maxShards     = 64
	leastPerShard = 1024
)

// Options configure a Store. Zero counts take the defaults.
type Options struct {
	// Principals caps the entries: one for each key in each budget.
	Principals int
	// LogEntries caps sliding-log entries over all keys.
	LogEntries int
	Clock      *Clock
}

// A Store is a sharded table of keys. It is safe for concurrent use, allocates
// only when it grows, and needs no closing.
type Store struct {
	secret        secret
	shards        []shard
	clock         *Clock
	catalog       catalog
	maxPrincipals int64
	maxLogEntries int64

	keptFor atomic.Pointer[func() *inForce]

	principals, logEntries, merged atomic.Int64
	uncapped                       atomic.Int64 // entries that are not among the principals
	tally                          capTally
	sweeping                       atomic.Bool

	room   sync.Mutex // held while making room; taken before a shard's lock
	cursor int        // the shard that was last asked for room
}

// A capTally counts what the cap on principals has cost.
type capTally struct{ forgotten, quotasForgotten, overflowed atomic.Int64 }

var _ store.Store = (*Store)(nil)

// New returns an empty Store.
func New(opts Options) *Store {
	principals := cmp.Or(opts.Principals, DefaultPrincipals)
	shards := min(max(principals/leastPerShard, 1), maxShards)
	s := &Store{
		secret:        newSecret(),
		shards:        make([]shard, 1<<(bits.Len(uint(shards))-1)),
		clock:         opts.Clock,
		maxPrincipals: int64(principals),
		maxLogEntries: int64(cmp.Or(opts.LogEntries, DefaultLogEntries)),
	}
	for i := range s.shards {
		s.shards[i].sweptAt = longAgo
	}
	s.catalog.init()
	s.KeepRoomFor(nil)
	return s
}

// Decide implements [store.Store]. q.Now is a reading of the Store's clock.
// It fails only for a budget that the catalog has no room for.
func (s *Store) Decide(_ context.Context, q *store.Query) error {
	locked, err := s.open(q)
	if err != nil {
		return err
	}
	if !s.decideInPlaceLocked(q) {
		added := !s.locateLocked(q) && !q.Peek
		if added {
			locked = s.admitLocked(q, locked, true)
		}
		s.orderTimeLocked(q)
		q.Run(func(i int, charging algorithm.Charging) { s.judgeLocked(q, &q.Items[i], charging) })
		if added {
			s.removeUnusedLocked(q)
		}
	}
	s.numberLocked(q)
	s.unlock(locked)
	return nil
}

// Reset implements [store.Store].
func (s *Store) Reset(_ context.Context, q *store.Query) error {
	locked, err := s.open(q)
	if err != nil {
		return err
	}
	defer s.unlock(locked)
	q.Now = s.clock.Now()
	s.numberLocked(q)
	for i := range q.Items {
		it := &q.Items[i]
		sh, k := s.home(it)
		switch slot := sh.find(k); {
		case slot < 0:
		case it.Budget.Refunds:
			s.markResetLocked(sh, slot, limitsOf(it), q)
		default:
			s.removeLocked(sh, slot)
		}
	}
	return nil
}

// markResetLocked leaves an entry with nothing but an [algorithm.ResetMark].
func (s *Store) markResetLocked(sh *shard, slot int, l *limits, q *store.Query) {
	k := sh.keyAt(slot)
	all := sh.cells(k, sh.entry(slot))
	for i := range all.len() {
		s.clearCell(all, i)
	}
	delete(sh.extras, k)
	s.catalog.mu.Lock()
	id := s.catalog.markIDLocked(mark{algorithm.ResetMark, l})
	s.catalog.mu.Unlock()
	all.at(0).save(&algorithm.State{At: q.Now, Used: 1, Part: int64(q.Seq)}, algorithm.ResetMark.Kind, id)
	sh.noteChange(l, k)
}

// open binds the items' budgets, digests their keys, and locks their shards.
func (s *Store) open(q *store.Query) (shardSet, error) {
	for i := range q.Items {
		it := &q.Items[i]
		if it.Budget.Cache.Load() == nil {
			if err := s.bind(it.Budget); err != nil {
				return 0, err
			}
		}
		switch {
		case it.Overflowed:
			it.Digest = overflowDigest
		case i > 0 && it.Key == q.Items[i-1].Key && !q.Items[i-1].Overflowed:
			it.Digest = q.Items[i-1].Digest
		default:
			it.Digest[0], it.Digest[1] = s.secret.sum(q.Key(it))
		}
	}
	return s.lock(q), nil
}

// home returns an item's shard, and its key in that shard's table. The shard
// does not depend on the budget, so one lock covers all of a principal's.
func (s *Store) home(it *store.Item) (*shard, key) {
	return &s.shards[s.shardOf(it)], limitsOf(it).account.key(it.Digest[0], it.Digest[1])
}

func (s *Store) shardOf(it *store.Item) uint64 { return spread(it.Digest[0]) & uint64(len(s.shards)-1) }

// spread returns a key's shard in a Store that has the most. It comes from the part
// of the digest that an entry keeps, so a Store of another size can place the entry.
func spread(first uint64) uint64 { return first / (1 << 64 / maxShards) }

// locateLocked sets each item's Slot, and reports whether all have an entry.
func (s *Store) locateLocked(q *store.Query) (all bool) {
	// Widening moves a shard's entries, so all of it comes before the first look.
	for i := range q.Items {
		s.shards[s.shardOf(&q.Items[i])].widen(len(q.Items[i].Budget.Rules))
	}
	all = true
	for i := range q.Items {
		it := &q.Items[i]
		sh, k := s.home(it)
		it.Slot = sh.find(k)
		all = all && it.Slot >= 0
	}
	return all
}

// orderTimeLocked makes sure that q's time is not before that of an earlier
// decision in its shards, unless the clock itself has gone back.
func (s *Store) orderTimeLocked(q *store.Query) {
	for i := range q.Items {
		if q.Now < s.shards[s.shardOf(&q.Items[i])].now {
			// A decision that read the clock later took the lock first.
			q.Now = s.clock.Now()
			return
		}
	}
}

// numberLocked gives q a sequence number after those of every earlier decision
// that its shards have made in the same millisecond.
func (s *Store) numberLocked(q *store.Query) {
	q.Seq = 0
	for i := range q.Items {
		q.Seq = max(q.Seq, s.shards[s.shardOf(&q.Items[i])].nextSeq(q.Now))
	}
	for i := range q.Items {
		sh := &s.shards[s.shardOf(&q.Items[i])]
		sh.now, sh.seq = q.Now, q.Seq
	}
}

// Now reads the Store's clock.
func (s *Store) Now() int64 { return s.clock.Now() }

// Stats are a Store's size and what its caps have cost.
type Stats struct {
	Principals, LogEntries                         int64
	Forgotten, QuotasForgotten, Overflowed, Merged int64
}

// Stats returns the Store's Stats.
func (s *Store) Stats() Stats {
	return Stats{
		Principals: s.principals.Load(), LogEntries: s.logEntries.Load(),
		Forgotten: s.tally.forgotten.Load(), QuotasForgotten: s.tally.quotasForgotten.Load(),
		Overflowed: s.tally.overflowed.Load(), Merged: s.merged.Load(),
	}
}
