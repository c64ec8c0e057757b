package algorithm

import (
	"math/bits"
	"time"
)

// The bounds of a rule. Within them every product can be taken in two halves
// below 2^53, which keeps it exact in Lua, whose numbers are doubles.
const (
	MaxCount    = 1_000_000_000
	MaxQuota    = 1_000_000_000_000
	MaxInFlight = 100_000
	MaxPeriod   = 366 * 24 * 60 * 60 * 1000 // also the longest that a bucket may take to refill
	MaxRules    = 8                         // that are judged together
)

// A Kind is a way of counting.
type Kind uint8

// The kinds. Their values are part of the stores' formats.
const (
	Counter Kind = iota + 1
	Fixed
	Log
	Bucket
	Quota    // windows that turn at the boundaries of a calendar
	InFlight // places that are held until they are given back
	Window   // slots that are aligned to the clock
)

// A Rule is one limit.
type Rule struct {
	Kind     Kind
	Count    int64
	Capacity int64 // the most that can be spent at once: Count, or a bucket's burst
	// Period is the length of a window. For InFlight it is the wait that is
	// advised, since the real one cannot be known.
	Period int64
	// Zone has the calendar of a Quota, whose Period is then Hour, Day, Week,
	// Year or one from MonthFrom. With none, a Quota's windows are aligned to the Unix epoch.
	Zone *time.Location
}

// Refills reports whether an empty bucket is full again within MaxPeriod.
func (r Rule) Refills() bool {
	hi, lo := bits.Mul64(uint64(r.Capacity), uint64(r.Period))
	maxHi, maxLo := bits.Mul64(uint64(r.Count), MaxPeriod)
	return hi < maxHi || hi == maxHi && lo <= maxLo
}

// narrow is the most that fits the 30 bits of a count in the stores.
const narrow = 1<<30 - 1

// MostUsed returns where debt stops growing. That is never below the capacity,
// and keeps a state within the bits that the stores have for it.
func (r *Rule) MostUsed() int64 {
	switch r.Kind {
	case Quota:
		return 1000 * MaxQuota
	case Bucket:
		refilled, _ := mulDiv(r.Count, MaxPeriod, r.Period)
		return min(refilled, narrow)
	default:
		return narrow
	}
}

// mulDiv returns the quotient and remainder of a*b/c, with a 128-bit product.
// None is negative, and the quotient must fit.
func mulDiv(a, b, c int64) (q, r int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	uq, ur := bits.Div64(hi, lo, uint64(c))
	return int64(uq), int64(ur)
}

// windowStart returns the start of the window, aligned to the Unix epoch, that t is in.
func windowStart(t, period int64) int64 {
	into := t % period
	if into < 0 { // before 1970
		into += period
	}
	return t - into
}
