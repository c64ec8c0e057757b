package memstore

import (
	"slices"

	"github.com/weir/weir/internal/engine/algorithm"
)

// judge decides for one entry, and keeps the new state if it was charged.
// The shard is locked.
func (s *Store) judge(sh *shard, e *entry, b *Budget, cost, now int64, charge bool, v *algorithm.Verdict) {
	var (
		states [algorithm.MaxRules]algorithm.State
		places [algorithm.MaxRules]int32 // cell numbers, or -1
	)
	rules := b.rules
	all := cells{e: e}
	settled := len(rules) <= len(e.cells) && rules[0].Kind != algorithm.Log
	for i := 0; settled && i < len(rules); i++ {
		// Until the policy or the tier changes, rule i stays in cell i.
		c := &e.cells[i]
		settled = c.rule == b.ruleIDs[i]
		c.load(&states[i], &rules[i])
	}
	if !settled {
		all = sh.cells(e)
		for i := range rules {
			places[i] = s.locate(all, &rules[i], &states[i])
		}
	}

	logged := 0
	if rules[0].Kind == algorithm.Log {
		for i := range rules {
			logged += states[i].Entries.Len()
		}
	}
	algorithm.Decide(rules, states[:], cost, now, charge, v)
	if !charge || v.Result != algorithm.Pass {
		return
	}

	if settled {
		for i := range rules {
			e.cells[i].save(&states[i], b.ruleIDs[i])
		}
		return
	}
	for i := range rules {
		if places[i] < 0 {
			places[i] = s.vacancy(sh, &all, places[:len(rules)], now)
		}
		all.at(int(places[i])).save(&states[i], b.ruleIDs[i])
	}
	if rules[0].Kind == algorithm.Log {
		s.saveLogs(sh.extra(e), states[:len(rules)], places[:], logged)
	}
}

func (c *cell) load(st *algorithm.State, charged *algorithm.Rule) {
	st.At, st.Used, st.Part, st.Rate = c.at, int64(c.used), c.part, charged.Count
}

func (c *cell) save(st *algorithm.State, rule uint32) {
	c.at, c.used, c.part, c.rule = st.At, uint32(st.Used), st.Part, rule
}

// locate loads the state kept for r's kind and period, and returns its cell's
// number, or -1 with the zero state.
func (s *Store) locate(all cells, r *algorithm.Rule, st *algorithm.State) int32 {
	for i := range all.len() {
		c := all.at(i)
		if charged := s.catalog.rule(c.rule); charged.Kind == r.Kind && charged.Period == r.Period {
			c.load(st, charged)
			st.Entries = all.log(i)
			return int32(i)
		}
	}
	*st = algorithm.State{}
	return -1
}

// vacancy returns the number of an expired cell that is not taken, adding one
// if there is none. Cells of other periods are left to run out, because the
// principal may yet return to the tier that charged them.
func (s *Store) vacancy(sh *shard, all *cells, taken []int32, now int64) int32 {
	for i := range all.len() {
		if s.expired(all.at(i), now) && !slices.Contains(taken, int32(i)) {
			if log := all.log(i); log != nil {
				s.logEntries.Add(-int64(log.Len()))
				all.x.logs[i] = nil
			}
			return int32(i)
		}
	}
	all.x = sh.extra(all.e)
	all.x.cells = append(all.x.cells, cell{})
	return int32(all.len() - 1)
}

func (s *Store) expired(c *cell, now int64) bool {
	var st algorithm.State
	r := s.catalog.rule(c.rule)
	c.load(&st, r)
	return now >= st.Expiry(r.Kind, r.Period)
}

// saveLogs keeps the charged logs, which held before entries in all, and
// holds them to the store's cap.
func (s *Store) saveLogs(x *extra, states []algorithm.State, places []int32, before int) {
	grown := -before
	for i := range states {
		for len(x.logs) <= int(places[i]) {
			x.logs = append(x.logs, nil)
		}
		x.logs[places[i]] = states[i].Entries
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
