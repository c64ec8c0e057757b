// Package hold keeps what a request that has begun holds in the stores, until it has
// finished: its places in flight, and the reserves of its settled budgets.
package hold

import (
	"bytes"
	"context"
	"iter"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/stores"
	"github.com/weir/weir/policy"
)

// renewEvery leaves a lease room for two renewals that fail.
const renewEvery = store.Lease / 4 * time.Millisecond

// The groups of a Hold's queries. Its charges are made whatever is left, as they
// do not need their own group. Only a ticket has items in the other two.
const (
	groupTicket = iota
	groupCharges
	groupRecord

	needsTicket = store.Groups(1) << groupTicket
)

// A Hold is safe for concurrent use.
type Hold struct {
	// OnEnd is called when the request has finished, and at most once. Set it first.
	OnEnd func(End)

	stores *stores.Stores
	at     int64 // when it began, by the store's clock
	seq    uint32
	place  uint64 // its name under every limit in flight
	keys   []byte
	ticket *ticket // set once it has been handed over, or if it was resumed

	mu       sync.Mutex // held through each call to the store, so that no renewal follows the finish
	charges  []charge
	finished bool
	renewal  *time.Timer
}

// A charge is a place that a request holds, or a reserve.
type charge struct {
	group      *plan.Group
	key        store.Span
	overflowed bool
	reserve    int64
	uncharged  bool  // the reserve has not been charged, as the shared store was away
	cost       int64 // the reserve, until something else is known
	costGiven  bool
}

func (c *charge) isPlace() bool { return c.group.Kind == policy.InFlight }

// An End is how a request finished.
type End struct {
	Status int
	// Began and Duration are in milliseconds. Seq orders the end among the decisions of its millisecond.
	Began, Duration int64
	Seq             uint32
	Costs           []Cost
	// Recorded is set for a ticket whose request has had its record, with the reserves as its costs.
	Recorded bool
}

// A Cost is what a request came to under one group of a settled budget's limits.
type Cost struct {
	Group          *plan.Group
	Key            []byte
	Reserve, Final int64
	// Given is false if the status alone has settled it.
	Given bool
}

// Lease returns how long a place is held without being renewed. In this
// process's memory it cannot outlive its holder, and so needs no renewing.
func Lease(s *stores.Stores) int64 {
	if s.Shared() {
		return store.Lease
	}
	return algorithm.MaxPeriod
}

// New returns what is left to finish of an answered query, or nil.
func New(s *stores.Stores, q *store.Query) *Hold {
	var charges []charge
	failed, holdsPlace := q.Failed(), false
	for i := range q.Items {
		it := &q.Items[i]
		c := charge{group: plan.GroupOf(it), key: it.Key, overflowed: it.Overflowed, uncharged: !it.Verdict.Charged}
		if c.group.CountsRequests || it.Needs&failed != 0 || c.isPlace() && c.uncharged {
			continue
		}
		if !it.Peek {
			c.reserve, c.cost = it.Cost, it.Cost
		}
		charges = append(charges, c)
		holdsPlace = holdsPlace || c.isPlace()
	}
	if charges == nil {
		return nil
	}
	h := &Hold{stores: s, at: q.Now, seq: q.Seq, place: q.Place, keys: bytes.Clone(q.Keys), charges: charges}
	if holdsPlace && s.Shared() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.renewal = time.AfterFunc(renewEvery, h.renew)
	}
	return h
}

// query returns an item for each charge, with the cost that change gives it.
func (h *Hold) query(lease int64, change func(*charge) int64) *store.Query {
	q := &store.Query{Keys: slices.Clip(h.keys), Items: make([]store.Item, len(h.charges))}
	q.Event = algorithm.Event{Now: h.stores.Local.Now(), ChargedAt: h.at, ChargedSeq: h.seq, Renewal: true, Place: h.place, Lease: lease}
	for i := range h.charges {
		c := &h.charges[i]
		q.Items[i] = store.Item{Budget: c.group.Stored, Key: c.key, Overflowed: c.overflowed, Cost: change(c), Group: groupCharges, Needs: needsTicket}
	}
	return q
}

func keepPlaces(c *charge) int64 {
	if c.isPlace() {
		return 1
	}
	return 0
}

func (h *Hold) renew() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.finished {
		_ = h.stores.Decide(context.Background(), h.query(store.Lease, keepPlaces)) // the next one may succeed
		h.renewal.Reset(renewEvery)
	}
}

// stopLocked makes every later call do nothing.
func (h *Hold) stopLocked() {
	h.finished = true
	if h.renewal != nil {
		h.renewal.Stop()
	}
}

// Reserves yields each settled budget that the request was charged to, and how much.
func (h *Hold) Reserves() iter.Seq2[*plan.Budget, int] {
	return func(yield func(*plan.Budget, int) bool) {
		var last *plan.Budget
		for i := range h.charges {
			c := &h.charges[i]
			if c.isPlace() || c.group.Budget == last {
				continue
			}
			last = c.group.Budget
			if !yield(last, int(c.reserve)) {
				return
			}
		}
	}
}

// SetCost gives the real cost in one budget. With no name it is for all, except that
// those which count statuses are left alone if there are others.
func (h *Hold) SetCost(name string, cost int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	others := slices.ContainsFunc(h.charges, func(c charge) bool { return !c.isPlace() && !c.group.Budget.CountsStatuses() })
	for i := range h.charges {
		c := &h.charges[i]
		b := c.group.Budget
		if h.finished || c.isPlace() || name != "" && b.Name != name || name == "" && others && b.CountsStatuses() {
			continue
		}
		c.cost, c.costGiven = int64(cost), true
		if c.cost < 0 || c.cost > algorithm.MaxQuota {
			c.cost = c.reserve
		}
	}
}

// Finish gives back the places and settles the reserves, unless that has been done.
func (h *Hold) Finish(ctx context.Context, status int) error {
	h.mu.Lock()
	if h.finished {
		h.mu.Unlock()
		return nil
	}
	h.stopLocked()
	q := h.query(0, func(c *charge) int64 { return c.settle(status) })
	h.mu.Unlock()

	ctx = context.WithoutCancel(ctx)
	if h.ticket != nil {
		return h.finishTicket(ctx, q, status)
	}
	var err error
	if slices.ContainsFunc(q.Items, func(it store.Item) bool { return it.Cost != 0 }) {
		err = h.stores.Decide(ctx, q)
	}
	h.OnEnd(h.end(q, status))
	return err
}

// settle works out the final cost, and returns what is left to charge or to refund.
func (c *charge) settle(status int) int64 {
	if c.isPlace() {
		return -1
	}
	switch keepOn := c.group.Budget.Settle.KeepOn; {
	case len(keepOn) > 0 && status != 0 && !slices.Contains(keepOn, status):
		c.cost = 0
	case len(keepOn) == 0 && !c.costGiven && status >= http.StatusBadRequest:
		c.cost = 0
	}
	if c.uncharged {
		return c.cost
	}
	return c.cost - c.reserve
}

// end describes the finish that q has made.
func (h *Hold) end(q *store.Query, status int) End {
	e := End{Status: status, Began: h.at, Duration: max(q.Now-h.at, 0), Seq: q.Seq}
	for _, c := range h.charges {
		if !c.isPlace() {
			e.Costs = append(e.Costs, Cost{c.group, h.keys[c.key.From:c.key.To], c.reserve, c.cost, c.costGiven})
		}
	}
	return e
}

// ForAddedCost returns a Hold on nothing, whose finish charges the caller's settled
// budgets. It is nil if the caller meets none.
func ForAddedCost(s *stores.Stores, c *plan.Caller, to *plan.Target, overrides []*plan.Override) *Hold {
	h := &Hold{stores: s, at: s.Local.Now()}
	for _, b := range to.Budgets {
		key, ok := c.Key(b)
		if b.Settle == nil || !ok {
			continue
		}
		limits, span := b.LimitsFor(c.Tier, overrides), h.addKey(key)
		for _, g := range slices.Concat(limits.Live, limits.Trial) {
			if g.Kind != policy.InFlight {
				h.charges = append(h.charges, charge{group: g, key: span})
			}
		}
	}
	if h.charges == nil {
		return nil
	}
	return h
}

func (h *Hold) addKey(key []byte) store.Span {
	h.keys = append(h.keys, key...)
	return store.Span{From: uint32(len(h.keys) - len(key)), To: uint32(len(h.keys))}
}
