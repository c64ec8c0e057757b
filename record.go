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

	// Ledger has what it was served under each metered budget.
	Ledger []LedgerEntry

	// Status and Duration are zero unless there was something to finish.
	Status   int
	Duration time.Duration
	// Unserved is set by [Pending.FinishUnserved].
	Unserved bool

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
	// Cost is the charge, as it was settled, and 0 after a refusal. A trial's is left out.
	Cost int `json:"cost,omitempty"`
}

// A LedgerEntry is a request's final cost in one metered budget, whatever limits it met.
// Tickets carry these, so the JSON may only gain fields.
type LedgerEntry struct {
	Budget string `json:"budget"`
	Key    Key    `json:"key,omitzero"`
	// Cost is negative where a Corrected record takes some back.
	Cost int `json:"cost,omitempty"`
	// Counted is set if the key's quotas have the cost too, so that a count without it has been lost.
	Counted bool `json:"counted,omitempty"`
	// Hourly is set if the budget has a quota per calendar hour.
	Hourly bool `json:"hourly,omitempty"`
	// Tokens say what the cost was made of, for a language model's answer.
	Tokens Tokens `json:"tokens,omitzero"`
}

func newLedgerEntry(b *plan.Budget, key []byte) LedgerEntry {
	readable, _ := b.ReadKey(key) // the plan wrote it
	return LedgerEntry{Budget: b.Name, Key: readable, Hourly: slices.Contains(b.QuotaPeriods, time.Hour)}
}

// NewRecord returns the Record of a decision that has nothing to finish. Of the budgets it has only the edge.
func NewRecord(r Request, d Decision) *Record { return new(Record).describe(&r, &d) }

// describe adds the request and its decision to what the budgets have put in r, and returns r.
func (r *Record) describe(request *Request, d *Decision) *Record {
	r.Time, r.Request, r.Decision = d.Time(), *request, *d
	if d.plan != nil {
		r.Time = r.Time.In(d.plan.Zone)
	}
	r.Request.Identify, r.Request.BeforeWait, r.Request.EdgeDecision = nil, nil, nil
	r.Decision.pending, r.Decision.modelled = nil, nil
	if d.Checks.Edge != 0 || d.Checks.EdgeTrial != 0 {
		r.Budgets = slices.Insert(r.Budgets, 0, BudgetRecord{
			BudgetCheck: BudgetCheck{Budget: "edge", Limit: d.Checks.Edge, Trial: d.Checks.EdgeTrial},
			Kind:        EdgeBudget, Key: Key{Address: d.plan.Principal("", "", request.Address).Address},
		})
	}
	return r
}

// budget returns what r has of one, or nil.
func (r *Record) budget(b *plan.Budget) *BudgetRecord {
	i := slices.IndexFunc(r.Budgets, func(known BudgetRecord) bool { return known.Budget == b.Name && known.Kind == b.Kind })
	if i < 0 {
		return nil
	}
	return &r.Budgets[i]
}

// addBudgets describes those of an answered query. r may be nil.
func (r *Record) addBudgets(d *Decision, q *store.Query) {
	if r == nil {
		return
	}
	r.Budgets = make([]BudgetRecord, len(d.target.Budgets), len(d.target.Budgets)+1) // with room for the edge
	for i, b := range d.target.Budgets {
		r.Budgets[i] = BudgetRecord{BudgetCheck: d.checkOf(i), Kind: b.Kind}
	}
	failed := q.Failed()
	for i := range q.Items {
		it := &q.Items[i]
		g, record := plan.GroupOf(it), &r.Budgets[it.Group%plan.MaxBudgets]
		if record.Key == (Key{}) {
			record.Key, _ = g.Budget.ReadKey(q.Key(it)) // the plan wrote it
		}
		if it.Needs&failed == 0 && !it.Peek && !g.Stored.Trial && g.Kind != InFlight && !g.CountsUnsettled {
			record.Cost = int(it.Cost)
		}
	}
}

// addToLedger gives the record of an allowed request its entries, unless it is nil. If its end
// will be seen, it gets a Pending, since that can change a cost or leave it unserved.
func (l *Limiter) addToLedger(record *Record, c *plan.Caller, to *plan.Target, overrides []*plan.Override, d *Decision, why purpose) {
	if record == nil {
		return
	}
	for _, b := range to.Metered {
		key, ok := c.Key(b)
		if !ok || b.IsFreeFor(c.Method) {
			continue
		}
		entry := newLedgerEntry(b, key)
		entry.Cost = b.Reserve(d.Cost)
		heldInShadow := b.Mode == Shadow && (d.Outcome == WouldRefuse && d.By != ByTrial || d.modelled != nil)
		entry.Counted = b.QuotasFor(c.Tier, overrides) != nil && !heldInShadow
		record.Ledger = append(record.Ledger, entry)
		if why != toBegin {
			continue
		}
		if d.pending == nil {
			d.pending = newPending(hold.Empty(l.stores, d.at))
		}
		if b.Settle != nil {
			d.pending.hold.AddCost(b, key, int64(entry.Cost))
			d.begun = true
		}
	}
}

// complete adds how the request has finished.
func (r *Record) complete(end *hold.End) {
	r.Time, r.Decision.at = time.UnixMilli(end.Began).In(r.Decision.plan.Zone), end.Began
	r.Status, r.Duration, r.Unserved = end.Status, time.Duration(end.Duration)*time.Millisecond, end.Unserved
	if r.Decision.begun || end.Unserved {
		r.end = lineEnd(end)
	}
	if end.Recorded {
		r.Kind, r.Budgets, r.Ledger = Corrected, nil, nil
	}
	if end.Unfinished {
		// A refund may yet reach the store before it reaches the ledger.
		for i := range r.Ledger {
			r.Ledger[i].Counted = false
		}
	}
	r.settle(end.Costs)
	if end.Unserved {
		r.Ledger = nil
	}
}

func lineEnd(end *hold.End) decisionlog.End {
	line := decisionlog.End{Status: end.Status, Duration: &end.Duration, Seq: end.Seq, Unserved: end.Unserved}
	for _, c := range end.Costs {
		if c.Given || !c.Budget.CountsStatuses() {
			if line.Settled == nil {
				line.Settled = map[string]int64{}
			}
			line.Settled[c.Budget.Name] = c.Final
		}
	}
	return line
}

// settle corrects the reserves to the final costs. A budget that the record lacks has had
// its reserve recorded elsewhere, and so is left with the difference.
func (r *Record) settle(costs []hold.Cost) {
	for _, c := range costs {
		b, difference := c.Budget, int(c.Final-c.Reserve)
		if known := r.budget(b); known == nil {
			key, _ := b.ReadKey(c.Key) // the hold has checked it
			r.Budgets = append(r.Budgets, BudgetRecord{BudgetCheck: BudgetCheck{Budget: b.Name}, Kind: NamedBudget, Key: key, Cost: difference})
		} else if known.Cost == int(c.Reserve) { // and so was charged
			known.Cost = int(c.Final)
		}
		if !b.Metered {
			continue
		}
		i := slices.IndexFunc(r.Ledger, func(known LedgerEntry) bool { return known.Budget == b.Name })
		if i < 0 {
			i = len(r.Ledger)
			r.Ledger = append(r.Ledger, newLedgerEntry(b, c.Key))
		}
		r.Ledger[i].Cost += difference
		r.Ledger[i].Tokens = c.Tokens
	}
}
