package memstore

import (
	"errors"
	"slices"

	"github.com/weir/weir/internal/engine/algorithm"
)

// A Snapshot is some of a Store's entries, in a form that outlasts the process.
// Of places in flight it has only the stubs of tickets. It is stored, so it may only gain fields.
type Snapshot struct {
	Secret [2]uint64
	// Count is how many entries have cells, and MostCells the most that any has.
	Count, MostCells int
	Marks            []SavedMark
	// Entries has the numbers of each entry, end to end:
	//
	//	spread, tag, word, cells
	//	for each cell:         index in Marks, At, Used, Part, charges
	//	for each of those:     time, cost
	//
	// An entry with no cells has been removed.
	Entries []int64
}

// A SavedMark is a mark, with names in place of pointers.
type SavedMark struct {
	Account, Tier string
	Rule          SavedRule
	Limits        []SavedRule
	Uncapped      bool
}

// A SavedRule is an [algorithm.Rule] without its zone, on which no state depends.
type SavedRule struct {
	Kind                    algorithm.Kind
	Count, Capacity, Period int64
	// Slotted marks a Window, and Places an InFlight. Each is saved as a Log, with a charge for
	// each slot or place.
	Slotted, Places bool
}

func savedRule(r algorithm.Rule) SavedRule {
	saved := SavedRule{r.Kind, r.Count, r.Capacity, r.Period, r.Kind == algorithm.Window, r.Kind == algorithm.InFlight}
	if saved.Slotted || saved.Places {
		saved.Kind = algorithm.Log
	}
	return saved
}

func (r SavedRule) rule() algorithm.Rule {
	if r.Slotted {
		r.Kind = algorithm.Window
	} else if r.Places {
		r.Kind = algorithm.InFlight
	}
	return algorithm.Rule{Kind: r.Kind, Count: r.Count, Capacity: r.Capacity, Period: r.Period}
}

// An Extent says which entries a Snapshot has.
type Extent uint8

// The extents. A lasting entry is one whose limits have a period of an hour or more.
const (
	Changed Extent = iota // the lasting ones that have changed since the last Snapshot
	Lasting
	All
)

func (sh *shard) noteChange(l *limits, k key) {
	if sh.changed != nil && l.lasting {
		sh.changed[k] = l.account
	}
}

// Snapshot copies entries, holding the lock of one shard at a time. From the first
// call on, the Store notes which keys change, so it has to be called regularly.
func (s *Store) Snapshot(extent Extent) *Snapshot {
	out, indexes := &Snapshot{Secret: s.secret}, map[uint32]int64{}
	if extent != Changed {
		out.Entries = make([]int64, 0, 9*s.principals.Load()) // so that no shard waits for it to grow
	}
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		now := s.clock.Now()
		if extent == Changed {
			for k, a := range sh.changed {
				s.appendEntry(out, indexes, sh, a, k, sh.find(k), now)
			}
		} else {
			for slot, k := range sh.all() {
				if l := s.limitsLastUsed(cells{e: sh.entry(slot)}); l.lasting || extent == All && l.rules[0].Kind != algorithm.InFlight {
					s.appendEntry(out, indexes, sh, l.account, k, slot, now)
				}
			}
		}
		if sh.changed == nil || len(sh.changed) > 0 {
			sh.changed = map[key]*account{}
		}
		sh.mu.Unlock()
	}
	return out
}

// appendEntry appends the cells that still count of the entry in a slot, which is -1 if it is gone.
func (s *Store) appendEntry(out *Snapshot, indexes map[uint32]int64, sh *shard, a *account, k key, slot int, now int64) {
	out.Entries = append(out.Entries, int64(spread(k.word^a.digest[0])), int64(k.tag), int64(k.word), 0)
	if slot < 0 {
		return
	}
	all, count := sh.cells(k, sh.entry(slot)), len(out.Entries)-1
	for i := range all.len() {
		c := all.at(i)
		if s.expired(c, now) {
			continue
		}
		m := s.catalog.mark(c.mark())
		index, known := indexes[c.mark()]
		if !known {
			saved := SavedMark{Account: m.limits.account.name, Tier: m.limits.tier, Rule: savedRule(m.rule), Uncapped: m.limits.account.uncapped}
			for _, r := range m.limits.rules {
				saved.Limits = append(saved.Limits, savedRule(r))
			}
			index, indexes[c.mark()], out.Marks = int64(len(out.Marks)), int64(len(out.Marks)), append(out.Marks, saved)
		}
		var st algorithm.State
		all.load(i, &st, &m.rule, now)
		out.Entries = append(out.Entries, index, st.At, st.Used, st.Part, 0)
		charges := len(out.Entries) - 1
		for at, cost := range st.Charges(&m.rule) {
			out.Entries = append(out.Entries, at, cost)
			out.Entries[charges]++
		}
		out.Entries[count]++
	}
	if n := int(out.Entries[count]); n > 0 {
		out.Count, out.MostCells = out.Count+1, max(out.MostCells, n)
	}
}

var errDamaged = errors.New("it is damaged")

// Load puts in a Snapshot's entries, over any that have the same keys. It is
// for a Store that has decided nothing yet, and takes the Snapshot's secret.
func (s *Store) Load(in *Snapshot) error {
	if s.secret != in.Secret {
		if len(s.catalog.accounts) > 0 {
			return errors.New("it is another store's")
		}
		s.secret = in.Secret
	}
	// The entries come in the order of their slots, and would pile up at one end of a table that grew as they came.
	for i := 0; i < len(s.shards) && in.Count > 0; i++ {
		sh := &s.shards[i]
		sh.mu.Lock()
		if sh.live == 0 {
			sh.resize(entryWords(min(max(in.MostCells, 1), maxInline)), min(in.Count, len(in.Entries))/len(s.shards)+1)
		}
		sh.mu.Unlock()
	}
	marks, err := s.restoreMarks(in.Marks)
	for rest := in.Entries; len(rest) > 0 && err == nil; {
		if len(rest) < 4 || rest[0] < 0 || rest[1] <= tombstone || rest[1] > 0xff {
			return errDamaged
		}
		rest, err = s.restoreEntry(&s.shards[rest[0]%int64(len(s.shards))], key{uint64(rest[2]), uint8(rest[1])}, marks, rest[3], rest[4:])
	}
	s.sweepWhileOccupied()
	return err
}

func (s *Store) restoreMarks(saved []SavedMark) (ids []uint32, err error) {
	unusable := func(r SavedRule) bool {
		return r.Kind < algorithm.Counter || r.Kind > algorithm.Quota || r.Period < algorithm.SlotsPerPeriod || r.Period > algorithm.MaxPeriod || r.Count < 0 || r.Capacity < 0
	}
	for _, m := range saved {
		if unusable(m.Rule) || m.Rule.Count == 0 || len(m.Limits) == 0 || len(m.Limits) > algorithm.MaxRules || slices.ContainsFunc(m.Limits, unusable) {
			return nil, errDamaged
		}
		var rules []algorithm.Rule
		for _, r := range m.Limits {
			rules = append(rules, r.rule())
		}
		l, err := s.limitsNamed(m.Account, m.Uncapped, m.Tier, rules)
		if err != nil {
			return nil, err
		}
		s.catalog.mu.Lock()
		ids = append(ids, s.catalog.markIDLocked(mark{m.Rule.rule(), l}))
		s.catalog.mu.Unlock()
	}
	return ids, nil
}

// restoreEntry reads so many cells from numbers, and returns the rest.
func (s *Store) restoreEntry(sh *shard, k key, marks []uint32, count int64, numbers []int64) ([]int64, error) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if slot := sh.find(k); slot >= 0 {
		s.removeLocked(sh, slot)
	}
	var all cells
	for i := range int(count) {
		if len(numbers) < 5 || numbers[0] < 0 || numbers[0] >= int64(len(marks)) || numbers[4] < 0 || numbers[4] > int64(len(numbers)-5)/2 {
			return nil, errDamaged
		}
		id, st := marks[numbers[0]], algorithm.State{At: numbers[1], Used: numbers[2], Part: numbers[3]}
		m, charges := s.catalog.mark(id), numbers[5:][:2*numbers[4]]
		numbers = numbers[5+len(charges):]
		if (savedRule(m.rule).Kind == algorithm.Log) != (len(charges) > 0) {
			return nil, errDamaged
		}
		if i == 0 {
			sh.widen(int(count))
			all.e = sh.add(k)
			if k != m.limits.account.overflowKey() {
				s.take(m.limits.account)
			}
		}
		if i == all.len() {
			sh.extend(k, &all)
			all.x.cells = append(all.x.cells, extraCell{})
		}
		st.SetCharges(&m.rule, charges)
		sh.saveCell(k, &all, i, &st, m.rule.Kind, id)
		if m.rule.Kind == algorithm.Log {
			s.logEntries.Add(int64(st.Entries.Len()))
		}
	}
	return numbers, nil
}
