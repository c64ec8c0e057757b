package weir

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/engine/memstore"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/stores"
	"github.com/weir/weir/policy"
)

// A Store keeps budgets that several processes share. Only weir's own packages
// can make one: see package redisstore.
type Store interface{ stores.Source }

// Options configure a [Limiter]. Give a Limit or a Policy.
type Options struct {
	// Limit, such as "60/minute", is short for a "default" category in Policy.
	Limit  string
	Policy Policy

	// Store shares the budgets with other processes. With nil they
	// are kept in this one's memory, as the edge's always are.
	Store Store

	// MaxPrincipals caps the keys in memory. A principal or other key counts once
	// in each budget and trial that it uses, and the edge has as many again. The
	// default is a million, which takes 30 to 50 MB.
	//
	// At the cap the expired are forgotten first, then those who have spent the
	// smallest share of their limit, then the quotas with the least in them, and never one who is being
	// refused or holds a place in flight. If no key can be evicted, new keys share one
	// counter. An eighth of the room is kept for the budgets in equal shares, so that
	// no flood in one takes it all.
	MaxPrincipals int
	// MaxLogEntries caps the charges that SlidingLog remembers, over all
	// principals. Past it, a charge is merged with its principal's previous
	// one, which then counts for longer. The default is 8 million.
	MaxLogEntries int

	// TierOf gives the tier of an application whose request names none, or "". It
	// beats the policy's Assign, and must not block. Explain and UsageOf do not call it.
	TierOf func(application string) string
	// OnFinish is given the [Record] of each request, once. It must not block.
	OnFinish func(*Record)

	// Now replaces the clock of the memory store, for tests. No request waits on it.
	Now func() time.Time
	// Simulation is such a clock on which they do. Make each request in a call of its Go.
	Simulation *Simulation
}

// A Limiter decides which requests may go ahead. It is safe for concurrent
// use, and needs no closing. Make one with [New].
//
// A request is charged to all of the budgets that it meets or to none, so a
// refusal costs nothing. The wait and the remainder in a [Decision] are exact.
type Limiter struct {
	plan     atomic.Pointer[plan.Plan]
	stores   *stores.Stores
	tierOf   func(string) string // may be nil
	onFinish func(*Record)       // may be nil
	firstUse sync.Once
}

// New returns a Limiter. A fault in the policy is a [*PolicyError].
func New(opts Options) (*Limiter, error) {
	p := opts.Policy
	if opts.Limit != "" {
		if _, ok := p.Categories[plan.DefaultCategory]; ok {
			return nil, errors.New("weir: Options.Limit and the policy's default category are both set: keep one")
		}
		p.Categories = map[string]Category{plan.DefaultCategory: {Limit: opts.Limit}}
		maps.Copy(p.Categories, opts.Policy.Categories)
	}
	if opts.MaxPrincipals < 0 || opts.MaxPrincipals > memstore.MaxPrincipals || opts.MaxLogEntries < 0 {
		return nil, fmt.Errorf("weir: MaxPrincipals is from 0 to %d, and MaxLogEntries is not negative", memstore.MaxPrincipals)
	}
	l := &Limiter{tierOf: opts.TierOf, onFinish: opts.OnFinish}
	l.stores = stores.Open(opts.Store, stores.Options{Principals: opts.MaxPrincipals, LogEntries: opts.MaxLogEntries, Now: opts.Now, Simulation: opts.Simulation})
	if err := l.SetPolicy(p); err != nil {
		return nil, err
	}
	return l, nil
}

// SetPolicy swaps the policy in one step, or leaves it and returns an error.
// What was spent stays spent wherever the budget, key, algorithm and period are
// the same: 60 used and then lifted to 600 leaves 540.
func (l *Limiter) SetPolicy(p Policy) error {
	compiled, err := plan.Compile(policy.Policy(p))
	if err != nil {
		return err
	}
	l.plan.Store(compiled)
	l.keepRoom()
	return nil
}

// keepRoom tells memory which budgets are in force.
func (l *Limiter) keepRoom() {
	p := l.plan.Load()
	l.stores.Edge.KeepRoomFor(p.StoredAtEdge)
	l.stores.Local.KeepRoomFor(p.Stored)
}

// WithPolicy returns a second Limiter that spends the same budgets under
// another policy, and leaves l's alone. It is for swapping a policy together
// with other settings; otherwise use SetPolicy.
func (l *Limiter) WithPolicy(p Policy) (*Limiter, error) {
	compiled, err := plan.Compile(policy.Policy(p))
	if err != nil {
		return nil, err
	}
	next := &Limiter{stores: l.stores, tierOf: l.tierOf, onFinish: l.onFinish}
	next.plan.Store(compiled)
	return next, nil
}

// Policy returns the policy in force, with its defaults filled in. Its maps
// and slices are the Limiter's own: replace them rather than modify them.
func (l *Limiter) Policy() Policy { return Policy(l.plan.Load().Policy) }

// Zone returns the policy's Timezone.
func (l *Limiter) Zone() *time.Location { return l.plan.Load().Zone }

// Budgets lists the edge if there is one, then the categories and then the
// named budgets, each by name. Those whose mode is Off are among them.
func (l *Limiter) Budgets() []BudgetInfo {
	var all []BudgetInfo
	for _, b := range l.plan.Load().Budgets {
		all = append(all, b.BudgetInfo)
	}
	return all
}

// Stats describe a Limiter's memory, edge included. While Forgotten,
// Overflowed and LogEntriesMerged stay at 0, no cap has changed a decision.
type Stats struct {
	// Principals and LogEntries are how many are held now.
	Principals, LogEntries int64
	// Forgotten counts principals that were dropped before their usage expired.
	// QuotasForgotten counts those among them that had spent part of a quota.
	Forgotten, QuotasForgotten int64
	// Overflowed counts decisions made on the key that a budget's newcomers share.
	Overflowed int64
	// LogEntriesMerged counts sliding-log charges that were made to last longer.
	LogEntriesMerged int64
	// Backlog is how many keys have spent what the shared store has yet to be told.
	// BacklogLost counts the charges that there was no room for there.
	Backlog, BacklogLost int64
	// Waiting is how many requests are, or in shadow would be.
	Waiting int64
}

// Stats returns the Limiter's Stats.
func (l *Limiter) Stats() Stats {
	a, b := l.stores.Edge.Stats(), l.stores.Local.Stats()
	s := Stats{
		Principals:       a.Principals + b.Principals,
		LogEntries:       a.LogEntries + b.LogEntries,
		Forgotten:        a.Forgotten + b.Forgotten,
		QuotasForgotten:  b.QuotasForgotten,
		Overflowed:       a.Overflowed + b.Overflowed,
		LogEntriesMerged: a.Merged + b.Merged,
		Waiting:          l.stores.Lines.Standing(),
	}
	s.Backlog, s.BacklogLost = l.stores.Backlog()
	return s
}
