// Package algorithm is weir's arithmetic: state, limits, cost and time go in,
// and new state and a verdict come out. It reads no clock and takes no lock.
//
// Time is whole milliseconds since the Unix epoch, and everything is an
// integer, so that a shared store's script can agree with it bit for bit.
package algorithm

import "math"

// A Result says whether a cost fits. Each is worse than the one before.
type Result uint8

// The results. The zero Result belongs to a verdict that was never asked for.
const (
	Void Result = iota + 1 // a refund or a late charge that a ResetMark has overtaken
	Pass
	Wait    // it fits after Verdict.Reset
	TooMuch // the cost is more than a rule's capacity
	Closed  // a count of 0 refuses everything
)

// A Verdict is the answer of a set of rules together.
type Verdict struct {
	Result Result
	// Rule is the index of the rule with the longest wait if the cost must
	// wait, and otherwise of the one with the least remaining.
	Rule uint8
	// Charged says that the states were changed.
	Charged bool
	// Debt is the most that any rule is over its capacity, up to 2^31, if the cost must wait.
	Debt int32
	// Remaining is how many requests of cost 1 would pass now.
	Remaining int64
	// Reset is the wait if there is one, or else the time until that rule's
	// window turns, its oldest entry expires or its bucket is full.
	Reset int64
}

// Fails reports whether the verdict objects to its cost.
func (v *Verdict) Fails() bool { return v.Result > Pass }

// Charging says when a cost is charged.
type Charging uint8

// The choices.
const (
	Never Charging = iota
	IfItFits
	// Always runs into debt if it must. Only a closed rule is never charged.
	Always
)

// An Event is what a decision depends on besides rules, states and a cost.
type Event struct {
	Now int64
	// ChargedAt is when the charge was made that a negative cost refunds, and
	// ChargedSeq its place among the decisions of that millisecond.
	ChargedAt  int64
	ChargedSeq uint32
	// Late is set for a cost that is itself a charge made at ChargedAt, while the shared store was away.
	Late bool
	// Renewal is set if the place in flight has been taken before.
	Renewal bool
	// Place names the place in flight that is taken, renewed or given back.
	// One that is taken or renewed lapses after Lease.
	Place uint64
	Lease int64
}

// Decide judges a cost against every rule, each with the state at its index,
// and sets *v. The caller keeps the states only if v.Charged is set.
//
// A negative cost is a refund. It always passes, unless it is of a place in
// flight that is not held.
func Decide(rules []Rule, states []State, cost int64, e *Event, charging Charging, v *Verdict) {
	// The commonest case needs no comparing of rules, and no wait.
	if r, s := &rules[0], &states[0]; len(rules) == 1 && cost > 0 && charging != Never {
		if left := r.Capacity - s.Advance(r, e.Now); cost < left {
			v.Result, v.Rule, v.Charged, v.Debt, v.Remaining = Pass, 0, true, 0, s.charge(r, cost, left, e)
			v.Reset = s.turnsAt(r, e.Now) - e.Now
			return
		}
	}
	decideAll(rules, states, cost, e, charging, v)
}

func decideAll(rules []Rule, states []State, cost int64, e *Event, charging Charging, v *Verdict) {
	states = states[:len(rules)]
	var left [MaxRules]int64
	least, debt := int64(MaxQuota), int64(0)
	for i := range rules {
		unspent := rules[i].Capacity - states[i].Advance(&rules[i], e.Now)
		left[i], debt = max(unspent, 0), max(debt, -unspent)
		least = min(least, left[i])
	}

	v.Result, v.Charged, v.Debt = Pass, false, 0
	wanted := int64(1) // the cost that Reset is the wait for
	if cost > least || least == 0 || cost < 0 {
		judgeFully(rules, states, cost, least, e, v)
		if v.Result == Closed {
			return
		}
		if v.Result == Wait {
			wanted, v.Debt = max(cost, 1), int32(min(debt, math.MaxInt32))
		}
	}
	if cost != 0 && (charging == Always || charging == IfItFits && v.Result == Pass) {
		v.Charged, least = true, MaxQuota
		for i := range rules {
			left[i] = states[i].charge(&rules[i], cost, left[i], e)
			least = min(least, left[i])
		}
	}

	v.Remaining, v.Reset = least, -1
	for i := range rules {
		var reset int64
		switch {
		case left[i] < wanted:
			reset = states[i].fitsAt(&rules[i], wanted, e.Now) - e.Now
		case left[i] == least:
			reset = states[i].turnsAt(&rules[i], e.Now) - e.Now
		default:
			continue
		}
		if reset >= v.Reset {
			v.Rule, v.Reset = uint8(i), reset
		}
	}
}

// judgeFully sets the result of a cost that does not simply fit in what is left.
func judgeFully(rules []Rule, states []State, cost, left int64, e *Event, v *Verdict) {
	if cost > left || cost < 0 && rules[0].Kind == InFlight && !states[0].Holds(e.Place) {
		v.Result = Wait
	}
	for i := range rules {
		switch r := &rules[i]; {
		case r.Capacity == 0:
			*v = Verdict{Result: Closed, Rule: uint8(i), Reset: r.Period}
			if r.Kind == Quota {
				v.Reset = states[i].At - e.Now
			}
			return
		case cost > r.Capacity:
			v.Result = TooMuch
		}
	}
}
