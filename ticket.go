package weir

import (
	"context"
	"encoding/json"

	"github.com/weir/weir/internal/engine/hold"
	"github.com/weir/weir/internal/engine/plan"
)

// Ticket hands the request over, as a text from which [Limiter.Resume] makes a Pending
// again, in any process on the same store. This one then does nothing. A ticket that is
// not finished lapses after 10 minutes: its places are freed and its reserves kept.
// It names the caller, and is not encrypted. It is "" if the request has no place or reserve,
// and has then finished.
// node is as in [DecisionLogOptions].
func (p *Pending) Ticket(ctx context.Context, node string) (string, error) {
	if p == nil || !p.hold.AwaitsEnd() {
		return "", p.Finish(ctx, 0)
	}
	if p.model != nil {
		p.model.Ended(hold.End{}) // its end may be told to another process
	}
	var carried hold.Record
	p.mu.Lock()
	if r := p.record; r != nil {
		carried.Line = r.LogLine()
		carried.Line.Node = node
		carried.Budgets, _ = json.Marshal(r.Budgets) // they have nothing that fails to encode
		if r.Ledger != nil {
			carried.Ledger, _ = json.Marshal(r.Ledger)
		}
		r.line, r.Request.Header, r.Request.Query = carried.Line, nil, "" // it may be kept for 10 minutes
	}
	p.mu.Unlock()
	return p.hold.Ticket(ctx, carried)
}

// Resume returns the Pending that a ticket stands for, or an error for any other
// text. However often a ticket is resumed, only the first Finish counts. That
// fails while a shared store is away, and can be tried again.
func (l *Limiter) Resume(ticket string) (*Pending, error) {
	policy := l.plan.Load()
	h, carried, err := hold.Resume(l.stores, policy, ticket)
	if err != nil {
		return nil, err
	}
	p := newPending(h)
	if l.onFinish != nil {
		p.whenFinished(recordFromTicket(policy, carried), l.onFinish)
	}
	return p, nil
}

// recordFromTicket ignores what it cannot read, since only a ticket that is as it was issued is ever finished.
func recordFromTicket(policy *plan.Plan, carried hold.Record) *Record {
	r := &Record{Decision: Decision{Allowed: true, plan: policy, begun: true}, line: carried.Line}
	line, d := carried.Line, &r.Decision
	if line == nil {
		return r
	}
	var values []string
	for name, text := range line.Values {
		values = append(values, name, text)
	}
	d.Principal, d.Tier, d.Values = policy.Principal(line.Application, line.Person, line.Address), line.Tier, NewValues(values...)
	d.Category, d.Budget, d.Cost, d.Fallback = line.Category, line.Budget, line.Cost, line.Fallback
	_ = parseName(&d.Outcome, []byte(line.Outcome), outcomeNames)
	_ = parseName(&d.By, []byte(line.By), causeNames)
	r.Request = Request{
		Application: line.Application, Person: line.Person, Values: d.Values, Address: line.Address,
		Method: line.Method, Host: line.Host, Path: line.Path,
	}
	if !line.TierAssigned {
		r.Request.Tier = line.Tier
	}
	_ = json.Unmarshal(carried.Budgets, &r.Budgets)
	_ = json.Unmarshal(carried.Ledger, &r.Ledger)
	for _, b := range r.Budgets {
		switch b.Kind {
		case EdgeBudget:
			d.Checks.Edge, d.Checks.EdgeTrial = b.Limit, b.Trial
		case CategoryBudget:
			d.Checks.Limit, d.Checks.Trial = b.Limit, b.Trial
		}
	}
	return r
}
