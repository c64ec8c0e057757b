package hold

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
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
// A finish leaves a receipt for a minute, under a digest of the ticket and its cost. So one
// that is sent again can be told from one whose cost is dropped. The receipt has a random
// amount, so that a finish whose answer is lost can tell whether it ran, or another did.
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
	// Budgets and Ledger are the limiter's, in its own form.
	Budgets json.RawMessage `json:"budgets,omitempty"`
	Ledger  json.RawMessage `json:"ledger,omitempty"`
}

// A ticketCharge with no Stored is a cost that no limit counts.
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

// ErrTicketGone means that a ticket's finish gave a cost, and that was not charged.
var ErrTicketGone = errors.New("weir: the ticket has lapsed, has been finished already, or is from another store")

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
	case h.stores.Local.Held(h.stores.Tickets.Budget) >= maxStubs:
		return "", errTooManyTickets
	}
	h.place = cmp.Or(h.place, rand.Uint64()) // it also tells this ticket from one that is otherwise alike
	// Whoever has a ticket has seen to the request, so no quota is given back.
	h.charges = slices.DeleteFunc(h.charges, func(c charge) bool { return c.group.CountsRequests })
	t := &ticket{At: h.at, Seq: h.seq, Place: h.place, Charges: h.ticketCharges(), Record: record}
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

func (h *Hold) ticketCharges() (all []ticketCharge) {
	for _, c := range h.charges {
		b := c.group.Stored
		carried := ticketCharge{Budget: c.group.Budget.Name, Stored: b.StoredName(), Tier: b.Tier, Periods: periodsOf(b), Per: b.Per, Key: c.key, Overflowed: c.overflowed, Reserve: c.amount}
		if isReserve(c.group) {
			carried.Reserve, carried.Uncharged = h.costIn(c.group.Budget).Reserve, c.amount == 0
		}
		all = append(all, carried)
	}
	for _, c := range h.costs {
		if !slices.ContainsFunc(h.charges, func(other charge) bool { return other.group.Budget == c.Budget && isReserve(other.group) }) {
			all = append(all, ticketCharge{Budget: c.Budget.Name, Per: c.Budget.Parts, Key: c.Key, Reserve: c.Reserve})
		}
	}
	return all
}

// endUnfinished makes the record of a request that was handed over, unless whoever finished it has.
func (h *Hold) endUnfinished() {
	q := h.query(0, func(*charge) int64 { return 0 })
	h.addStub(q, h.ticket, groupRecord, -1)
	q.Items[len(q.Items)-1].OnFailure = store.FailUnlessHeld
	if h.stores.Decide(context.Background(), q) != nil || q.Failed()&(1<<groupRecord) != 0 {
		return
	}
	for i := range h.costs {
		h.costs[i].Final, h.costs[i].Given = h.costs[i].Reserve, false
	}
	e := h.end(q, Ending{})
	e.Duration, e.Seq, e.Unfinished = ticketLife.Milliseconds(), 0, true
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
	if err != nil || json.Unmarshal(decoded, t) != nil || len(t.Charges) == 0 || len(t.Charges) > 2*4*plan.MaxBudgets {
		return nil, Record{}, errBadTicket
	}
	t.digest = sha256.Sum256(decoded)
	h := &Hold{stores: s, at: t.At, seq: t.Seq, place: t.Place, ticket: t}
	for i, c := range t.Charges {
		b := p.BudgetNamed(c.Budget)
		if b == nil || b.Parts != c.Per {
			continue
		}
		_, readable := b.ReadKey(c.Key)
		repeated := slices.ContainsFunc(t.Charges[:i], func(other ticketCharge) bool { return other.Budget == c.Budget && other.Stored == c.Stored })
		if !readable || repeated || c.Reserve < 0 || c.Reserve > algorithm.MaxQuota {
			return nil, Record{}, errBadTicket
		}
		h.resume(b, &c)
	}
	return h, t.Record, nil
}

// resume adds one of a ticket's charges, as far as the policy still has it.
func (h *Hold) resume(b *plan.Budget, c *ticketCharge) {
	g := groupFor(b, c)
	if b.Settle != nil && (g != nil && isReserve(g) || g == nil && !strings.HasSuffix(c.Stored, store.PlacesSuffix)) {
		h.AddCost(b, c.Key, c.Reserve)
	}
	if g == nil {
		return
	}
	resumed := charge{group: g, key: c.Key, overflowed: c.Overflowed, amount: c.Reserve}
	if c.Uncharged {
		resumed.amount = 0
	}
	h.charges = append(h.charges, resumed)
}

// groupFor returns the limits that a ticket's charge was made under, or the
// nearest if the policy has changed since, or nil if none shares their state.
func groupFor(b *plan.Budget, c *ticketCharge) (best *plan.Group) {
	monthStarts := 0
	for _, period := range c.Periods {
		if period != algorithm.Month {
			monthStarts = max(monthStarts, algorithm.FirstDay(period))
		}
	}
	for _, g := range b.Groups {
		if g.CountsRequests || g.Stored.StoredName() != c.Stored {
			continue
		}
		g = g.WithMonthStarts(monthStarts)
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
func (h *Hold) finishTicket(ctx context.Context, q *store.Query, how Ending) error {
	h.addStub(q, h.ticket, groupTicket, -1)
	if h.ticket.Line != nil {
		h.addStub(q, h.ticket, groupRecord, -1)
	}
	hasCost := slices.ContainsFunc(h.costs, func(c Cost) bool { return c.Given })
	if hasCost || h.stores.Shared() { // memory loses no answer
		h.addReceipt(q)
	}
	err := h.stores.Decide(ctx, q)
	if err == nil && hasCost && q.Failed()&needsTicket != 0 && q.Failed()&(1<<groupReceipt) == 0 {
		return ErrTicketGone
	}
	if sent, inDoubt := errors.AsType[*store.Unanswered](err); inDoubt {
		go h.awaitFinish(q, sent, how)
	} else if err == nil {
		h.endTicket(q, q.Failed(), how)
	}
	return err
}

// addReceipt adds an item that is charged with the finish, and so fails in any that repeats it:
// each takes over half of what a receipt can hold.
func (h *Hold) addReceipt(q *store.Query) {
	name := h.ticket.digest[:]
	for _, c := range h.costs {
		name = binary.AppendVarint(slices.Clip(name), c.Final)
	}
	amount := algorithm.MaxCount - rand.Int64N(algorithm.MaxCount/2)
	q.Add(store.AppendPrincipal(nil, "", string(name), netip.Addr{}), store.Item{Budget: h.stores.Tickets.Receipts, Cost: amount, Group: groupReceipt, Needs: needsTicket})
}

// endTicket reports a finish in which those groups have failed.
func (h *Hold) endTicket(q *store.Query, failed store.Groups, how Ending) {
	if failed&needsTicket != 0 {
		return
	}
	h.stores.Tickets.Forget(h.place)
	e := h.end(q, how)
	e.Recorded = h.ticket.Line == nil || failed&(1<<groupRecord) != 0
	h.OnEnd(e)
}

// awaitFinish learns what became of a finish that got no answer in time. If it ran,
// sending it again does nothing, so only this can report it. Where the answer never
// comes, a stub that is gone shows that it ran, unless the receipt is another finish's.
func (h *Hold) awaitFinish(q *store.Query, sent *store.Unanswered, how Ending) {
	look := &store.Query{Keys: q.Keys, Items: slices.Clone(q.Items), Event: q.Event, Peek: true}
	receipt := &look.Items[len(look.Items)-1]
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
					h.endTicket(sent.Query, sent.Query.Failed(), how)
				}
				return
			}
		}
		look.Fallback = false
		if h.stores.Decide(context.Background(), look) != nil || look.Fallback {
			continue
		}
		if look.Failed()&needsTicket != 0 {
			// With none, the outage has outlasted this finish's own.
			if amount := algorithm.MaxCount - receipt.Verdict.Remaining; amount == 0 || amount == receipt.Cost {
				h.endTicket(q, 0, how)
			}
			return
		}
		if ended == nil {
			return // it never ran
		}
	}
}
