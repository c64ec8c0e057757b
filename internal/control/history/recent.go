package history

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// callersPerWrite is how many principals that were let through are noted between
// two writes, and again how many that were refused. The rest are noted at a
// later request.
const callersPerWrite = 200

// recent notes who is calling, at little cost to a request: one that brings no
// news takes two hashes and no lock.
type recent struct {
	seed            maphash.Seed
	second          atomic.Uint64 // of the latest Collect
	passed, refused sightings

	mu sync.Mutex
	// A Caller waits in untimed for the next Collect, and then in pending for the next Write.
	untimed, pending callers
}

// sightings remember what was last noted of principals with one kind of outcome.
type sightings struct {
	noted atomic.Int64 // since the last write
	// latest is by the hash of a principal, and has the hash of what was noted and
	// when. Principals that share a slot are only noted more often.
	latest [8192]atomic.Uint64
}

// note notes whom a request was from, with the tier of the caller's own credentials.
func (r *recent) note(record *weir.Record) {
	d := &record.Decision
	details := Details{Address: record.Request.Address.Unmap().WithZone(""), Values: d.Values}
	if d.Tier != "" {
		details.Tier = record.Request.Tier
	}
	// A refusal is news once a second, and anything else once a minute.
	refused := d.Outcome == weir.Refused
	s, period, refuser := &r.passed, r.second.Load()/60, ""
	if refused {
		s, period, refuser = &r.refused, r.second.Load(), cmp.Or(d.Budget, d.Category)
	}
	if s.noted.Load() >= callersPerWrite {
		return
	}
	type news struct {
		Details
		refuser string
	}
	who := maphash.Comparable(r.seed, d.Principal)
	slot, stamp := &s.latest[who%uint64(len(s.latest))], who^maphash.Comparable(r.seed, news{details, refuser})+period
	if slot.Load() == stamp {
		return
	}
	slot.Store(stamp)

	c := Caller{Principal: d.Principal, Details: details}
	if sizeOf(KeyOf(c.Principal)) > maxPrincipalBytes || len(c.Tier)+sizeOf(weir.Key{Values: c.Values}) > maxPrincipalBytes {
		return
	}
	if refused {
		c.Refusal = &LastRefusal{By: d.By.String(), Budget: refuser, Cost: d.Cost, Details: details}
		if d.By == weir.ByLimit || d.By == weir.ByEdge {
			c.Refusal.Limit = d.Limit
		}
		for _, b := range record.Budgets {
			if b.Kind == weir.NamedBudget && b.Budget == d.Budget && sizeOf(b.Key) <= maxPrincipalBytes {
				c.Refusal.Key = b.Key
			}
		}
	}
	s.noted.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.untimed.add(c)
}

type callers map[weir.Principal]Caller

func (all callers) add(c Caller) {
	if c.Refusal == nil {
		c.Refusal = all[c.Principal].Refusal
	}
	all[c.Principal] = c
}

// collect gives a time to what has been noted since the last call.
func (r *recent) collect(at time.Time) {
	r.second.Store(uint64(at.Unix()))
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.untimed {
		c.Seen = at
		if c.Refusal != nil {
			c.Refusal.At = at
		}
		r.pending.add(c)
	}
	clear(r.untimed)
}

// take returns those that have been collected, and makes room for more.
func (r *recent) take() []Caller {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.Collect(maps.Values(r.pending))
	clear(r.pending)
	r.passed.noted.Store(0)
	r.refused.noted.Store(0)
	return all
}
