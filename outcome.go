package weir

import (
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/answer"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
)

// Many things can object to one request. The first row that holds gives its
// outcome, its cause and its deciding limit:
//
//	what objects                           outcome       cause
//	a block                                refused       block
//	the edge, enforced                     refused       edge
//	no identity, or a bad key              refused       identity
//	an ambiguous path, too long a key      refused       path, key
//	a store that does not answer           refused       store
//	an enforced budget                     refused       limit
//	any of those above, in shadow          would_refuse  edge, identity, path, key
//	a budget in shadow                     would_refuse  limit
//	the edge's trial, then any other       would_refuse  trial
//	nothing                                allowed
//
// Within a row the longest wait decides, and for an allowed request the least
// remaining. The caller is only ever told of enforced limits. Settled budgets
// and places in flight count other things than requests, so they decide only
// when they object.

// outcomesOf returns what a target's budget i made of the request on its own, and what its trial did.
func outcomesOf(i int, to *plan.Target, checked, failed store.Groups) (limit, trial Outcome) {
	of := func(group store.Groups) Outcome {
		switch {
		case checked&group == 0:
			return 0
		case failed&group == 0:
			return Allowed
		case to.Enforced&group != 0:
			return Refused
		default:
			return WouldRefuse
		}
	}
	return of(1 << i), of(1 << (plan.MaxBudgets + i))
}

// applyEdge records the edge's verdicts, which show only when they object.
func (d *Decision) applyEdge(edge *plan.Target, items []store.Item) {
	var v plan.Verdicts
	v.Add(edge, items)
	d.Checks.Edge, d.Checks.EdgeTrial = outcomesOf(0, edge, v.Checked, v.Failed)
	d.applyObjections(&v, ByEdge)
}

// apply records the verdicts of the budgets.
func (d *Decision) apply(to *plan.Target, items []store.Item) error {
	var v plan.Verdicts
	v.Add(to, items)
	d.checked, d.failed = v.Checked, v.Failed
	if to.Budgets[0] == to.Category {
		d.Checks.Limit, d.Checks.Trial = outcomesOf(0, to, v.Checked, v.Failed)
	}
	d.applyObjections(&v, ByLimit)
	deciding := &v.Shadow
	if v.Enforced.Group != nil {
		deciding = &v.Enforced
		d.setHeaderLimit(deciding)
	}
	if d.Outcome == Allowed && deciding.Group != nil {
		d.setDecidingLimit(deciding)
	}
	if v.Enforced.Result == algorithm.TooMuch {
		return d.fail(answer.CostTooHigh, ByLimit, ErrCostTooHigh)
	}
	return nil
}

func (d *Decision) applyObjections(v *plan.Verdicts, by Cause) {
	switch {
	case v.Enforced.Fails():
		objection := answer.Closed
		if v.Enforced.Result == algorithm.Wait {
			objection = answer.UsedUp
		}
		_ = d.fail(objection, by, nil)
		d.setDecidingLimit(&v.Enforced)
		d.setHeaderLimit(&v.Enforced)
	case v.Shadow.Fails() && d.wouldRefuse(by):
		d.setDecidingLimit(&v.Shadow)
	case v.Trial.Fails() && d.wouldRefuse(ByTrial):
		d.setDecidingLimit(&v.Trial)
	}
}

// wouldRefuse makes by the cause, and reports so, unless an earlier one stands.
// A trial gives way to anything that is not one.
func (d *Decision) wouldRefuse(by Cause) bool {
	if d.Outcome != Allowed && (d.By != ByTrial || by == ByTrial) {
		return false
	}
	d.Outcome, d.By = WouldRefuse, by
	return true
}

func (d *Decision) setDecidingLimit(t *plan.Tightest) {
	d.Limit = t.Group.Limits[t.Rule].Limit
	d.Remaining = int(t.Remaining)
	d.Reset = time.Duration(t.Reset) * time.Millisecond
	d.RetryAfter, d.Budget = 0, ""
	if t.Result == algorithm.Wait {
		d.RetryAfter = d.Reset
	}
	if b := t.Group.Budget; b.Kind == NamedBudget {
		d.Budget = b.Name
	}
}

func (d *Decision) setHeaderLimit(t *plan.Tightest) {
	d.answer.Limit = &t.Group.Limits[t.Rule]
	d.answer.Remaining = t.Remaining
	d.answer.Reset = int32(answer.Seconds(t.Reset))
}

// fail refuses the request, and returns err.
func (d *Decision) fail(objection answer.Objection, by Cause, err error) error {
	d.Allowed, d.Outcome, d.By = false, Refused, by
	d.answer.Objection = objection
	return err
}
