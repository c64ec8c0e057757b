// Package wait holds a request that its budgets would refuse, if they let it wait and it can
// pass in time. It stands in its key's line, and is put to the store again when it is first
// there and there may be room. So it is charged once, and nothing if it leaves.
package wait

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/line"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/stores"
	"github.com/weir/weir/policy"
)

const (
	// forReserves is how long a request waits for others to be settled, under keep_on.
	forReserves = 5 * time.Second
	// askFleetEvery is how often the first in a line asks whether another node has given something back.
	askFleetEvery = 50 * time.Millisecond
	// lateness is how far past its time a request that has waited for a rate may still pass.
	// It was let in on a forecast, which timers and round trips make a little too early.
	lateness = 100 * time.Millisecond
)

// Terms say how a request may wait.
type Terms struct {
	// ForLimits lets it wait as long as its budgets say.
	ForLimits bool
	// Begun is set if it will be finished, which lets it wait for others' reserves under keep_on.
	Begun bool
	// Gone is closed when its caller leaves.
	Gone <-chan struct{}
	// Before, if set, is called before it first waits.
	Before func()
}

// A Result is what waiting has made of a request.
type Result struct {
	Waited time.Duration
	// Model is set if the request goes ahead, and would be waiting if all were enforced.
	Model *Model
}

// A request is one that may have to wait.
type request struct {
	Terms
	stores *stores.Stores
	to     *plan.Target
	spot   *line.Spot
	// all has each item with its latest verdict, and latest those that were last asked about.
	all, latest store.Query
	// awaits has, by item, what one that fails is waiting for.
	awaits []cause
	waited time.Duration
}

// A cause is what keeps an item from passing.
type cause uint8

const (
	byTime     cause = iota // its verdict has the wait
	byFinishes              // places that are held, or reserves that are unsettled
	byLine                  // others came first; its verdict has a forecast
)

// Decide is [stores.Stores.Decide] for a request that may wait. It does not keep q.
func Decide(ctx context.Context, s *stores.Stores, to *plan.Target, q *store.Query, terms Terms) (Result, error) {
	mayWait := terms.ForLimits || terms.Begun
	asked := !mayWait || s.Lines.Standing() == 0
	if asked {
		if err := s.Decide(ctx, q); err != nil || q.Failed() == 0 {
			return Result{}, err
		}
	}
	r := &request{Terms: terms, stores: s, to: to, awaits: make([]cause, len(q.Items))}
	r.all = store.Query{Items: slices.Clone(q.Items), Keys: slices.Clone(q.Keys), Event: q.Event, Seq: q.Seq, Fallback: q.Fallback}
	var (
		result Result
		err    error
	)
	if asked {
		r.findCauses(q.Groups())
	}
	if mayWait {
		r.spot = s.Lines.NewSpot()
		if !asked {
			err = r.ask(ctx, q.Groups())
		}
		if err == nil {
			err = r.wait(ctx, to.Enforced)
		}
		result.Waited = r.waited
	}
	for i := range q.Items {
		q.Items[i].Verdict, q.Items[i].Overflowed = r.all.Items[i].Verdict, r.all.Items[i].Overflowed
	}
	q.Now, q.Seq, q.Fallback = r.all.Now, r.all.Seq, r.all.Fallback
	if mayWait && err == nil && q.Failed()&to.Enforced == 0 {
		result.Model = r.model()
	}
	return result, err
}

// wait returns once some groups have passed or been refused, or the caller has left.
func (r *request) wait(ctx context.Context, groups store.Groups) error {
	defer r.spot.Leave()
	for {
		sleep, stands := r.stand(groups)
		if !stands {
			return nil
		}
		r.spot.Passing.Store(false)
		if before := r.Before; before != nil {
			r.Before = nil
			before()
		}
		stays := r.spot.Sleep(sleep, r.Gone)
		r.waited = r.spot.Age()
		if !stays {
			return nil
		}
		if err := r.ask(ctx, groups); err != nil {
			return err
		}
	}
}

// stand puts the request in the lines of the items that fail among some groups, and returns
// how long it can sleep. It is false if none fails, or if the request may not wait for one.
func (r *request) stand(groups store.Groups) (sleep time.Duration, stands bool) {
	age, costs := r.spot.Age(), map[line.Name]int64{}
	var (
		patience   = line.Forever
		due        time.Duration
		isBehind   bool
		needsEvent bool
	)
	for i := range r.all.Items {
		it := &r.all.Items[i]
		if groups&(1<<it.Group) == 0 || !it.Verdict.Fails() {
			continue
		}
		patience = min(patience, r.patience(i))
		name := plan.LineOf(&r.all, it)
		costs[name] = r.costIn(it.Group)
		isBehind = isBehind || r.awaits[i] == byLine
		needsEvent = needsEvent || r.awaits[i] == byFinishes
		if r.awaits[i] == byTime || r.awaits[i] == byLine && isForecast(it) {
			due = max(due, time.Duration(it.Verdict.Reset)*time.Millisecond)
		}
	}
	if r.waited > 0 && due > 0 {
		patience += lateness
	}
	left := patience - age
	if len(costs) == 0 || left <= 0 || due > left || !r.spot.Stand(costs) {
		return 0, false
	}
	switch {
	case isBehind:
		return left, true
	case due > 0:
		return due, true
	case needsEvent && r.stores.Shared():
		return min(left, askFleetEvery), true
	default:
		return left, true
	}
}

// patience returns how long the request may wait for an item that fails.
func (r *request) patience(item int) (most time.Duration) {
	it := &r.all.Items[item]
	g := plan.GroupOf(it)
	if it.Verdict.Result != algorithm.Wait {
		return 0
	}
	if r.ForLimits {
		most = g.Budget.Wait
	}
	if r.Begun && g.Budget.WaitsForReserves() && g.Kind != policy.InFlight && r.awaits[item] != byTime {
		most = max(most, forReserves)
	}
	return most
}

// costIn returns what the request costs in a budget's limits, other than places.
func (r *request) costIn(group uint8) (cost int64) {
	for _, it := range r.all.Items {
		if it.Group == group {
			cost = max(cost, it.Cost)
		}
	}
	return cost
}

// ask puts to the store what has yet to be charged of some groups, and of those that need
// them. Where others are ahead in an item's line it fails, whatever the store says.
func (r *request) ask(ctx context.Context, groups store.Groups) error {
	var (
		indexes []int
		behind  []int // those of indexes with others ahead
		stopped = r.all.Failed() &^ groups
		asked   store.Groups
	)
	for i := range r.all.Items {
		it := &r.all.Items[i]
		if it.Verdict.Charged || (it.Needs|1<<it.Group)&groups == 0 {
			continue
		}
		indexes, asked = append(indexes, i), asked|1<<it.Group
		if r.isBehindIn(it) {
			behind = append(behind, i)
		}
	}
	stopped &^= asked
	for _, i := range behind {
		stopped |= 1 << r.all.Items[i].Group
	}
	r.latest = store.Query{Keys: r.all.Keys, Event: r.all.Event}
	r.latest.Now = r.stores.Clock.Now()
	for _, i := range indexes {
		it := r.all.Items[i]
		it.Peek, it.Verdict = it.Peek || it.Needs&stopped != 0, algorithm.Verdict{}
		r.latest.Items = append(r.latest.Items, it)
	}
	r.spot.Passing.Store(behind == nil)
	if err := r.stores.Decide(ctx, &r.latest); err != nil {
		return err
	}
	r.all.Now, r.all.Seq, r.all.Fallback = r.latest.Now, r.latest.Seq, r.latest.Fallback
	for n, i := range indexes {
		r.all.Items[i].Verdict, r.all.Items[i].Overflowed = r.latest.Items[n].Verdict, r.latest.Items[n].Overflowed
	}
	r.findCauses(asked)
	for _, i := range behind {
		r.putBehind(ctx, i)
	}
	return nil
}

// isBehindIn reports whether the request keeps to an item's line, and has others ahead there.
func (r *request) isBehindIn(it *store.Item) bool {
	g := plan.GroupOf(it)
	queues := r.ForLimits && g.Budget.Wait > 0 || r.Begun && g.Budget.WaitsForReserves()
	if !queues || g.CountsUnsettled {
		return false
	}
	ahead, _ := r.spot.Ahead(plan.LineOf(&r.all, it))
	return ahead > 0
}

// findCauses looks at the items of some groups that have just failed. One that would pass if the
// unsettled reserves were given back gets a wait of a second, as the real one cannot be known.
func (r *request) findCauses(groups store.Groups) {
	for i := range r.all.Items {
		it := &r.all.Items[i]
		if groups&(1<<it.Group) == 0 || it.Verdict.Result != algorithm.Wait {
			continue
		}
		short := int64(it.Verdict.Debt) + it.Cost - it.Verdict.Remaining
		switch {
		case plan.GroupOf(it).Kind == policy.InFlight:
			r.awaits[i] = byFinishes
		case short <= r.unsettled(it.Group)*it.Cost:
			r.awaits[i] = byFinishes
			it.Verdict.Reset = min(it.Verdict.Reset, time.Second.Milliseconds())
		default:
			r.awaits[i] = byTime
		}
	}
}

// unsettled returns how many of the key's requests hold a reserve in a group.
func (r *request) unsettled(group uint8) int64 {
	for i := range r.all.Items {
		if it := &r.all.Items[i]; it.Group == group && plan.GroupOf(it).CountsUnsettled && it.Verdict.Result != 0 {
			return it.Budget.Rules[0].Capacity - it.Verdict.Remaining
		}
	}
	return 0
}
