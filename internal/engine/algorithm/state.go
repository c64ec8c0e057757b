package algorithm

import (
	"iter"
	"math"
	"slices"
)

// A State is what one key has spent under one kind and period. It holds no
// allowance, so it stays true when the count changes. A State with no Used and
// no Part has spent nothing.
//
//	          At                Used                Part
//	Window    newest slot's start  in all its Slots
//	Counter   window's start    in this window      in the previous window
//	Fixed     window's start    in this window
//	Bucket    last charge       whole tokens spent  and this many Period-ths of one
//	Log       newest entry      1 if it has any
//	Quota     window's end      in this window
//	InFlight  last lease's end  places in Entries   places whose names are not known
type State struct {
	At, Used, Part int64
	// Rate is the count in force at a bucket's last charge. The bucket refills
	// at that rate until its next, so lowering a count never locks anyone out
	// for longer than the old bucket took to fill.
	Rate int64
	// Entries are a Log's charges, or the places of an InFlight. They are
	// changed in place.
	Entries *Entries
	Slots   Slots
}

func (s *State) empty() bool { return s.Used|s.Part == 0 }

// Expiry returns the time from which s is as good as the zero State.
func (s *State) Expiry(kind Kind, period int64) int64 {
	switch {
	case s.empty():
		return math.MinInt64
	case kind == Counter:
		return s.At + 2*period
	case kind == Bucket:
		return s.At + s.refillTime(s.Used, period)
	case kind == Quota || kind == InFlight:
		return s.At
	default:
		return s.At + period
	}
}

// Advance moves s up to now and returns how much counts against it. A state
// from the future stays where it is, so a clock that steps back grants nothing.
func (s *State) Advance(r *Rule, now int64) int64 {
	switch r.Kind {
	case Window:
		return s.advanceWindow(r.Period, now)
	case Counter:
		return s.advanceCounter(r.Period, now)
	case Bucket:
		return s.advanceBucket(r.Period, now)
	case Log:
		return s.advanceLog(r.Period, now)
	case InFlight:
		return s.advancePlaces(now)
	case Quota:
		if s.empty() || now >= s.At {
			s.At, s.Used = r.WindowEnd(now), 0
		}
	default:
		if s.empty() || now-s.At >= r.Period {
			s.At, s.Used = now, 0
		}
	}
	return s.Used
}

// charge adds a cost, which may be negative or not fit, to an advanced state
// that had so much left. It returns what is left then.
func (s *State) charge(r *Rule, cost, left int64, e *Event) int64 {
	s.Rate = r.Count
	switch {
	case r.Kind == Window && 0 < cost && cost <= left:
		s.Slots[0] += int32(cost)
		s.Used += cost
		return left - cost
	case r.Kind == Window && cost < 0:
		s.AddToSlot(r.Period, e.ChargedAt, cost)
	case r.Kind == Window:
		s.AddToSlot(r.Period, s.At, cost)
	case r.Kind == InFlight:
		s.movePlace(cost > 0, e)
	case r.Kind == Log && cost < 0:
		s.refundLog(r.Period, -cost, e)
	case r.Kind == Log:
		s.chargeLog(r.Period, min(cost, r.MostUsed()-s.advanceLog(r.Period, e.Now)), e.Now)
	case 0 < cost && cost <= left:
		s.Used += cost
		return left - cost
	default:
		if cost < 0 {
			s.refund(r, -cost, e)
		} else {
			s.Used += min(cost, r.MostUsed())
		}
		if most := r.MostUsed(); s.Used >= most {
			s.Used = most
			if r.Kind == Bucket {
				s.Part = 0
			}
		}
	}
	return max(r.Capacity-s.Advance(r, e.Now), 0)
}

// refund takes an amount from the window that was charged, if that still
// counts. A bucket has no windows, and takes refunds for one period.
func (s *State) refund(r *Rule, amount int64, e *Event) {
	var charged bool
	switch r.Kind {
	case Counter:
		start := windowStart(e.ChargedAt, r.Period)
		charged = start == s.At
		if start == s.At-r.Period {
			s.Part = max(s.Part-amount, 0)
		}
	case Bucket:
		charged = e.Now-e.ChargedAt < r.Period
		if charged && amount > s.Used {
			s.Part = 0
		}
	case Quota:
		charged = r.WindowEnd(e.ChargedAt) == s.At
	default:
		charged = e.ChargedAt >= s.At
	}
	if charged {
		s.Used = max(s.Used-amount, 0)
	}
}

// fitsAt returns the first instant at which a cost fits that does not fit the
// advanced state now.
func (s *State) fitsAt(r *Rule, cost, now int64) int64 {
	allowed := r.Capacity - cost // the most that may count against s then
	switch r.Kind {
	case Window:
		return s.windowFallsTo(allowed, r.Period)
	case Counter:
		return s.counterFallsTo(allowed, r.Period)
	case Bucket:
		return s.At + s.refillTime(s.Used-allowed, r.Period)
	case Log:
		return s.Entries.lastOver(allowed) + r.Period
	default:
		return s.turnsAt(r, now)
	}
}

// turnsAt returns when an advanced state's window turns, its oldest entry
// expires or its bucket is full.
func (s *State) turnsAt(r *Rule, now int64) int64 {
	switch {
	case r.Kind == Counter:
		return s.At + r.Period
	case r.Kind == Quota:
		return s.At
	case r.Kind == InFlight:
		return now + r.Period
	case s.empty():
		return now
	case r.Kind == Window:
		return s.windowFallsTo(s.Used-1, r.Period)
	case r.Kind == Bucket:
		return s.At + s.refillTime(s.Used, r.Period)
	case r.Kind == Log:
		return s.Entries.list[s.Entries.after(now-r.Period)].at + r.Period
	default:
		return s.At + r.Period
	}
}

// ResetMark is the rule of a state that says when a count was last set from outside: by a
// reset, or to what the ledger has. Its time is in At and its sequence number in Part.
// An earlier charge is then no longer in the count as such. So it gets no refund, which
// would come out of something else, and is not added late, which could count it twice.
// No limit has this period, since theirs are whole seconds.
var ResetMark = Rule{Kind: Fixed, Count: 1, Capacity: 1, Period: Day + 1}

// ResetSince reports whether s, a ResetMark's, is later than the charge that e refunds.
func (s *State) ResetSince(e *Event) bool {
	return s.Used > 0 && (s.At > e.ChargedAt || s.At == e.ChargedAt && s.Part > int64(e.ChargedSeq))
}

// Charges yields the time and the cost of each charge that a Log or a Window holds, oldest first.
// For an InFlight it yields the end of each lease, and the name of its place.
func (s *State) Charges(r *Rule) iter.Seq2[int64, int64] {
	if r.Kind == InFlight {
		return s.places
	}
	if r.Kind != Window {
		return s.Entries.All()
	}
	return func(yield func(at, cost int64) bool) {
		for age, cost := range slices.Backward(s.Slots[:]) {
			if cost > 0 && !yield(s.At-int64(age)*(r.Period/SlotsPerPeriod), int64(cost)) {
				return
			}
		}
	}
}

// SetCharges is the reverse of Charges, for a state that has its At and none yet. They are end to end.
func (s *State) SetCharges(r *Rule, charges []int64) {
	if r.Kind == Window {
		s.Used, s.Part = 0, 0
	} else if len(charges) > 0 {
		s.Entries = new(Entries)
	}
	for charge := range slices.Chunk(charges, 2) {
		switch r.Kind {
		case Window:
			s.AddToSlot(r.Period, charge[0], charge[1])
		case InFlight:
			s.Take(&Event{Now: charge[0], Place: uint64(charge[1])})
		default:
			s.Entries.Append(charge[0], charge[1])
		}
	}
}
