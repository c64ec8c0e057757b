// Package algorithm is weir's arithmetic: state, limits, cost and time go in,
// and new state and a verdict come out. It reads no clock and takes no lock.
//
// Time is whole milliseconds since the Unix epoch, and everything is an
// integer, so that a shared store's script can agree with it bit for bit.
package algorithm

import "math/bits"

// The bounds of a rule. Within them every product can be taken in two halves
// below 2^53, which keeps it exact in Lua, whose numbers are doubles.
const (
	MaxCount  = 1_000_000_000
	MaxPeriod = 366 * 24 * 60 * 60 * 1000 // also the longest that a bucket may take to refill
	MaxRules  = 8                         // in one decision
)

// A Kind is one of the four algorithms.
type Kind uint8

// The kinds. Their values are part of the shared store's format.
const (
	Counter Kind = iota + 1
	Fixed
	Log
	Bucket
)

// A Rule is one limit.
type Rule struct {
	Kind     Kind
	Count    int64
	Capacity int64 // the most that can be spent at once: Count, or a bucket's burst
	Period   int64
}

// A State is what one principal has spent under one kind and period. It holds
// no allowance, so it stays true when the count changes. The zero State has
// spent nothing.
//
//	         At                Used                Part
//	Counter  window's start    in this window      in the previous window
//	Fixed    window's start    in this window
//	Bucket   last charge       whole tokens spent  and this many Period-ths of one
//	Log      newest entry      1 if it has any
type State struct {
	At, Used, Part int64
	// Rate is the count in force at a bucket's last charge. The bucket refills
	// at that rate until its next, so lowering a count never locks anyone out
	// for longer than the old bucket took to fill.
	Rate int64
	// Entries are a Log's. A charge adds to them in place.
	Entries *Entries
}

// Expiry returns the time from which s is as good as the zero State.
func (s *State) Expiry(kind Kind, period int64) int64 {
	switch {
	case s.Used == 0 && s.Part == 0:
		return -1 << 63
	case kind == Counter:
		return s.At + 2*period
	case kind == Bucket:
		return s.At + s.refillTime(s.Used, period)
	default:
		return s.At + period
	}
}

// A Result says whether a cost fits.
type Result uint8

// The results. The zero Result belongs to a verdict that was never asked for.
const (
	Pass    Result = iota + 1
	Wait           // it fits after Verdict.Reset
	Closed         // a count of 0 refuses everything
	TooMuch        // the cost is more than a rule's capacity
)

// A Verdict is the answer of all of a decision's rules together.
type Verdict struct {
	Result Result
	// Rule is the index of the rule with the longest wait if the cost must
	// wait, and otherwise of the one with the least remaining.
	Rule uint8
	// Remaining is how many requests of cost 1 would pass now.
	Remaining int64
	// Reset is the wait if there is one, or else the time until that rule's
	// window turns, its oldest entry expires or its bucket is full.
	Reset int64
}

// Decide judges a cost against every rule, each with the state at its index,
// and sets *v. If the cost passes them all and charge is set, it is added to
// every state. The caller keeps the states only in that case.
func Decide(rules []Rule, states []State, cost, now int64, charge bool, v *Verdict) {
	states = states[:len(rules)]
	var left [MaxRules]int32
	least := int64(MaxCount)
	for i := range rules {
		n := max(rules[i].Capacity-states[i].advance(&rules[i], now), 0)
		left[i] = int32(n)
		least = min(least, n)
	}

	v.Result = Pass
	need, spent := int64(1), int64(0)
	switch {
	case cost > least:
		v.Result = Wait
		for i := range rules {
			if rules[i].Capacity == 0 {
				*v = Verdict{Result: Closed, Rule: uint8(i), Reset: rules[i].Period}
				return
			}
			if cost > rules[i].Capacity {
				v.Result = TooMuch
			}
		}
		if v.Result == Wait {
			need = cost
		}
	case charge:
		spent = cost
		for i := range rules {
			states[i].charge(&rules[i], cost, now)
		}
	}

	v.Remaining, v.Reset = least-spent, -1
	for i := range rules {
		var reset int64
		switch n := int64(left[i]); {
		case n-spent < need:
			reset = states[i].fitsAt(&rules[i], need) - now
		case n == least:
			reset = states[i].turnsAt(&rules[i], now) - now
		default:
			continue
		}
		if reset >= v.Reset {
			v.Rule, v.Reset = uint8(i), reset
		}
	}
}

// advance moves s up to now and returns how much counts against it. A state
// from the future stays where it is, so a clock that steps back grants nothing.
func (s *State) advance(r *Rule, now int64) int64 {
	switch r.Kind {
	case Counter:
		return s.advanceCounter(r.Period, now)
	case Bucket:
		return s.advanceBucket(r.Period, now)
	case Log:
		return s.advanceLog(r.Period, now)
	default:
		if s.Used == 0 || now-s.At >= r.Period {
			s.At, s.Used = now, 0
		}
		return s.Used
	}
}

// charge adds cost to an advanced state.
func (s *State) charge(r *Rule, cost, now int64) {
	s.Used += cost
	s.Rate = r.Count
	if r.Kind == Log {
		s.chargeLog(r.Period, cost, now)
	}
}

// fitsAt returns the first instant at which a cost fits that does not fit the
// advanced state now.
func (s *State) fitsAt(r *Rule, cost int64) int64 {
	allowed := r.Capacity - cost // the most that may count against s then
	switch r.Kind {
	case Counter:
		return s.counterFallsTo(allowed, r.Period)
	case Bucket:
		return s.At + s.refillTime(s.Used-allowed, r.Period)
	case Log:
		return s.Entries.lastOver(allowed) + r.Period
	default:
		return s.At + r.Period
	}
}

// turnsAt returns when an advanced state's window turns, its oldest entry
// expires or its bucket is full.
func (s *State) turnsAt(r *Rule, now int64) int64 {
	switch {
	case r.Kind == Counter:
		return s.At + r.Period
	case s.Used == 0 && s.Part == 0:
		return now
	case r.Kind == Bucket:
		return s.At + s.refillTime(s.Used, r.Period)
	case r.Kind == Log:
		return s.Entries.list[s.Entries.after(now-r.Period)].at + r.Period
	default:
		return s.At + r.Period
	}
}

// mulDiv returns the quotient and remainder of a*b/c, with a 128-bit product.
// None is negative, and the quotient must fit.
func mulDiv(a, b, c int64) (q, r int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	uq, ur := bits.Div64(hi, lo, uint64(c))
	return int64(uq), int64(ur)
}

// Refills reports whether an empty bucket is full again within MaxPeriod.
func (r Rule) Refills() bool {
	hi, lo := bits.Mul64(uint64(r.Capacity), uint64(r.Period))
	maxHi, maxLo := bits.Mul64(uint64(r.Count), MaxPeriod)
	return hi < maxHi || hi == maxHi && lo <= maxLo
}
