package memstore

import "github.com/weir/weir/internal/engine/algorithm"

// judge decides for one entry, and keeps the new state if it was charged.
// The shard is locked, and wide enough for b.
func (s *Store) judge(sh *shard, k key, e entry, b *Budget, cost, now int64, charge bool, v *algorithm.Verdict) {
	// Until the policy or the tier changes, rule i's state stays in cell i.
	var states [maxInline]algorithm.State
	settled := b.inline
	for i := 0; settled && i < len(b.rules); i++ {
		c := e.cell(i)
		settled = c.mark() == b.marks[i]
		c.load(&states[i], &b.rules[i], now)
	}
	if !settled {
		s.judgeUnsettled(sh, k, e, b, cost, now, charge, v)
		return
	}
	algorithm.Decide(b.rules, states[:], cost, now, charge, v)
	if charge && v.Result == algorithm.Pass {
		for i := range b.rules {
			e.cell(i).save(&states[i], b.marks[i])
		}
	}
}

// judgeUnsettled is judge for states that have to be looked for: new ones,
// those of another tier or policy, logs, and more than an entry holds.
func (s *Store) judgeUnsettled(sh *shard, k key, e entry, b *Budget, cost, now int64, charge bool, v *algorithm.Verdict) {
	var room [algorithm.MaxRules]algorithm.State
	all, states := sh.cells(k, e), room[:len(b.rules)]
	logged := 0
	for i := range states {
		s.load(all, &b.rules[i], &states[i], now)
		logged += states[i].Entries.Len()
	}
	algorithm.Decide(b.rules, states, cost, now, charge, v)
	if !charge {
		return
	}
	if v.Result != algorithm.Pass {
		// A full store has to know which limits the principal is exhausted by.
		first := all.at(0)
		first.setMark(s.catalog.remark(first.mark(), b.id))
		return
	}

	for i := range states {
		place := s.place(sh, k, &all, b, i, now)
		all.swap(i, place)
		all.at(i).save(&states[i], b.marks[i])
	}
	if b.rules[0].Kind == algorithm.Log {
		sh.extend(k, &all)
		s.saveLogs(all, states, logged)
	}
}

// locate returns the number of the cell with r's kind and period, or -1.
func (s *Store) locate(all cells, r *algorithm.Rule) int {
	for i := range all.len() {
		if charged := &s.catalog.mark(all.at(i).mark()).rule; charged.Kind == r.Kind && charged.Period == r.Period {
			return i
		}
	}
	return -1
}

// load sets the zero state st to what is kept for r's kind and period.
func (s *Store) load(all cells, r *algorithm.Rule, st *algorithm.State, now int64) {
	i := s.locate(all, r)
	if i < 0 {
		return
	}
	c := all.at(i)
	c.load(st, &s.catalog.mark(c.mark()).rule, now)
	if all.x != nil {
		st.Entries = *all.log(i)
	}
}

// place returns the number of the cell for b's rule i, whose predecessors have
// theirs: its own, an unused one or a new one. Cells of other periods are left
// to run out, because the principal may return to the tier that charged them.
func (s *Store) place(sh *shard, k key, all *cells, b *Budget, i int, now int64) int {
	if own := s.locate(*all, &b.rules[i]); own >= 0 {
		return own
	}
	for j := i; j < all.len(); j++ {
		// An expired cell may still be a later rule's, with its log in use.
		c := all.at(j)
		if s.expired(c, now) && !b.has(&s.catalog.mark(c.mark()).rule) {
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
	*all.at(i) = cell{}
	if all.x != nil {
		s.logEntries.Add(-int64((*all.log(i)).Len()))
		*all.log(i) = nil
	}
}

// saveLogs keeps the charged logs, which held before entries in all, and
// holds them to the store's cap.
func (s *Store) saveLogs(all cells, states []algorithm.State, before int) {
	grown := -before
	for i := range states {
		*all.log(i) = states[i].Entries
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
