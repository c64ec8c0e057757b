package memstore

import (
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// Nearly every decision is about keys that the store already has, under the
// limits that they were last charged under. Rule i's state is then in cell i of
// the entry, and there is nothing to admit, search for or move. This file makes
// those that pass in half the time, and leaves every other to the general way.

// maxInPlace is the most items that are tried in place together.
const maxInPlace = 6

// limitsInPlace returns b's limits if their state can be all in an entry, or nil.
func limitsInPlace(b *store.Budget) *limits {
	if l, _ := b.Cache.Load().(*limits); l != nil && l.inline {
		return l
	}
	return nil
}

// judgeInPlace judges a cost, and puts in charged what the entry's cells would be
// after it. It returns those cells, or nil if they are not in place or the cost
// does not fit.
func (sh *shard) judgeInPlace(b *store.Budget, l *limits, k key, cost int64, e *algorithm.Event, v *algorithm.Verdict, charged *[maxInline]cell) []uint64 {
	slot := sh.find(k)
	if slot < 0 || sh.stride < entryWords(len(l.rules)) {
		return nil
	}
	var states [maxInline]algorithm.State
	words := sh.words[slot*sh.stride+1:][:len(cell{})*len(l.rules)]
	for i := range l.rules {
		c := (*cell)(words[len(cell{})*i:])
		if c.mark() != l.marks[i] {
			return nil
		}
		c.load(&states[i], &l.rules[i], e.Now)
	}
	if algorithm.Decide(b.Rules, states[:], cost, e, algorithm.IfItFits, v); !v.Charged {
		return nil
	}
	for i := range l.rules {
		charged[i].save(&states[i], l.marks[i])
	}
	return words
}

func commit(words []uint64, charged *[maxInline]cell) {
	words[0], words[1] = charged[0][0], charged[0][1]
	if len(words) > len(cell{}) {
		words[2], words[3] = charged[1][0], charged[1][1]
	}
}

// ChargeInPlace is [Store.Decide] for a cost of 1, without the cost of making a query.
// It reports whether it charged that. If not, the caller has to make one.
func (s *Store) ChargeInPlace(b *store.Budget, key []byte) bool {
	l := limitsInPlace(b)
	if l == nil {
		return false
	}
	var (
		e     = algorithm.Event{Now: s.clock.Now()}
		v     algorithm.Verdict
		cells [maxInline]cell
	)
	first, second := s.secret.sum(key)
	sh, k := &s.shards[spread(first)&uint64(len(s.shards)-1)], l.account.key(first, second)
	sh.mu.Lock()
	if e.Now < sh.now {
		e.Now = s.clock.Now() // see orderTimeLocked
	}
	words := sh.judgeInPlace(b, l, k, 1, &e, &v, &cells)
	if words != nil {
		commit(words, &cells)
		sh.noteChange(l, k)
		sh.now, sh.seq = e.Now, sh.nextSeq(e.Now)
	}
	sh.mu.Unlock()
	return words != nil
}

// decideInPlaceLocked answers q if all its items are in place and fit, and
// otherwise changes nothing and reports false.
func (s *Store) decideInPlaceLocked(q *store.Query) bool {
	if q.Peek || len(q.Items) > maxInPlace {
		return false
	}
	var (
		words   [maxInPlace][]uint64
		charged [maxInPlace][maxInline]cell
	)
	s.orderTimeLocked(q)
	for i := range q.Items {
		it := &q.Items[i]
		l := limitsInPlace(it.Budget)
		if l == nil || it.Peek || it.Cost < 0 {
			return false
		}
		words[i] = s.shards[s.shardOf(it)].judgeInPlace(it.Budget, l, l.account.key(it.Digest[0], it.Digest[1]), it.Cost, &q.Event, &it.Verdict, &charged[i])
		if words[i] == nil {
			return false
		}
	}
	for i := range q.Items {
		commit(words[i], &charged[i])
		if it := &q.Items[i]; s.shards[s.shardOf(it)].changed != nil {
			sh, k := s.home(it)
			sh.noteChange(limitsOf(it), k)
		}
	}
	return true
}
