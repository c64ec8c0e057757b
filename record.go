package weir

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/decisionlog"
	"github.com/weir/weir/internal/engine/hold"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
)

// A Record is all that became of one request. There is one for each, when it has
// finished: see Options.OnFinish. Those who read it must not modify it.
type Record struct {
	Kind RecordKind
	// Time is when it began, in the policy's Timezone.
	Time time.Time
	// Request has the identity that was found for it.
	Request  Request
	Decision Decision
	// Budgets are those that it met: the edge, its category, and then the named ones.
	Budgets []BudgetRecord

	// Status and Duration are zero unless there was something to finish.
	Status   int
	Duration time.Duration

	end  decisionlog.End
	line *decisionlog.Line // set for a request that a ticket has carried
}

// A RecordKind tells the Record of a request that a policy decided from the others.
type RecordKind uint8

// The kinds.
const (
	Requested RecordKind = iota
	// AddedCost is from [Limiter.AddCost].
	AddedCost
	// Corrected has what a ticket's finish changed, after its request had had its Record.
	Corrected
	// EnvoyCall was decided by Envoy's own files. Its domain is its category, and its rules are its budgets.
	EnvoyCall
)

// A BudgetRecord is what one budget made of a request, and what it was charged.
// Tickets carry these, so the JSON may only gain fields.
type BudgetRecord struct {
	BudgetCheck
	Kind BudgetKind `json:"kind"`
	Key  Key        `json:"key,omitzero"`
	// Cost is the final charge, and 0 after a refusal. A trial's is left out.
	Cost int `json:"cost,omitempty"`
	// Quotas are the budget's for this request.
	Quotas []Limit `json:"quotas,omitempty"`
}

// NewRecord returns the Record of a decision that has nothing to finish. Of the budgets it has only the edge.
func NewRecord(r Request, d Decision) *Record { return newRecord(&r, &d, nil) }

func newRecord(r *Request, d *Decision, budgets []BudgetRecord) *Record {
	record := &Record{Time: d.Time(), Request: *r, Decision: *d, Budgets: budgets}
	if d.plan != nil {
		record.Time = record.Time.In(d.plan.Zone)
	}
	record.Request.Identify, record.Request.EdgeDecision, record.Decision.pending = nil, nil, nil
	if d.Checks.Edge != 0 || d.Checks.EdgeTrial != 0 {
		record.Budgets = slices.Insert(budgets, 0, BudgetRecord{
			BudgetCheck: BudgetCheck{Budget: "edge", Limit: d.Checks.Edge, Trial: d.Checks.EdgeTrial},
			Kind:        EdgeBudget, Key: Key{Address: d.plan.Principal("", "", r.Address).Address},
		})
	}
	return record
}

// budgetRecords describes the budgets of an answered query, if anything reads records.
func (l *Limiter) budgetRecords(d *Decision, q *store.Query) []BudgetRecord {
	if l.onFinish == nil {
		return nil
	}
	all := make([]BudgetRecord, len(d.target.Budgets), len(d.target.Budgets)+1) // with room for the edge
	for i, b := range d.target.Budgets {
		all[i] = BudgetRecord{BudgetCheck: d.checkOf(i), Kind: b.Kind}
	}
	for i := range q.Items {
		it := &q.Items[i]
		g, record := plan.GroupOf(it), &all[it.Group%plan.MaxBudgets]
		if record.Key == (Key{}) {
			record.Key, _ = g.Budget.ReadKey(q.Key(it)) // the plan wrote it
		}
		if it.Verdict.Charged {
			record.charge(g, it.Cost)
		}
	}
	return all
}

func (b *BudgetRecord) charge(g *plan.Group, cost int64) {
	if g.Stored.Trial || g.Kind == InFlight {
		return
	}
	b.Cost = int(cost)
	if g.Kind == Quota {
		b.Quotas = plan.LimitSet{g}.List()
	}
}

// complete adds how the request has finished.
func (r *Record) complete(end *hold.End) {
	r.Time, r.Decision.at = time.UnixMilli(end.Began).In(r.Decision.plan.Zone), end.Began
	r.Status, r.Duration = end.Status, time.Duration(end.Duration)*time.Millisecond
	r.end = decisionlog.End{Status: end.Status, Duration: &end.Duration, Seq: end.Seq}
	for _, c := range end.Costs {
		if b := c.Group.Budget; c.Given || !b.CountsStatuses() {
			if r.end.Settled == nil {
				r.end.Settled = map[string]int64{}
			}
			r.end.Settled[b.Name] = c.Final
		}
	}
	if end.Recorded {
		r.Kind, r.Budgets = Corrected, nil
	}
	r.settle(end.Costs)
}

// settle sets the final costs. A budget that the record lacks has had its reserve
// recorded elsewhere, and so gets the difference.
func (r *Record) settle(costs []hold.Cost) {
	had := len(r.Budgets)
	for _, c := range costs {
		b := c.Group.Budget
		i := slices.IndexFunc(r.Budgets, func(known BudgetRecord) bool { return known.Budget == b.Name && known.Kind == NamedBudget })
		if i < 0 {
			key, _ := b.ReadKey(c.Key) // the hold has checked it
			i = len(r.Budgets)
			r.Budgets = append(r.Budgets, BudgetRecord{BudgetCheck: BudgetCheck{Budget: b.Name}, Kind: NamedBudget, Key: key})
		}
		if i < had {
			r.Budgets[i].charge(c.Group, c.Final)
		} else {
			r.Budgets[i].charge(c.Group, c.Final-c.Reserve)
		}
	}
}
