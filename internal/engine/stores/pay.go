package stores

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

const (
	// payEvery is how soon the backlog follows the store's return.
	payEvery = 200 * time.Millisecond
	// debtsAtOnce is one of the store's batches, so decisions wait behind no more than that.
	debtsAtOnce = 64
	// sweepOneIn is how many rounds of paying there are to a sweep, which holds the backlog's lock.
	sweepOneIn = 50
)

var errAway = errors.New("failing, so not asked")

// A payment is what has been taken from a debt, on its way to the shared store.
type payment struct {
	done chan struct{} // closed when it has been sent, or put back
	err  error
}

// payLaterLocked pays on a timer until the backlog is empty. The timer does not
// keep an abandoned Stores alive.
func (s *Stores) payLaterLocked() {
	b := &s.backlog
	if b.paying || len(b.debts) == 0 {
		return
	}
	b.paying, b.rounds = true, b.rounds+1
	ref, sweep := weak.Make(s), b.rounds%sweepOneIn == 0
	time.AfterFunc(payEvery, func() {
		s := ref.Value()
		if s == nil {
			return
		}
		s.payAll(context.Background())
		if sweep {
			s.backlog.sweep(s.Local.Now())
		}
		s.backlog.mu.Lock()
		defer s.backlog.mu.Unlock()
		s.backlog.paying = false
		s.payLaterLocked()
	})
}

// payAll adds the backlog to the shared store, until that takes no more.
func (s *Stores) payAll(ctx context.Context) {
	for paid := int64(1); paid > 0 && ctx.Err() == nil; {
		var (
			payers sync.WaitGroup
			count  atomic.Int64
			n      int
		)
		s.backlog.mu.Lock()
		for _, d := range s.backlog.debts { // from a random place, so one failing master holds up no other's
			payers.Go(func() {
				if s.pay(ctx, d) == nil {
					count.Add(1)
				}
			})
			n++
			if n == debtsAtOnce {
				break
			}
		}
		s.backlog.mu.Unlock()
		payers.Wait()
		paid = count.Load()
	}
}

// catchUp pays the debts of q's keys, so that the store decides on all that they have spent.
func (s *Stores) catchUp(ctx context.Context, q *store.Query) error {
	if s.backlog.size.Load() == 0 {
		return nil
	}
	for i := range q.Items {
		if err := s.payAccount(ctx, q, &q.Items[i]); err != nil {
			// Whatever became of the debt, q itself was not sent.
			if unanswered, ok := errors.AsType[*store.Unanswered](err); ok {
				return unanswered.Cause
			}
			return err
		}
	}
	return nil
}

// payAccount returns nil only once the item's key has no debt. Were a query to overtake
// one, a place could be given back before it had been taken.
func (s *Stores) payAccount(ctx context.Context, q *store.Query, it *store.Item) error {
	a := accountOf(q, it)
	for {
		s.backlog.mu.Lock()
		d := s.backlog.debts[a]
		s.backlog.mu.Unlock()
		if d == nil {
			return nil
		}
		err := s.pay(ctx, d)
		if errors.Is(err, errAway) {
			peek := &store.Query{Items: []store.Item{*it}, Keys: bytes.Clone(q.Keys), Peek: true}
			err = s.shared.Decide(ctx, peek) // which fails at once, with the store's own reason
		}
		if err != nil {
			return err
		}
	}
}

// query returns one that charges a debt's key, whatever is left.
func (d *debt) query(budget *store.Budget, e event) *store.Query {
	q := &store.Query{Event: e.Event}
	q.Add([]byte(d.key), store.Item{Budget: budget, Cost: e.cost})
	return q
}

// take empties d into queries. What counts of each rule is charged as of now.
func (d *debt) take(now int64) (all []*store.Query) {
	for i := range d.rules {
		if cost := d.states[i].Advance(&d.rules[i], now); cost > 0 {
			late := algorithm.Event{Now: now, ChargedAt: d.since, Late: d.rules[i].Kind == algorithm.Quota}
			all = append(all, d.query(d.budget.With(d.rules[i]), event{cost, late}))
		}
	}
	for _, e := range d.events {
		e.Now, e.Lease = now, e.Lease-(now-e.Now)
		if e.cost < 0 || e.Lease > 0 {
			all = append(all, d.query(d.budget, e))
		}
	}
	d.rules, d.states, d.events = nil, nil, nil
	return all
}

// pay sends one debt, unless the store is known to be away. If another goroutine
// is sending it, pay waits for that, and shares its result.
func (s *Stores) pay(ctx context.Context, d *debt) (err error) {
	b := &s.backlog
	b.mu.Lock()
	switch sending := d.sending; {
	case sending != nil:
		b.mu.Unlock()
		<-sending.done
		return sending.err
	case b.debts[d.account] != d:
		b.mu.Unlock()
		return nil
	case !s.shared.Up(d.query(d.budget, event{})):
		b.mu.Unlock()
		return errAway
	}
	queries := d.take(s.Local.Now())
	d.sending = &payment{done: make(chan struct{})}
	b.mu.Unlock()

	for _, q := range queries {
		owed := copyOf(q)
		owed.Items[0].Verdict.Charged = true
		if err != nil {
			s.addToBacklog(owed)
			continue
		}
		err = s.shared.Decide(context.WithoutCancel(ctx), q)
		if err != nil {
			s.tellLater(owed, err)
		} else if owed.Items[0].Budget.NoMirror {
			err = s.Local.Reset(ctx, owed) // it is the shared store's now
		}
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	d.sending.err = err
	close(d.sending.done)
	d.sending = nil
	if d.rules == nil && d.events == nil && b.debts[d.account] == d {
		delete(b.debts, d.account)
		b.size.Add(-1)
	}
	return err
}
