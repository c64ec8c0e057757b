package weir

import (
	"context"
	"slices"

	"github.com/weir/weir/internal/engine/hold"
	"github.com/weir/weir/internal/engine/line"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/wait"
)

// A Simulation is a clock on which requests can wait: see Options.Simulation.
type Simulation = line.Simulation

// Wait is [Limiter.Decide] with r.Wait set: it holds a request that would be refused, for as
// long as the policy allows. If ctx ends first, the request is refused and costs nothing.
func (l *Limiter) Wait(ctx context.Context, r Request) (Decision, error) {
	r.Wait = true
	return l.Decide(ctx, r)
}

// termsOf says how a request may wait.
func (l *Limiter) termsOf(ctx context.Context, r *Request, to *plan.Target, why purpose) wait.Terms {
	if !to.Waits || why == toPeek || !l.stores.CanWait() {
		return wait.Terms{}
	}
	return wait.Terms{ForLimits: r.Wait, ForReserves: why == toBegin, Begun: why == toBegin, Gone: ctx.Done(), Before: r.BeforeWait}
}

// A modelled request has gone ahead, while a model of it waits under what is in shadow.
type modelled struct {
	*wait.Model
	// before is its Decision, but for what the budgets make of it.
	before Decision
}

// follow has the model of a request learn how that ends.
func (l *Limiter) follow(d *Decision, q *store.Query) {
	if d.pending == nil {
		d.pending = newPending(hold.Empty(l.stores, d.at))
	}
	d.pending.model = d.modelled.Model
	for i := range q.Items {
		if b := plan.GroupOf(&q.Items[i]).Budget; b.Settle != nil {
			d.pending.hold.AddCost(b, slices.Clone(q.Key(&q.Items[i])), int64(b.Reserve(d.Cost)))
		}
	}
}

// WhenFinal calls read with d, at once unless the request would be waiting under limits that
// are in shadow or on trial. d then takes it to pass, and read is called when that is known,
// on another goroutine. A [Record] always has the final Decision.
func (d *Decision) WhenFinal(read func(Decision)) {
	m := d.modelled
	if m == nil {
		read(*d)
		return
	}
	m.WhenDecided(func(outcome *wait.Outcome) {
		final := m.before
		_ = final.apply(final.target, outcome.Items) // only what is enforced causes an error
		final.Waited = outcome.Waited
		read(final)
	})
}

// whenFinal returns read, for a record that may have yet to get its final Decision.
func (d *Decision) whenFinal(read func(*Record)) func(*Record) {
	if d.modelled == nil {
		return read
	}
	provisional := *d
	return func(r *Record) {
		provisional.WhenFinal(func(final Decision) {
			copied := *r
			final.begun, final.at = r.Decision.begun, r.Decision.at
			copied.Decision, copied.Budgets = final, slices.Clone(r.Budgets)
			for i, b := range final.target.Budgets {
				if n := slices.IndexFunc(copied.Budgets, func(known BudgetRecord) bool { return known.Budget == b.Name && known.Kind == b.Kind }); n >= 0 {
					copied.Budgets[n].BudgetCheck = final.checkOf(i)
				}
			}
			read(&copied)
		})
	}
}
