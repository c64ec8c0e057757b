package wait

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/hold"
	"github.com/weir/weir/internal/engine/line"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
)

// A Model waits in the place of a request that only what is in shadow or on trial would hold.
// The request goes ahead. Its Model stands in line, is charged when its turn comes, and holds
// its places for as long as the request took. It is safe for concurrent use.
type Model struct {
	// Expected are the request's items, as if each that it waits for had passed.
	Expected []store.Item

	spot *line.Spot

	mu      sync.Mutex
	outcome *Outcome // nil until it is known
	readers []func(*Outcome)
	end     *hold.End // the request's, once it has finished
}

// An Outcome is what would have become of a request.
type Outcome struct {
	Items  []store.Item
	Waited time.Duration
}

// model returns nil unless the request would wait for something that is not enforced.
func (r *request) model() *Model {
	r.Before = nil
	stages := []store.Groups{r.to.Shadow}
	for i := range r.to.Budgets {
		stages = append(stages, 1<<(plan.MaxBudgets+i))
	}
	first := slices.IndexFunc(stages, r.wouldStand)
	if first < 0 {
		return nil
	}
	m := &Model{Expected: slices.Clone(r.all.Items), spot: r.spot}
	for i := range m.Expected {
		if it := &m.Expected[i]; stages[first]&(1<<it.Group) != 0 && it.Verdict.Fails() {
			it.Verdict.Result = algorithm.Pass
		}
	}
	r.stores.Lines.Go(func(stopping <-chan struct{}) {
		r.Gone = stopping
		m.run(r, stages[first:])
	})
	return m
}

// wouldStand is stand, unless something else that the groups need has failed.
func (r *request) wouldStand(groups store.Groups) bool {
	elsewhere := r.all.Failed() &^ groups
	if slices.ContainsFunc(r.all.Items, func(it store.Item) bool { return groups&(1<<it.Group) != 0 && it.Needs&elsewhere != 0 }) {
		return false
	}
	_, stands := r.stand(groups)
	return stands
}

func (m *Model) run(r *request, stages []store.Groups) {
	var (
		ctx   = context.Background()
		holds []*hold.Hold
	)
	for i, groups := range stages {
		if i > 0 && !r.wouldStand(groups) {
			continue
		}
		if r.wait(ctx, groups) == nil && r.Begun && r.all.Failed()&groups == 0 {
			holds = append(holds, hold.New(r.stores, r.charged()))
		}
	}
	m.decided(&Outcome{r.all.Items, r.waited})
	holds = slices.DeleteFunc(holds, func(h *hold.Hold) bool { return h == nil })
	if len(holds) == 0 {
		return
	}
	end := m.awaitEnd(r.waited, r.Gone)
	for _, h := range holds {
		h.OnEnd = func(hold.End) {}
		for _, c := range end.Costs {
			if c.Given {
				h.SetCost(c.Budget.Name, int(c.Final))
			}
		}
		_ = h.Finish(ctx, end.Ending) // the store's failures are counted there
	}
}

// charged returns the latest query, with only the items that it charged.
func (r *request) charged() *store.Query {
	q := r.latest
	q.Items = slices.DeleteFunc(slices.Clone(q.Items), func(it store.Item) bool { return it.Needs&r.all.Failed() != 0 })
	return &q
}

// awaitEnd returns how the request finished, once it would have after its wait.
func (m *Model) awaitEnd(waited time.Duration, stopping <-chan struct{}) hold.End {
	for {
		m.mu.Lock()
		end := m.end
		m.mu.Unlock()
		left := line.Forever
		if end != nil {
			left = waited + time.Duration(end.Duration)*time.Millisecond - m.spot.Age()
		}
		if left <= 0 {
			return *end
		}
		if !m.spot.Sleep(left, stopping) {
			return hold.End{}
		}
	}
}

// Ended tells the Model how its request has finished.
func (m *Model) Ended(end hold.End) {
	m.mu.Lock()
	m.end = &end
	m.mu.Unlock()
	m.spot.Wake()
}

func (m *Model) decided(outcome *Outcome) {
	m.mu.Lock()
	readers := m.readers
	m.outcome, m.readers = outcome, nil
	m.mu.Unlock()
	for _, read := range readers {
		read(outcome)
	}
}

// WhenDecided calls read once the outcome is known.
func (m *Model) WhenDecided(read func(*Outcome)) {
	m.mu.Lock()
	outcome := m.outcome
	if outcome == nil {
		m.readers = append(m.readers, read)
	}
	m.mu.Unlock()
	if outcome != nil {
		read(outcome)
	}
}
