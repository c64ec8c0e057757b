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

// deliver has read called with the request's record, once it has finished and its Decision is final.
func (d *Decision) deliver(record *Record, read func(*Record)) {
	if d.modelled != nil {
		read = d.withFinalDecision(read)
	}
	if d.pending != nil {
		d.pending.whenFinished(record, read)
	} else {
		read(record)
	}
}

// withFinalDecision returns read, for a record that has yet to get that.
func (d *Decision) withFinalDecision(read func(*Record)) func(*Record) {
	provisional := *d
	return func(r *Record) {
		provisional.WhenFinal(func(final Decision) {
			copied := *r
			final.begun, final.at = r.Decision.begun, r.Decision.at
			copied.Decision, copied.Budgets = final, slices.Clone(r.Budgets)
			for i, b := range final.target.Budgets {
				if known := copied.budget(b); known != nil {
					known.BudgetCheck = final.checkOf(i)
				}
			}
			read(&copied)
		})
	}
}
