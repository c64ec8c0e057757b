package weirclient

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A slow call holds up the next probe for this long, or until the Reset.
	stallAfter = 2 * time.Second
	// The rate that a refusal sets lasts this long after the latest one, and so does a number of places.
	rateLasts = 5 * time.Minute
	// That rate is spread over this share of the time, in percent. At exactly the
	// limit, any jitter in the network brings a refusal, which costs a second.
	spreadPercent = 105
	// This many answers in a row without headers mean that the limit is gone.
	silentAnswers = 3
)

// A budget is what the answers so far say may be sent. It reads no clock.
//
// An answer's Remaining was true when the server counted that request. Any
// call that overlapped it may have been counted later, so only what is left
// after those is credit. With no credit, one call goes alone as a probe, once
// the Reset of any answer with nothing remaining has passed.
type budget struct {
	sent, done int
	credit     int
	limit      int  // 0 until it is known
	known      bool // an answer has had headers
	silent     int  // answers since the last that had

	lastSent, resetAt time.Time
	emptyUntil        time.Time // from an answer with nothing remaining
	refusedUntil      time.Time // from a refusal, or an allowance that has run out

	// After a refusal at most rate.Limit go out in any rate.Reset. That limit
	// may be one that allowed answers never mention.
	rate      Pace
	rateUntil time.Time
	recent    []time.Time // the last rate.Limit sendings

	// Under a limit in flight, at most places are out at once. After a refusal for want
	// of one, and until its wait is over, a call only takes a place that another has freed.
	places, freed          int
	placesUntil, fullUntil time.Time
}

// next returns the earliest time to send. If it is not certain, an answer that
// is on its way may bring it forward.
func (b *budget) next(now time.Time) (at time.Time, certain bool) {
	at, certain = b.nextByRate(now)
	switch out := b.sent - b.done; {
	case now.Before(b.placesUntil) && out >= b.places:
		return latest(at, now.Add(time.Second)), false // nobody knows when a call will end
	case b.freed == 0 && b.fullUntil.After(at):
		return b.fullUntil, out == 0
	}
	return at, certain
}

func (b *budget) nextByRate(now time.Time) (at time.Time, certain bool) {
	at = latest(now, b.refusedUntil)
	if now.Before(b.rateUntil) {
		// Spreading them out suits a sliding limit, which frees room bit by bit.
		at = latest(at, b.lastSent.Add(min(b.rate.Reset, time.Second)*spreadPercent/100/time.Duration(b.rate.Limit)))
		if len(b.recent) == b.rate.Limit {
			at = latest(at, b.recent[0].Add(b.rate.Reset))
		}
	}
	if unlimited := b.silent >= silentAnswers || b.silent > 0 && !b.known; unlimited || b.credit > 0 {
		return at, true
	}
	at = latest(at, b.emptyUntil)
	if b.sent == b.done {
		return at, true
	}
	return latest(at, latest(b.resetAt, b.lastSent.Add(stallAfter))), false
}

// send records a sending, and returns the mark to give to answer.
func (b *budget) send(now time.Time) (mark int) {
	b.sent, b.credit, b.lastSent = b.sent+1, max(b.credit-1, 0), now
	b.freed = max(b.freed-1, 0)
	if now.Before(b.rateUntil) {
		b.recent = append(b.recent[max(len(b.recent)+1-b.rate.Limit, 0):], now)
	}
	return b.done
}

// answer records how a sending ended. wait is for a refusal.
func (b *budget) answer(mark int, r *reading, wait time.Duration, now time.Time) {
	b.done++
	switch {
	case r.paced:
		overlapped := b.sent - mark - 1
		b.credit = max(min(b.credit, r.Remaining), r.Remaining-overlapped)
		b.known, b.silent, b.limit, b.resetAt = true, 0, r.Limit, now.Add(r.Reset)
		if r.Remaining == 0 && !r.refused {
			b.emptyUntil = latest(b.emptyUntil, now.Add(cmp.Or(r.Reset, time.Second)))
		}
	case r.silent && !r.refused:
		b.silent++
	}
	if r.places > 0 {
		b.places, b.placesUntil = r.places, now.Add(rateLasts)
	}
	if r.full {
		b.freed, b.fullUntil = min(b.freed, b.places), latest(b.fullUntil, now.Add(wait))
		return
	}
	if !r.refused {
		b.freed++
		b.refusedUntil = latest(b.refusedUntil, now.Add(r.exhausted))
		return
	}
	b.credit, b.silent, b.refusedUntil = 0, 0, latest(b.refusedUntil, now.Add(wait))
	if r.Limit > 0 {
		b.rate, b.rateUntil, b.recent = Pace{Limit: r.Limit, Reset: cmp.Or(r.Reset, wait)}, b.refusedUntil.Add(rateLasts), nil
	}
}

// closedUntil is a time before which nothing will be sent, whatever arrives.
func (b *budget) closedUntil(now time.Time) time.Time {
	if at, certain := b.next(now); certain {
		return at
	}
	return b.refusedUntil
}

// forgettable reports whether an idle budget holds nothing back any more.
func (b *budget) forgettable(now time.Time) bool {
	return !slices.ContainsFunc([]time.Time{b.emptyUntil, b.refusedUntil, b.rateUntil, b.resetAt, b.placesUntil, b.fullUntil}, func(t time.Time) bool { return !now.After(t) })
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
