package ledger

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// maxKeys is about 400 MB. A tally grows only while both the disk and the database fail.
// Callers with no identity get half of it, so no flood of them pushes out a customer.
const maxKeys = 1_000_000

// A tally adds up requests until they are saved.
type tally struct {
	mostKeys int

	lostRequests, lostCost atomic.Int64

	mu      sync.Mutex
	entries map[tallyKey]*entry
}

type tallyKey struct {
	budget, model string
	key           weir.Key
	// since is the start of the day or the hour that the requests began in, by the zone's clocks.
	since, offset int64
}

func (t *tally) add(r *weir.Record) {
	_, offset := r.Time.Zone()
	who := r.Decision.Principal
	latest := weir.Identity{Application: who.Application, Person: who.Person, Tier: r.Request.Tier, Values: r.Decision.Values}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range r.Ledger {
		served := &r.Ledger[i]
		if served.Cost == 0 {
			continue
		}
		span := 24 * time.Hour
		if served.Hourly {
			span = time.Hour
		}
		since := r.Time.Add(time.Duration(offset) * time.Second).Truncate(span).Unix()
		e := entry{
			Budget: served.Budget, Began: r.Time, Hourly: served.Hourly, Requests: 1, Cost: int64(served.Cost), Tokens: served.Tokens,
			of: tallyKey{served.Budget, served.Tokens.Model, served.Key, since, int64(offset)}, latest: latest,
		}
		if served.Counted {
			e.Counted = e.Cost
		}
		room := t.mostKeys
		if !who.Identified() && r.Decision.Values == (weir.Values{}) {
			room /= 2
		}
		if sum := t.entries[e.of]; sum != nil {
			sum.add(&e)
			sum.latest = latest
		} else if len(t.entries) < room {
			t.entries[e.of] = new(e)
		} else {
			t.lose(&e)
		}
	}
}

func (t *tally) size() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.entries)
}

// take removes up to n entries, and reports whether there are more.
func (t *tally) take(n int) (taken []*entry, more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for of, e := range t.entries {
		if len(taken) == n {
			return taken, true
		}
		taken = append(taken, e)
		delete(t.entries, of)
	}
	t.entries = map[tallyKey]*entry{} // a map never shrinks
	return taken, false
}

// putBack undoes take.
func (t *tally) putBack(entries []*entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range entries {
		if sum := t.entries[e.of]; sum != nil {
			sum.add(e)
		} else {
			t.entries[e.of] = e
		}
	}
}

func (t *tally) lose(entries ...*entry) {
	for _, e := range entries {
		t.lostRequests.Add(e.Requests)
		t.lostCost.Add(e.Cost)
	}
}
