package weir

import (
	"errors"
	"time"
)

// The errors that say why a [Limiter] could not decide. Test for them with
// [errors.Is].
var (
	// ErrCostTooHigh means that the cost is more than a limit could ever hold,
	// so no wait would help.
	ErrCostTooHigh = errors.New("weir: the request costs more than the limit allows in a whole period")
	// ErrAmbiguousPath means that the path reaches one route when it is cleaned
	// and another when it is not, so the API might serve a route that was not
	// charged for.
	ErrAmbiguousPath = errors.New("weir: the path is ambiguous: send it without dot segments, encoded slashes or backslashes")
	// ErrUnknownCategory means that Request.Category is not in the policy.
	ErrUnknownCategory = errors.New("weir: the policy has no such category")
	// ErrStoreUnavailable means that the shared store did not answer, and the
	// policy says FailRefuse.
	ErrStoreUnavailable = errors.New("weir: the store is unavailable")
)

// An Outcome is what became of a request. The zero Outcome belongs to a check
// that was not made.
type Outcome uint8

// The outcomes.
const (
	Allowed     Outcome = iota + 1
	Refused             // and not charged
	WouldRefuse         // in shadow or by a trial, and so let through
)

// String returns "allowed", "refused" or "would_refuse".
func (o Outcome) String() string { return name(o, "allowed", "refused", "would_refuse") }

// MarshalText returns what String does.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// A Cause is what refused a request, or would have. It is zero for one that
// was allowed.
type Cause uint8

// The causes.
const (
	ByEdge  Cause = iota + 1
	ByLimit       // the category's
	ByTrial       // the category's or the edge's
	ByPath        // see ErrAmbiguousPath
	ByStore       // see ErrStoreUnavailable
)

// String returns "edge", "limit", "trial", "path" or "store".
func (c Cause) String() string { return name(c, "edge", "limit", "trial", "path", "store") }

// MarshalText returns what String does.
func (c Cause) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

func name[T ~uint8](v T, names ...string) string {
	if v == 0 || int(v) > len(names) {
		return ""
	}
	return names[v-1]
}

// Checks holds what each set of limits made of a request on its own: the
// edge's, the edge's trial, the category's and the category's trial.
type Checks struct {
	Edge, EdgeTrial Outcome
	Limit, Trial    Outcome
}

// A Decision is the answer to one [Request].
type Decision struct {
	// Allowed says whether to go ahead. It is true in shadow.
	Allowed bool
	Outcome Outcome
	By      Cause
	Checks  Checks
	// Fallback is set when the shared store did not answer, and the policy's
	// OnStoreFailure decided.
	Fallback bool

	// Limit is the deciding limit: the one with the longest wait among those
	// that refuse or would, and otherwise the category's with the least
	// remaining. It is zero, as are the next three, when no limit applies.
	Limit Limit
	// Remaining is how many more requests of cost 1 would pass at this instant.
	Remaining int
	// Reset is the exact wait on a refusal, or when Remaining is 0. Otherwise
	// it is the time until the window turns, the oldest entry expires or the
	// bucket is full. Headers round it up to whole seconds.
	Reset time.Duration
	// RetryAfter is how long until this request would pass, to the
	// millisecond. It is zero when it passed, and when no wait would help.
	RetryAfter time.Duration

	Principal Principal
	// Tier is the principal's, whether or not the category lists it.
	Tier string
	// Category is empty for an exempt request, and for one that matches no
	// route when there is no default category.
	Category string
	// Resource is the route's, or empty.
	Resource string
	Cost     int

	// shown is what the caller is told. It differs from the deciding limit
	// when that is in shadow.
	shown struct {
		limit     *limit // nil for no headers
		remaining int32
		reset     int32 // seconds
	}
	// When the category's and the edge's store decided, for an exact replay.
	at, edgeAt   int64
	seq, edgeSeq uint32
	fault        fault
	tierAssigned bool
}

// Time returns when the decision was made, by the store's clock.
func (d *Decision) Time() time.Time { return time.UnixMilli(d.at) }

// Shown returns the limit that the caller may be told of, with what remains of
// it and its reset in whole seconds: the values of the headers. They differ
// from the deciding limit's when that is in shadow. With no headers, the Limit
// is zero.
func (d *Decision) Shown() (limit Limit, remaining int, reset time.Duration) {
	if d.shown.limit == nil {
		return Limit{}, 0, 0
	}
	return d.shown.limit.Limit, int(d.shown.remaining), time.Duration(d.shown.reset) * time.Second
}

// A fault is why there was no decision.
type fault uint8

const (
	faultCost fault = iota + 1
	faultPath
	faultStore
	faultOther
)

// seconds rounds up, so that waiting that long is always enough.
func seconds(milliseconds int64) int64 { return (milliseconds + 999) / 1000 }
