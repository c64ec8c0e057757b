package memstore

import (
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// Nearly every decision is about keys that the store already has, under the
// limits that they were last charged under. Rule i's state is then in cell i of
// the entry, and there is nothing to admit, search for or move. This file makes
// those that pass in half the time, and leaves every other to the general way.

// limitsInPlace returns b's limits if their state can be all in an entry, or nil.
func limitsInPlace(b *store.Budget) *limits {
	if l, _ := b.Cache.Load().(*limits); l != nil && l.inline {
		return l
	}
	return nil
}

// A change is a charge that has been judged in place, and is yet to be made.
type change struct {
	cells  cells
	states [maxInline]algorithm.State
}

// judgeInPlace judges a cost, and reports whether the entry's cells are in place and it fits.
func (sh *shard) judgeInPlace(b *store.Budget, l *limits, k key, cost int64, e *algorithm.Event, v *algorithm.Verdict, ch *change) bool {
	slot := sh.find(k)
	if slot < 0 || sh.stride < entryWords(len(l.rules)) {
		return false
	}
	ch.cells.e = sh.entry(slot)
	for i := range l.rules {
		c, r := ch.cells.e.cell(i), &l.rules[i]
		if c.mark() != l.marks[i] {
			return false
		}
		c.load(&ch.states[i], r, e.Now)
		if c.isWide(r.Kind) {
			ch.cells.x = sh.extras[k]
			ch.states[i].Slots = *ch.cells.aside(i).slots
		}
	}
	algorithm.Decide(b.Rules, ch.states[:], cost, e, algorithm.IfItFits, v)
	return v.Charged
}

func (sh *shard) commit(l *limits, k key, ch *change) {
	for i := range l.rules {
		if ch.cells.e.cell(i).save(&ch.states[i], l.rules[i].Kind, l.marks[i]) {
			if ch.cells.x == nil {
				ch.cells.x = sh.extras[k]
			}
			sh.saveCell(k, &ch.cells, i, &ch.states[i], l.rules[i].Kind, l.marks[i])
		}
	}
	sh.noteChange(l, k)
}

// ChargeInPlace is [Store.Decide] for a cost of 1, without the cost of making a query.
// It reports whether it charged that. If not, the caller has to make one.
func (s *Store) ChargeInPlace(b *store.Budget, key []byte) bool {
	l := limitsInPlace(b)
	if l == nil {
		return false
	}
	var (
		e  = algorithm.Event{Now: s.clock.Now()}
		v  algorithm.Verdict
		ch change
	)
	first, second := s.secret.sum(key)
	sh, k := &s.shards[spread(first)&uint64(len(s.shards)-1)], l.account.key(first, second)
	sh.mu.Lock()
	if e.Now < sh.now {
		e.Now = s.clock.Now() // see orderTimeLocked
	}
	charged := sh.judgeInPlace(b, l, k, 1, &e, &v, &ch)
	if charged {
		sh.commit(l, k, &ch)
		sh.now, sh.seq = e.Now, sh.nextSeq(e.Now)
	}
	sh.mu.Unlock()
	return charged
}

// decideInPlaceLocked answers q if all its items are in place and fit, and
// otherwise changes nothing and reports false.
func (s *Store) decideInPlaceLocked(q *store.Query) bool {
	if q.Peek {
		return false
	}
	s.orderTimeLocked(q)
	return s.chargeInPlaceLocked(q, q.Items)
}

// chargeInPlaceLocked judges the first item, and charges it once the rest have been.
// The calls keep each change on the stack, with no room set aside for absent items.
func (s *Store) chargeInPlaceLocked(q *store.Query, items []store.Item) bool {
	if len(items) == 0 {
		return true
	}
	it := &items[0]
	l := limitsInPlace(it.Budget)
	if l == nil || it.Peek || it.Cost < 0 {
		return false
	}
	var ch change
	sh, k := &s.shards[s.shardOf(it)], l.account.key(it.Digest[0], it.Digest[1])
	if !sh.judgeInPlace(it.Budget, l, k, it.Cost, &q.Event, &it.Verdict, &ch) || !s.chargeInPlaceLocked(q, items[1:]) {
		return false
	}
	sh.commit(l, k, &ch)
	return true
}
