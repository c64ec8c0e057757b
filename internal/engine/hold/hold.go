// Package hold keeps what a request that has begun holds in the stores, until it has
// finished: its places in flight, the reserves of its settled budgets, and what its
// quotas would give back if it went unserved.
package hold

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/line"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/stores"
	"github.com/weir/weir/policy"
)

// renewEvery leaves a lease room for two renewals that fail.
const renewEvery = store.Lease / 4 * time.Millisecond

// The groups of a Hold's queries. Its charges are made whatever is left, as they
// do not need their own group. Only a ticket has items in the others.
const (
	groupTicket = iota
	groupCharges
	groupRecord
	groupReceipt

	needsTicket = store.Groups(1) << groupTicket
)

// A Hold is safe for concurrent use, once its costs have been added.
type Hold struct {
	// OnEnd is called when the request has finished, and at most once. Set it first.
	OnEnd func(End)

	stores *stores.Stores
	at     int64 // when it began, by the store's clock
	seq    uint32
	place  uint64  // its name under every limit in flight
	ticket *ticket // set once it has been handed over, or if it was resumed

	mu       sync.Mutex // held through each call to the store, so that no renewal follows the finish
	charges  []charge
	costs    []Cost
	finished bool
	renewal  *time.Timer
}

// A charge is what a request has been charged under one group of limits.
type charge struct {
	group      *plan.Group
	key        []byte
	overflowed bool
	amount     int64 // 0 for a reserve that the shared store was away for
}

func (c *charge) isPlace() bool { return c.group.Kind == policy.InFlight }

func isReserve(g *plan.Group) bool {
	return g.Budget.Settle != nil && g.Kind != policy.InFlight && !g.CountsUnsettled
}

// A Cost is what a request comes to in one settled budget, whether or not a limit counts it.
type Cost struct {
	Budget         *plan.Budget
	Key            []byte
	Reserve, Final int64
	// Given is false if the status alone has settled it.
	Given  bool
	Tokens policy.Tokens
}

// An Ending is how a request has ended.
type Ending struct {
	// Status is the answer's, or 0 if there was none.
	Status int
	// Unserved is set if weir has answered in the API's place.
	Unserved bool
}

// An End is how a request finished.
type End struct {
	Ending
	// Began and Duration are in milliseconds. Seq orders the end among the decisions of its millisecond.
	Began, Duration int64
	Seq             uint32
	Costs           []Cost
	// Recorded is set for a ticket whose request has had its record, with the reserves as its costs.
	Recorded bool
	// Unfinished is set for a ticket that gets that record, since its node can wait no longer.
	Unfinished bool
}

// Lease returns how long a place is held without being renewed. In this
// process's memory it cannot outlive its holder, and so needs no renewing.
func Lease(s *stores.Stores) int64 {
	if s.Shared() {
		return store.Lease
	}
	return algorithm.MaxPeriod
}

// Empty returns a Hold on nothing, for a request that began at that time.
func Empty(s *stores.Stores, at int64) *Hold { return &Hold{stores: s, at: at} }

// New returns what is left to finish of an answered query, or nil.
func New(s *stores.Stores, q *store.Query) *Hold {
	h := &Hold{stores: s, at: q.Now, seq: q.Seq, place: q.Place}
	failed := q.Failed()
	for i := range q.Items {
		it := &q.Items[i]
		g := plan.GroupOf(it)
		settled := isReserve(g)
		givesBack := it.Verdict.Charged && (g.Kind != policy.PerPeriod || g.CountsUnsettled)
		if it.Needs&failed != 0 || !settled && !givesBack {
			continue
		}
		c := charge{group: g, key: slices.Clone(q.Key(it)), overflowed: it.Overflowed}
		if it.Verdict.Charged {
			c.amount = it.Cost
		}
		h.charges = append(h.charges, c)
		if settled && it.Peek {
			h.AddCost(g.Budget, c.key, 0)
		} else if settled {
			h.AddCost(g.Budget, c.key, it.Cost)
		}
	}
	if h.charges == nil {
		return nil
	}
	if h.hasPlace() && s.Shared() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.renewal = time.AfterFunc(renewEvery, h.renew)
	}
	return h
}

// ForAddedCost returns a Hold whose finish charges the caller's settled budgets. For one
// who meets no limit it only works out the costs. It is nil if the caller meets none.
func ForAddedCost(s *stores.Stores, c *plan.Caller, to *plan.Target, overrides []*plan.Override) *Hold {
	h := Empty(s, s.Local.Now())
	for i, b := range slices.Concat(to.Budgets, to.Metered) {
		key, ok := c.Key(b)
		if b.Settle == nil || !ok || b.IsFreeFor(c.Method) {
			continue
		}
		if b.Metered {
			h.AddCost(b, key, 0)
		}
		if plan.NoLimits(overrides) || i >= len(to.Budgets) {
			continue
		}
		limits := b.LimitsFor(c.Tier, overrides)
		for _, g := range slices.Concat(limits.Live, limits.Trial) {
			if g.Kind != policy.InFlight {
				h.charges = append(h.charges, charge{group: g, key: key})
				h.AddCost(b, key, 0)
			}
		}
	}
	if h.costs == nil {
		return nil
	}
	return h
}

// AddCost has the request's cost in a settled budget worked out, unless it is already.
func (h *Hold) AddCost(b *plan.Budget, key []byte, reserve int64) {
	if h.costIn(b) == nil {
		h.costs = append(h.costs, Cost{Budget: b, Key: key, Reserve: reserve, Final: reserve})
	}
}

func (h *Hold) costIn(b *plan.Budget) *Cost {
	for i := range h.costs {
		if h.costs[i].Budget == b {
			return &h.costs[i]
		}
	}
	return nil
}

func (h *Hold) hasPlace() bool {
	return slices.ContainsFunc(h.charges, func(c charge) bool { return c.isPlace() })
}

// AwaitsEnd reports whether the request has a place or a cost that only its end can settle.
func (h *Hold) AwaitsEnd() bool { return len(h.costs) > 0 || h.hasPlace() }

// query returns an item for each charge, with the cost that change gives it.
func (h *Hold) query(lease int64, change func(*charge) int64) *store.Query {
	q := &store.Query{Items: make([]store.Item, 0, len(h.charges))}
	q.Event = algorithm.Event{Now: h.stores.Local.Now(), ChargedAt: h.at, ChargedSeq: h.seq, Renewal: true, Place: h.place, Lease: lease}
	for i := range h.charges {
		c := &h.charges[i]
		q.Add(c.key, store.Item{Budget: c.group.Stored, Overflowed: c.overflowed, Cost: change(c), Group: groupCharges, Needs: needsTicket})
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

// Reserves yields each settled budget in which the request has a cost, and its reserve.
func (h *Hold) Reserves(yield func(budget string, reserve int) bool) {
	for i := range h.costs {
		if !yield(h.costs[i].Budget.Name, int(h.costs[i].Reserve)) {
			return
		}
	}
}

// SetCost gives the real cost in one budget. With no name it is for all, except that
// those which count statuses are left alone if there are others.
func (h *Hold) SetCost(name string, cost int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	others := slices.ContainsFunc(h.costs, func(c Cost) bool { return !c.Budget.CountsStatuses() })
	for i := range h.costs {
		c := &h.costs[i]
		if h.finished || name != "" && c.Budget.Name != name || name == "" && others && c.Budget.CountsStatuses() {
			continue
		}
		c.Final, c.Given = int64(cost), true
		if c.Final < 0 || c.Final > algorithm.MaxQuota {
			c.Final = c.Reserve
		}
	}
}

// SetTokens is SetCost in one budget, with what the cost is made of.
func (h *Hold) SetTokens(name string, tokens policy.Tokens) {
	h.SetCost(name, int(tokens.Total()))
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range h.costs {
		if c := &h.costs[i]; !h.finished && c.Budget.Name == name {
			c.Tokens = tokens
		}
	}
}

// Finish gives back the places and settles the reserves, unless that has been done.
func (h *Hold) Finish(ctx context.Context, how Ending) error {
	h.mu.Lock()
	if h.finished {
		h.mu.Unlock()
		return nil
	}
	h.stopLocked()
	for i := range h.costs {
		h.costs[i].settle(how)
	}
	q := h.query(0, func(c *charge) int64 { return h.correction(c, how) })
	h.mu.Unlock()
	leaveOutTurnedQuotas(q)

	ctx = context.WithoutCancel(ctx)
	defer h.wakeThoseWaiting()
	if h.ticket != nil {
		return h.finishTicket(ctx, q, how)
	}
	var err error
	if slices.ContainsFunc(q.Items, func(it store.Item) bool { return it.Cost != 0 }) {
		err = h.stores.Decide(ctx, q)
	}
	h.OnEnd(h.end(q, how))
	return err
}

func (h *Hold) wakeThoseWaiting() {
	if h.stores.Lines.Standing() == 0 {
		return
	}
	for _, c := range h.charges {
		h.stores.Lines.WakeFirst(line.Name{Budget: c.group.Budget.Name, Trial: c.group.Stored.Trial, Key: string(c.key)})
	}
}

// settle works out the final cost.
func (c *Cost) settle(how Ending) {
	switch keepOn := c.Budget.Settle.KeepOn; {
	case how.Unserved:
		c.Final = 0
	case len(keepOn) > 0 && how.Status != 0 && !slices.Contains(keepOn, how.Status):
		c.Final = 0
	case len(keepOn) == 0 && !c.Given && how.Status >= http.StatusBadRequest:
		c.Final = 0
	}
	if c.Final != c.Tokens.Total() {
		c.Tokens = policy.Tokens{Model: c.Tokens.Model}
	}
}

// correction returns what is left to charge or to refund, once the costs are final.
func (h *Hold) correction(c *charge, how Ending) int64 {
	switch cost := h.costIn(c.group.Budget); {
	case c.isPlace(), c.group.CountsUnsettled:
		return -1
	case cost != nil:
		return cost.Final - c.amount
	case how.Unserved:
		return -c.amount
	default:
		return 0
	}
}

// leaveOutTurnedQuotas keeps a request's whole cost in the periods in which it began.
// The stores see to that for a refund.
func leaveOutTurnedQuotas(q *store.Query) {
	turned := func(r algorithm.Rule) bool { return r.Kind == algorithm.Quota && r.WindowEnd(q.ChargedAt) <= q.Now }
	for i := range q.Items {
		it := &q.Items[i]
		if it.Cost <= 0 || !slices.ContainsFunc(it.Budget.Rules, turned) {
			continue
		}
		if open := slices.DeleteFunc(slices.Clone(it.Budget.Rules), turned); len(open) > 0 {
			it.Budget = it.Budget.With(open...)
		} else {
			it.Cost = 0
		}
	}
}

// end describes the finish that q has made.
func (h *Hold) end(q *store.Query, how Ending) End {
	return End{Ending: how, Began: h.at, Duration: max(q.Now-h.at, 0), Seq: q.Seq, Costs: h.costs}
}
