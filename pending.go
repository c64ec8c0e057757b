package weir

import (
	"context"
	"iter"
	"sync"

	"github.com/weir/weir/internal/engine/hold"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/wait"
)

// A Pending is a request that has begun and has something to finish: places in
// flight to give back, reserves to settle, or quotas to refund if it goes unserved. It holds them until Finish is
// called, whatever happens to the policy meanwhile. On a shared store its places
// are leases, which it renews, and which lapse 20 seconds after its process dies.
//
// It is safe for concurrent use. The nil Pending has nothing to finish.
type Pending struct {
	hold  *hold.Hold
	model *wait.Model // nil unless the request would have waited

	mu      sync.Mutex
	record  *Record // nil until something reads it
	readers []func(*Record)
	end     *hold.End // nil until it has finished
}

func newPending(h *hold.Hold) *Pending {
	if h == nil {
		return nil
	}
	p := &Pending{hold: h}
	h.OnEnd = p.ended
	return p
}

// whenFinished has the request's record read once it is complete. The first to be offered is used.
func (p *Pending) whenFinished(record *Record, read func(*Record)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.record == nil {
		p.record = record
		if p.end != nil {
			record.complete(p.end)
		}
	}
	if p.end != nil {
		read(p.record)
	} else {
		p.readers = append(p.readers, read)
	}
}

func (p *Pending) ended(end hold.End) {
	if p.model != nil {
		p.model.Ended(end)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end = &end
	if p.record != nil {
		p.record.complete(&end)
	}
	for _, read := range p.readers {
		read(p.record)
	}
}

// AwaitsEnd reports whether the request has a place or a reserve. If not, it can be
// finished as soon as it is known to be served.
func (p *Pending) AwaitsEnd() bool { return p != nil && (p.hold.AwaitsEnd() || p.model != nil) }

// Reserves yields each settled budget in which the request has a cost, and its reserve.
func (p *Pending) Reserves() iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		if p != nil {
			p.hold.Reserves(yield)
		}
	}
}

// SetCost gives the request's real cost, for Finish to charge in place of the
// reserve. One that is negative or over 10^12 keeps the reserve. A budget whose
// Settle has only KeepOn is left alone if there are others.
func (p *Pending) SetCost(cost int) { p.SetBudgetCost("", cost) }

// SetBudgetCost is [Pending.SetCost] for one budget.
func (p *Pending) SetBudgetCost(name string, cost int) {
	if p != nil {
		p.hold.SetCost(name, cost)
	}
}

// SetTokens is [Pending.SetBudgetCost] for a language model's answer, whose parts the ledger keeps.
func (p *Pending) SetTokens(budget string, tokens Tokens) {
	if p != nil {
		p.hold.SetTokens(budget, tokens)
	}
}

// Finish gives back the request's places, and settles its reserves. status is
// the answer's, or 0 if there was none: for a job, or a caller who hung up. In
// each settled budget, the first row that holds gives the final cost:
//
//	a status that KeepOn leaves out       0
//	a cost was set                        that, even if it is more than is left
//	no KeepOn, and a status of 400 up     0
//	otherwise                             the reserve
//
// A refund goes only to the window that was charged, unless that has been reset since.
// Finish goes on after ctx has ended, and calling it again does nothing. While a
// shared store is away, it settles in this process, and the store is told later.
func (p *Pending) Finish(ctx context.Context, status int) error {
	if p == nil {
		return nil
	}
	return p.hold.Finish(ctx, hold.Ending{Status: status})
}

// FinishUnserved is [Pending.Finish] for a request whose work was not done, through no
// choice of its caller's. Its quotas and reserves are given back, and it is left out of
// the ledger. Its rates stay charged.
func (p *Pending) FinishUnserved(ctx context.Context, status int) error {
	if p == nil {
		return nil
	}
	return p.hold.Finish(ctx, hold.Ending{Status: status, Unserved: true})
}

// AddCost charges r's Cost to the settled budgets that it meets, whatever is left,
// and to nothing else. It is for a cost that is reported apart from its request, with
// nothing to tie the two together. The Decision is Allowed, and its Budget is one
// that was charged, if any was.
func (l *Limiter) AddCost(ctx context.Context, r Request) (Decision, error) {
	if r.Identify != nil {
		r.setIdentity(r.Identify(ctx))
	}
	d := Decision{Allowed: true, Outcome: Allowed}
	var c plan.Caller
	to, _, err := l.route(&r, &d, &c)
	overrides := d.identify(&c, &r, l.tierFor(&r), nil)
	switch {
	case r.Cost < 0:
		return d, negativeCost(r.Cost)
	case err != nil:
		return d, err
	}
	h := hold.ForAddedCost(l.stores, &c, to, overrides)
	if h == nil {
		return d, nil
	}
	h.OnEnd = func(end hold.End) {
		d.at, d.seq, d.Budget = end.Began+end.Duration, end.Seq, end.Costs[len(end.Costs)-1].Budget.Name
		if l.onFinish != nil {
			record := NewRecord(r, d)
			record.Kind = AddedCost
			record.settle(end.Costs)
			for i, entry := range record.Ledger {
				record.Ledger[i].Counted = c.Plan.BudgetNamed(entry.Budget).QuotasFor(c.Tier, overrides) != nil
			}
			l.onFinish(record)
		}
	}
	h.SetCost("", d.Cost)
	err = h.Finish(ctx, hold.Ending{})
	return d, err
}
