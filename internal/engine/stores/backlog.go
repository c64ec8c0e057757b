package stores

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

const (
	// maxDebts is about 100 MB.
	maxDebts = 250_000
	// maxEvents is how many refunds and places wait for one key.
	maxEvents = 256
	// maxLogEntries is how finely a sliding log's charges are dated.
	maxLogEntries = 16
)

// A backlog is what a node has charged and the shared store has not.
type backlog struct {
	size, lost atomic.Int64

	mu     sync.Mutex
	debts  map[account]*debt
	paying bool // a timer is set
	rounds int
}

type account struct {
	name string
	per  store.Parts
	key  string
}

func accountOf(q *store.Query, it *store.Item) account {
	return account{it.Budget.StoredName(), it.Budget.Per, string(q.Key(it))}
}

// A debt is one key's part of the backlog.
//
// Its charges are kept as the states that they alone would have made. So they
// expire as they would have in the store, and a long outage adds to a limit per
// second only that of its last second.
type debt struct {
	account
	budget *store.Budget // the latest that it was charged under
	rules  []algorithm.Rule
	states []algorithm.State // by rule
	since  int64             // the time of the first charge in those
	// events are what cannot be summed: places, and refunds of earlier charges.
	events  []event
	sending *payment
}

type event struct {
	cost int64
	algorithm.Event
}

// addToBacklog keeps the items of q that were charged, for the shared store to be told of.
func (s *Stores) addToBacklog(q *store.Query) {
	b := &s.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range q.Items {
		it := &q.Items[i]
		charging := algorithm.Always
		if it.OnFailure == store.PassAndCharge {
			charging = algorithm.IfItFits
		}
		if it.Verdict.Charged {
			b.addLocked(accountOf(q, it), it.Budget, event{it.Cost, q.Event}, charging)
		}
	}
	s.payLaterLocked()
}

func (b *backlog) addLocked(a account, budget *store.Budget, e event, charging algorithm.Charging) {
	d := b.debts[a]
	if d == nil && len(b.debts) >= maxDebts {
		b.lost.Add(1)
		return
	} else if d == nil {
		d = &debt{account: a}
		b.debts[a] = d
		b.size.Add(1)
	}
	d.budget = budget
	if budget.Rules[0].Kind == algorithm.InFlight || e.cost < 0 && !d.hasChargeFor(e) {
		if !d.addEvent(e) {
			b.lost.Add(1)
		}
		return
	}
	chargedAt := e.Now
	if e.Late { // a payment that has failed
		chargedAt = e.ChargedAt
	}
	if d.rules == nil || chargedAt < d.since {
		d.since = chargedAt
	}
	for _, r := range budget.Rules {
		d.charge(r, e, charging)
	}
}

// hasChargeFor reports whether a refund can come out of d. It cannot if the shared store has the charge.
func (d *debt) hasChargeFor(refund event) bool {
	last := len(d.rules) - 1
	return last >= 0 && refund.ChargedAt >= d.since && d.states[last].Advance(&d.rules[last], refund.Now) >= -refund.cost
}

func (d *debt) charge(r algorithm.Rule, e event, charging algorithm.Charging) {
	i := slices.IndexFunc(d.rules, func(had algorithm.Rule) bool { return had.Kind == r.Kind && had.Period == r.Period })
	if i < 0 {
		i = len(d.rules)
		d.rules = append(d.rules, r)
		d.states = append(d.states, algorithm.State{})
	}
	d.rules[i] = r
	if r.Kind == algorithm.Quota {
		charging = algorithm.Always // all that was served counts, as it does in the ledger
	}
	algorithm.Decide(d.rules[i:i+1], d.states[i:i+1], e.cost, &e.Event, charging, new(algorithm.Verdict))
	if entries := d.states[i].Entries; entries.Len() > maxLogEntries {
		entries.MergeNewest()
	}
}

// addEvent reports whether there was room. Only the latest event of a place is kept,
// and one that the shared store never had leaves nothing to tell when it is given back.
func (d *debt) addEvent(e event) bool {
	i := slices.IndexFunc(d.events, func(had event) bool { return had.Place == e.Place })
	if i >= 0 && d.budget.Rules[0].Kind == algorithm.InFlight {
		if d.events[i].cost < 0 {
			return true // it stays given back, though a payment that failed returns its taking
		}
		e.Renewal = d.events[i].Renewal
		d.events = slices.Delete(d.events, i, i+1)
		if e.cost < 0 && !e.Renewal {
			return true
		}
	}
	if len(d.events) == maxEvents {
		return false
	}
	d.events = append(d.events, e)
	return true
}

// lapsed reports whether nothing of d counts any more.
func (d *debt) lapsed(now int64) bool {
	for i, r := range d.rules {
		if now < d.states[i].Expiry(r.Kind, r.Period) {
			return false
		}
	}
	longest := d.budget.Rules[len(d.budget.Rules)-1].Period
	d.events = slices.DeleteFunc(d.events, func(e event) bool { return now >= e.Now+max(e.Lease, store.Lease, 2*longest) })
	return len(d.events) == 0 && d.sending == nil
}

// sweep removes the debts that have lapsed.
func (b *backlog) sweep(now int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.debts, func(_ account, d *debt) bool { return d.lapsed(now) })
	b.size.Store(int64(len(b.debts)))
}

func (b *backlog) forget(q *store.Query) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range q.Items {
		delete(b.debts, accountOf(q, &q.Items[i]))
	}
	b.size.Store(int64(len(b.debts)))
}
