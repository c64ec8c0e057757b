package hold

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir/internal/decisionlog"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/stores"
)

// A ticket says all that another process needs to finish a request. The store
// holds only a stub for it: a place in flight, under a digest of its text.
// Finishing gives that place back, and changes nothing else unless it was still
// held. So a ticket works once, and not at all if it has lapsed or been altered.
//
// A ticket that carries the request's record has a second stub. Whoever gives that
// back makes the record: the process that finishes the request, or else the one
// that began it, when the ticket lapses or that process stops.
//
// Nodes of different versions exchange tickets, so the JSON may only gain fields.
type ticket struct {
	At      int64          `json:"at"`
	Seq     uint32         `json:"seq,omitempty"`
	Place   uint64         `json:"place"`
	Charges []ticketCharge `json:"charges"`
	Record

	digest [sha256.Size]byte
}

// A Record is what a ticket carries of its request, if anything reads records.
type Record struct {
	Line *decisionlog.Line `json:"line,omitempty"`
	// Budgets are the limiter's, in its own form.
	Budgets json.RawMessage `json:"budgets,omitempty"`
}

type ticketCharge struct {
	Budget     string      `json:"budget"`
	Stored     string      `json:"stored"`
	Tier       string      `json:"tier,omitempty"`
	Periods    []int64     `json:"periods"`
	Per        store.Parts `json:"per"`
	Key        []byte      `json:"key"`
	Overflowed bool        `json:"overflowed,omitempty"`
	Reserve    int64       `json:"reserve"`
	Uncharged  bool        `json:"uncharged,omitempty"`
}

const (
	ticketLife = 10 * time.Minute
	// maxStubs is about 200 MB, and half a million tickets.
	maxStubs = 1_000_000
	// askEvery is how often the store is asked about a finish whose answer is missing.
	askEvery = 2 * time.Second
)

var (
	errBadTicket      = errors.New("weir: that is not a ticket")
	errTooManyTickets = errors.New("weir: half a million tickets have not been finished, which is the most")
)

// addStub adds an item for one of the ticket's stubs, which a cost of 1 takes and -1
// gives back. It comes after the charges, which so decide its place on a Cluster.
func (h *Hold) addStub(q *store.Query, t *ticket, group uint8, cost int64) {
	it := store.Item{Budget: h.stores.Tickets.Budget, Cost: cost, Group: group, Needs: needsTicket}
	if cost < 0 && group == groupTicket {
		it.OnFailure = store.FailUnlessHeld
	}
	q.Add(store.AppendPrincipal(nil, string(rune('0'+group)), string(t.digest[:]), netip.Addr{}), it)
}

// Ticket hands the request over, and leaves h nothing to do. It is "" if it has finished.
func (h *Hold) Ticket(ctx context.Context, record Record) (string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.finished || h.ticket != nil:
		return "", nil
	case h.stores.Local.Stats().Uncapped >= maxStubs:
		return "", errTooManyTickets
	}
	t := &ticket{At: h.at, Seq: h.seq, Place: h.place, Record: record}
	for _, c := range h.charges {
		b := c.group.Stored
		t.Charges = append(t.Charges, ticketCharge{b.Name, b.StoredName(), b.Tier, periodsOf(b), b.Per, h.keys[c.key.From:c.key.To], c.overflowed, c.reserve, c.uncharged})
	}
	text, _ := json.Marshal(t) // it has nothing that fails to encode
	t.digest = sha256.Sum256(text)

	q := h.query(ticketLife.Milliseconds(), keepPlaces)
	h.addStub(q, t, groupTicket, 1)
	if t.Line != nil {
		h.addStub(q, t, groupRecord, 1)
	}
	if err := h.stores.Decide(context.WithoutCancel(ctx), q); err != nil {
		return "", err
	}
	h.stopLocked()
	h.ticket = t
	if t.Line != nil {
		h.stores.Tickets.Await(h.place, ticketLife-5*time.Second, h.endUnfinished) // while its stub is still there
	}
	return base64.RawURLEncoding.EncodeToString(text), nil
}

// endUnfinished makes the record of a request that was handed over, unless whoever finished it has.
func (h *Hold) endUnfinished() {
	q := h.query(0, func(*charge) int64 { return 0 })
	h.addStub(q, h.ticket, groupRecord, -1)
	q.Items[len(q.Items)-1].OnFailure = store.FailUnlessHeld
	if h.stores.Decide(context.Background(), q) != nil || q.Failed()&(1<<groupRecord) != 0 {
		return
	}
	for i := range h.charges {
		h.charges[i].cost, h.charges[i].costGiven = h.charges[i].reserve, false
	}
	e := h.end(q, 0)
	e.Duration, e.Seq = ticketLife.Milliseconds(), 0
	h.OnEnd(e)
}

func periodsOf(b *store.Budget) (all []int64) {
	for _, r := range b.Rules {
		all = append(all, r.Period)
	}
	return all
}

// Resume returns the Hold that a ticket stands for, and what the ticket says of its
// request. None of that is known to be true until OnEnd is called.
func Resume(s *stores.Stores, p *plan.Plan, text string) (*Hold, Record, error) {
	t := new(ticket)
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(decoded, t) != nil || len(t.Charges) == 0 || len(t.Charges) > 2*3*plan.MaxBudgets {
		return nil, Record{}, errBadTicket
	}
	t.digest = sha256.Sum256(decoded)
	h := &Hold{stores: s, at: t.At, seq: t.Seq, place: t.Place, ticket: t}
	for i, c := range t.Charges {
		g := groupFor(p, &c)
		if g == nil {
			continue
		}
		_, readable := g.Budget.ReadKey(c.Key)
		repeated := slices.ContainsFunc(t.Charges[:i], func(other ticketCharge) bool { return other.Stored == c.Stored })
		if !readable || repeated || c.Reserve < 0 || c.Reserve > algorithm.MaxQuota {
			return nil, Record{}, errBadTicket
		}
		h.charges = append(h.charges, charge{group: g, key: h.addKey(c.Key), overflowed: c.Overflowed, reserve: c.Reserve, uncharged: c.Uncharged, cost: c.Reserve})
	}
	return h, t.Record, nil
}

// groupFor returns the limits that a ticket's charge was made under, or the
// nearest if the policy has changed since, or nil if none shares their state.
func groupFor(p *plan.Plan, c *ticketCharge) (best *plan.Group) {
	b := p.BudgetNamed(c.Budget)
	if b == nil || b.Parts != c.Per {
		return nil
	}
	for _, g := range b.Groups {
		if g.CountsRequests || g.Stored.StoredName() != c.Stored {
			continue
		}
		if slices.Equal(periodsOf(g.Stored), c.Periods) {
			if g.Stored.Tier == c.Tier {
				return g
			}
			best = g
		}
		best = cmp.Or(best, g)
	}
	return best
}

// finishTicket makes the finish q, if the ticket is still good.
func (h *Hold) finishTicket(ctx context.Context, q *store.Query, status int) error {
	h.addStub(q, h.ticket, groupTicket, -1)
	if h.ticket.Line != nil {
		h.addStub(q, h.ticket, groupRecord, -1)
	}
	err := h.stores.Decide(ctx, q)
	if sent, inDoubt := errors.AsType[*store.Unanswered](err); inDoubt {
		go h.awaitFinish(q, sent, status)
	} else if err == nil {
		h.endTicket(q, q.Failed(), status)
	}
	return err
}

// endTicket reports a finish in which those groups have failed.
func (h *Hold) endTicket(q *store.Query, failed store.Groups, status int) {
	if failed&needsTicket != 0 {
		return
	}
	h.stores.Tickets.Forget(h.place)
	e := h.end(q, status)
	e.Recorded = h.ticket.Line == nil || failed&(1<<groupRecord) != 0
	h.OnEnd(e)
}

// awaitFinish learns what became of a finish that got no answer in time. If it ran,
// sending it again does nothing, so only this can report it. Where the answer never
// comes, a stub that is gone is taken to show that it ran.
func (h *Hold) awaitFinish(q *store.Query, sent *store.Unanswered, status int) {
	look := &store.Query{Keys: q.Keys, Items: slices.Clone(q.Items[:len(h.charges)+1]), Event: q.Event, Peek: true}
	ended, tick := sent.Ended, time.Tick(askEvery)
	for lapse := time.After(ticketLife); ; {
		select {
		case <-lapse:
			return
		case <-tick:
		case <-ended:
			ended = nil
			if fate := sent.Fate(); fate != store.Unknown {
				if fate == store.Answered {
					h.endTicket(sent.Query, sent.Query.Failed(), status)
				}
				return
			}
		}
		look.Fallback = false
		if h.stores.Decide(context.Background(), look) != nil || look.Fallback {
			continue
		}
		if look.Failed()&needsTicket != 0 {
			h.endTicket(q, 0, status)
			return
		}
		if ended == nil {
			return // it never ran
		}
	}
}
