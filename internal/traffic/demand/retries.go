package demand

import (
	"hash/maphash"

	"github.com/weir/weir"
)

// A refused request is demand, or a limit that is too tight would hide that it is. Its
// retries are not, or the more a limit refused, the higher its callers would seem to need it.
//
// A retry is a request that looks just like one of its caller's that was lately refused. But a
// caller who polls one URL sends nothing else. So some of those count too: no more than
// the caller has been allowed. That shows a limit to be too tight, and at most doubles its peak.

const (
	retriedWithin = 2 * minute
	// repeatsApart keeps a tight loop from passing for a burst.
	repeatsApart = 100
)

// retries has the requests that were lately refused. Each replaces any other in its slot.
type retries struct {
	slots       []refusal // nil until there is one
	lastRefusal int64
}

type refusal struct {
	hash          uint64
	at, countedAt int64
}

const refusalSlots = 1 << 16

// isRetry reports whether a request has been counted already. atEdge is nil if it has no address.
func (r *Recorder) isRetry(record *weir.Record, principal, atEdge *Caller) bool {
	d, req, at, t := &record.Decision, &record.Request, record.Time.UnixMilli(), &r.retries
	isRefused := !d.Allowed && (d.By == weir.ByLimit || d.By == weir.ByEdge)
	if !isRefused {
		principal.allowed++
		if atEdge != nil && atEdge != principal {
			atEdge.allowed++
		}
		if at-t.lastRefusal > retriedWithin {
			return false
		}
	}
	if t.slots == nil {
		t.slots = make([]refusal, refusalSlots)
	}
	hash := maphash.Comparable(seed, struct {
		who                                    weir.Principal
		method, path, query, length, operation string
	}{d.Principal, req.Method, req.Path, req.Query, req.Header.Get("Content-Length"), req.Header.Get("Idempotency-Key")})
	earlier := &t.slots[hash%refusalSlots]
	wasRefused := earlier.hash == hash && at-earlier.at <= retriedWithin
	switch {
	case !isRefused && wasRefused:
		*earlier = refusal{}
		return true
	case !isRefused:
		return false
	}
	t.lastRefusal = at
	if !wasRefused {
		*earlier = refusal{hash, at, at}
		return false
	}
	earlier.at = at
	if principal.repeats >= principal.allowed || at-earlier.countedAt < repeatsApart {
		return true
	}
	earlier.countedAt, principal.repeats = at, principal.repeats+1
	return false
}
