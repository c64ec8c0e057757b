package memstore

import (
	"context"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// Restore implements [store.Store]. It leaves no [algorithm.ResetMark], which would take
// more memory than the count: no charge comes late here, and a refund that takes too
// much leaves the count below its floor again.
func (s *Store) Restore(_ context.Context, floors []store.Floor, readAt int64) error {
	q := new(store.Query)
	for i := range floors {
		f := &floors[i]
		q.Items, q.Keys, q.Now = q.Items[:0], q.Keys[:0], s.clock.Now()
		q.Add(f.Key, store.Item{Budget: f.Budget})
		locked, err := s.open(q)
		if err != nil {
			return err
		}
		added := !s.locateLocked(q)
		if added {
			locked = s.admitLocked(q, locked, true)
		}
		f.Outcome = s.restoreLocked(q, f, readAt)
		if added {
			s.removeUnusedLocked(q)
		}
		s.unlock(locked)
	}
	return nil
}

func (s *Store) restoreLocked(q *store.Query, f *store.Floor, readAt int64) store.FloorOutcome {
	it, rule := &q.Items[0], &f.Budget.Rules[0]
	if it.Overflowed || q.Now >= rule.WindowEnd(readAt) {
		return store.Whole // the key has no count of its own, or the window has turned
	}
	sh := &s.shards[s.shardOf(it)]
	k := sh.keyAt(it.Slot)
	all := sh.cells(k, sh.entry(it.Slot))
	var reset, state algorithm.State
	s.load(all, rule, &state, q.Now)
	if state.Advance(rule, q.Now) >= f.Least {
		return store.Whole
	}
	s.load(all, &algorithm.ResetMark, &reset, q.Now)
	if reset.ResetSince(&algorithm.Event{ChargedAt: readAt}) {
		return store.Unchecked
	}
	state.Used = min(f.Total, rule.MostUsed())
	s.save(sh, k, all, limitsOf(it), []algorithm.State{state}, 0, q.Now)
	return store.Restored
}

// NearlyFull reports whether more keys could soon push others out.
func (s *Store) NearlyFull() bool {
	return s.principals.Load() >= s.maxPrincipals-s.maxPrincipals/keptOneIn
}
