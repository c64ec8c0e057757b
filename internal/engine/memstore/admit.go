package memstore

import (
	"sync"

	"github.com/weir/weir/internal/engine/store"
)

// One part in keptOneIn of the room is kept for the budgets of a policy, in
// equal shares, so that a flood of keys in one cannot take all of it. The rest
// goes to whichever needs it.
const keptOneIn = 8

// inForce is a policy as the memory store knows it.
type inForce struct {
	rules    map[tierOf]*limits
	accounts map[*account]bool
	kept     int64 // entries that each account can count on
}

type tierOf struct {
	account *account
	tier    string
}

// KeepRoomFor tells the Store which budgets are in force. It looks at them only once it is nearly full.
func (s *Store) KeepRoomFor(budgets []*store.Budget) {
	s.keptFor.Store(new(sync.OnceValue(func() *inForce { return s.prepare(budgets) })))
}

func (s *Store) inForce() *inForce { return (*s.keptFor.Load())() }

func (s *Store) prepare(budgets []*store.Budget) *inForce {
	p := &inForce{rules: map[tierOf]*limits{}, accounts: map[*account]bool{}}
	for _, b := range budgets {
		if s.bind(b) == nil { // or else its first decision says so
			l := b.Cache.Load().(*limits)
			p.rules[tierOf{l.account, l.tier}] = l
			p.accounts[l.account] = true
		}
	}
	p.kept = s.maxPrincipals / keptOneIn / int64(max(len(p.accounts), 1))
	return p
}

// roomFor returns how many more entries an item's budget may have, or at least
// enough, given how many the Store holds.
func (s *Store) roomFor(it *store.Item, held int64) int64 {
	room := s.maxPrincipals - held
	if room > s.maxPrincipals/keptOneIn {
		return room
	}
	p, own := s.inForce(), limitsOf(it).account
	left := room
	for other := range p.accounts {
		if other != own {
			left -= max(p.kept-other.held.Load(), 0)
		}
	}
	return max(left, min(room, p.kept-own.held.Load()))
}

// admitLocked gives every item an entry, and sets its Slot. At the cap it lets
// go of the locks for a while. It returns those that it then holds.
// What the cap costs goes into the Stats only if this Store is deciding.
func (s *Store) admitLocked(q *store.Query, locked shardSet, deciding bool) shardSet {
	for {
		for i := range q.Items {
			if sh, _ := s.home(&q.Items[i]); q.Items[i].Slot < 0 && sh.crowded() {
				s.sweepLocked(sh, q.Now)
				sh.rebuild(sh.stride)
			}
		}
		s.locateLocked(q)
		blocked, needed := s.reserve(q)
		if blocked == nil {
			break
		}
		s.unlock(locked)
		tally := &s.tally
		if !deciding {
			tally = new(capTally)
		}
		if !s.makeRoom(blocked, needed, q.Now, tally) {
			blocked.Digest, blocked.Overflowed = overflowDigest, true
			tally.overflowed.Add(1)
		}
		locked = s.lock(q)
	}
	for i := range q.Items {
		if sh, k := s.home(&q.Items[i]); sh.find(k) < 0 {
			sh.add(k).cell(0).setMark(limitsOf(&q.Items[i]).marks[0])
		}
	}
	s.locateLocked(q) // adding one can move the others
	s.sweepWhileOccupied()
	return locked
}

// reserve counts an entry for each item that needs one. If there is no room for
// one it counts none, and returns that item and how many needed room up to it.
func (s *Store) reserve(q *store.Query) (blocked *store.Item, needed int64) {
	needsEntry := func(it *store.Item) bool { return it.Slot < 0 && !it.Overflowed }
	for i := range q.Items {
		it := &q.Items[i]
		if !needsEntry(it) {
			continue
		}
		needed++
		if s.reserveOne(it) {
			continue
		}
		for j := range i {
			if needsEntry(&q.Items[j]) {
				s.release(limitsOf(&q.Items[j]).account)
			}
		}
		return it, needed
	}
	return nil, 0
}

func (s *Store) reserveOne(it *store.Item) bool {
	if limitsOf(it).account.uncapped {
		s.take(limitsOf(it).account)
		return true
	}
	for {
		held := s.principals.Load()
		if s.roomFor(it, held) <= 0 {
			return false
		}
		if s.principals.CompareAndSwap(held, held+1) {
			limitsOf(it).account.held.Add(1)
			return true
		}
	}
}

// take counts an entry, whether or not there is room.
func (s *Store) take(a *account) {
	a.held.Add(1)
	if a.uncapped {
		s.uncapped.Add(1)
		return
	}
	s.principals.Add(1)
}

func (s *Store) release(a *account) {
	a.held.Add(-1)
	if a.uncapped {
		s.uncapped.Add(-1)
		return
	}
	s.principals.Add(-1)
}

// removeUnusedLocked takes back the entries that q left empty, so that a caller
// who is being refused cannot fill the store with keys.
func (s *Store) removeUnusedLocked(q *store.Query) {
	for i := range q.Items {
		sh, k := s.home(&q.Items[i])
		if slot := sh.find(k); slot >= 0 && s.allExpired(sh.cells(k, sh.entry(slot)), q.Now) {
			s.removeLocked(sh, slot)
		}
	}
}

// removeLocked removes one entry, and leaves the others where they are.
func (s *Store) removeLocked(sh *shard, slot int) {
	k := sh.keyAt(slot)
	all := sh.cells(k, sh.entry(slot))
	l := s.limitsLastUsed(all)
	sh.noteChange(l, k)
	if k != l.account.overflowKey() {
		s.release(l.account)
	}
	if all.x != nil {
		for i := range all.len() {
			s.clearCell(all, i)
		}
		delete(sh.extras, k)
	}
	sh.remove(slot)
}

func (s *Store) limitsLastUsed(all cells) *limits { return s.catalog.mark(all.at(0).mark()).limits }

// Held returns how many keys a budget has.
func (s *Store) Held(b *store.Budget) int64 {
	if l, used := b.Cache.Load().(*limits); used {
		return l.account.held.Load()
	}
	return 0
}
