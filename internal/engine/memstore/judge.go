package memstore

import (
	"slices"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// judgeLocked sets the verdict of an item whose Slot is known, and keeps the
// new state if it was charged.
func (s *Store) judgeLocked(q *store.Query, it *store.Item, charging algorithm.Charging) {
	var room [algorithm.MaxRules]algorithm.State
	sh, l, v := &s.shards[s.shardOf(it)], limitsOf(it), &it.Verdict
	states := room[:len(l.rules)]
	if it.Slot < 0 { // a peek at a key that has spent nothing
		algorithm.Decide(it.Budget.Rules, states, it.Cost, &q.Event, algorithm.Never, v)
		return
	}
	k := sh.keyAt(it.Slot)
	all, logged := sh.cells(k, sh.entry(it.Slot)), 0
	if it.Cost < 0 {
		var reset algorithm.State
		s.load(all, &algorithm.ResetMark, &reset, q.Now)
		if reset.ResetSince(&q.Event) {
			*v = algorithm.Verdict{Result: algorithm.Void}
			return
		}
	}
	for i := range states {
		s.load(all, &l.rules[i], &states[i], q.Now)
		logged += states[i].Entries.Len()
	}
	algorithm.Decide(it.Budget.Rules, states, it.Cost, &q.Event, charging, v)
	if v.Charged {
		s.save(sh, k, all, l, states, logged, q.Now)
	}
	if v.Fails() && !q.Peek {
		s.noteRefusal(sh, it)
	}
}

// noteRefusal records what a full store needs to know to keep a key for as long
// as it would be refused again: by which limits, and at what cost.
func (s *Store) noteRefusal(sh *shard, it *store.Item) {
	k, e := sh.keyAt(it.Slot), sh.entry(it.Slot)
	e.cell(0).setMark(s.catalog.withLimits(e.cell(0).mark(), limitsOf(it)))
	if it.Cost > 1 && it.Verdict.Result == algorithm.Wait {
		all := sh.cells(k, e)
		sh.extend(k, &all)
		all.x.refusedCost = it.Cost
	}
}

// save puts each rule's state in the cell of its index. Their logs held so many
// entries before.
func (s *Store) save(sh *shard, k key, all cells, l *limits, states []algorithm.State, logged int, now int64) {
	for i := range states {
		all.swap(i, s.cellFor(sh, k, &all, l, i, now))
		sh.saveCell(k, &all, i, &states[i], l.rules[i].Kind, l.marks[i])
	}
	sh.noteChange(l, k)
	if l.rules[0].Kind == algorithm.Log {
		s.capLogs(states, logged)
	}
}

// locate returns the number of the cell with r's kind and period, or -1.
func (s *Store) locate(all cells, r *algorithm.Rule) int {
	for i := range all.len() {
		if sameState(&s.catalog.mark(all.at(i).mark()).rule, r) {
			return i
		}
	}
	return -1
}

// load sets the zero state st to what is kept for r's kind and period.
func (s *Store) load(all cells, r *algorithm.Rule, st *algorithm.State, now int64) {
	if i := s.locate(all, r); i >= 0 {
		all.load(i, st, &s.catalog.mark(all.at(i).mark()).rule, now)
	}
	if i := s.locateCarried(all, r); i >= 0 {
		var counter algorithm.State
		all.load(i, &counter, &s.catalog.mark(all.at(i).mark()).rule, now)
		st.CarryOver(&counter, r.Period, now)
	}
}

// locateCarried returns the number of the cell that carries over into r's, or -1.
func (s *Store) locateCarried(all cells, r *algorithm.Rule) int {
	if r.Kind != algorithm.Window {
		return -1
	}
	return s.locate(all, &algorithm.Rule{Kind: algorithm.Counter, Period: r.Period})
}

// cellFor returns the number of the cell for rule i, whose predecessors have
// theirs: its own, an unused one or a new one. Cells of other periods are left
// to run out, because the key may return to the tier that charged them.
func (s *Store) cellFor(sh *shard, k key, all *cells, l *limits, i int, now int64) int {
	if carried := s.locateCarried(*all, &l.rules[i]); carried >= 0 {
		s.clearCell(*all, carried)
	}
	if own := s.locate(*all, &l.rules[i]); own >= 0 {
		return own
	}
	for j := i; j < all.len(); j++ {
		// An expired cell may still be a later rule's, with its log in use.
		c := all.at(j)
		charged := &s.catalog.mark(c.mark()).rule
		if s.expired(c, now) && !slices.ContainsFunc(l.rules, func(r algorithm.Rule) bool { return sameState(&r, charged) }) {
			s.clearCell(*all, j)
			return j
		}
	}
	sh.extend(k, all)
	all.x.cells = append(all.x.cells, extraCell{})
	return all.len() - 1
}

func (s *Store) expired(c *cell, now int64) bool {
	var st algorithm.State
	r := &s.catalog.mark(c.mark()).rule
	c.load(&st, r, now)
	return now >= st.Expiry(r.Kind, r.Period)
}

func (s *Store) clearCell(all cells, i int) {
	if all.x != nil {
		if s.catalog.mark(all.at(i).mark()).rule.Kind == algorithm.Log {
			s.logEntries.Add(-int64(all.aside(i).log.Len()))
		}
		*all.aside(i) = aside{}
	}
	*all.at(i) = cell{}
}

// capLogs counts the charged logs, which held before entries in all, and holds
// them to the store's cap.
func (s *Store) capLogs(states []algorithm.State, before int) {
	grown := -before
	for i := range states {
		grown += states[i].Entries.Len()
	}
	if grown == 0 || s.logEntries.Add(int64(grown)) <= s.maxLogEntries {
		return
	}
	for i := range states {
		if grown > 0 && states[i].Entries.MergeNewest() {
			grown--
			s.logEntries.Add(-1)
			s.merged.Add(1)
		}
	}
}
