package memstore

import (
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// Mirror keeps the States that a shared store has left in q, so that this one can
// go on from them. It takes those over, and changes q's items. When it is full it
// makes room as for a charge, and so keeps the keys that are nearest their limits.
func (s *Store) Mirror(q *store.Query) {
	s.clock.Follow(q.Now)
	for i := range q.Items {
		q.Items[i].Overflowed = false
	}
	locked, err := s.open(q)
	if err != nil {
		return // the catalog is full, which a decision made here would say
	}
	added := !s.locateLocked(q)
	if added {
		locked = s.admitLocked(q, locked, false)
	}
	const seqBits = 20
	at, rest := uint64(q.Now)<<seqBits|uint64(q.Seq), q.States
	for i := range q.Items {
		it := &q.Items[i]
		sh, states := &s.shards[s.shardOf(it)], rest[:len(it.Budget.Rules)]
		rest = rest[len(states):]
		if it.Overflowed || it.Budget.NoMirror || it.Verdict.Result == algorithm.Closed || it.Verdict.Result == algorithm.Void {
			continue
		}
		// Answers can overtake one another, but not by a second. That is a clock that was set back.
		overtaken := at < sh.mirroredAt && sh.mirroredAt-at < 1000<<seqBits
		if !overtaken {
			sh.mirroredAt = at
		}
		s.mirrorLocked(sh, it, states, q.Now, overtaken)
	}
	if added {
		s.removeUnusedLocked(q)
	}
	s.unlock(locked)
}

// mirrorLocked replaces an item's states. If they may be older than those that it
// has, it keeps whichever have spent more.
func (s *Store) mirrorLocked(sh *shard, it *store.Item, states []algorithm.State, now int64, mayBeOlder bool) {
	k, l := sh.keyAt(it.Slot), limitsOf(it)
	all, logged := sh.cells(k, sh.entry(it.Slot)), 0
	for i := 0; i < len(states) && (mayBeOlder || all.x != nil); i++ {
		var had algorithm.State
		s.load(all, &l.rules[i], &had, now)
		logged += had.Entries.Len()
		if r := &it.Budget.Rules[i]; mayBeOlder && had.Advance(r, now) > states[i].Advance(r, now) {
			states[i] = had
		}
	}
	s.save(sh, k, all, l, states, logged, now)
	if it.Verdict.Fails() {
		s.noteRefusal(sh, it)
	}
}
