package weir

import (
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/answer"
	"github.com/weir/weir/internal/engine/hold"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/stores"
)

// The errors that say why a [Limiter] could not decide. Test for them with
// [errors.Is].
var (
	// ErrCostTooHigh means that the cost is more than a limit could ever hold,
	// so no wait would help.
	ErrCostTooHigh = errors.New("weir: the request costs more than the limit allows in a whole period")
	// ErrKeyTooLong means that a part of a budget's key has over 1,024 bytes, or
	// 16 KiB if it is a header's or a query's value.
	ErrKeyTooLong = errors.New("weir: a value that the request is counted by is too long")
	// ErrAmbiguousPath means that the path is charged in one way when it is
	// cleaned and in another when it is not, so the API might serve something
	// that was not charged for.
	ErrAmbiguousPath = errors.New("weir: the path is ambiguous: send it without dot segments, encoded slashes or backslashes")
	// ErrUnknownCategory means that Request.Category is not in the policy.
	ErrUnknownCategory = plan.ErrUnknownCategory
	// ErrStoreUnavailable means that the shared store did not answer, and the
	// policy says FailRefuse.
	ErrStoreUnavailable = stores.ErrUnavailable
)

// ErrTicketGone means that a resumed request was given a cost, and that was not charged: its ticket
// has lapsed, or is from another store. Finishing it again within a minute, with the same cost, is no error.
var ErrTicketGone = hold.ErrTicketGone

// ErrNoSuchKey means that there is nothing of that name to reset.
var ErrNoSuchKey = errors.New("weir: nothing to reset")

// An Outcome is what became of a request. The zero Outcome belongs to a check
// that was not made.
type Outcome uint8

// The outcomes.
const (
	Allowed     Outcome = iota + 1
	Refused             // and not charged
	WouldRefuse         // in shadow or by a trial, and so let through
)

var outcomeNames = []string{"", "allowed", "refused", "would_refuse"}

// String returns "allowed", "refused" or "would_refuse".
func (o Outcome) String() string { return nameOf(o, outcomeNames) }

// MarshalText returns what String does.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads what String returns.
func (o *Outcome) UnmarshalText(text []byte) error { return parseName(o, text, outcomeNames) }

// A Cause is what refused a request, or would have. It is zero for one that
// was allowed.
type Cause uint8

// The causes.
const (
	ByEdge     Cause = iota + 1
	ByLimit          // the category's or a named budget's
	ByTrial          // of any budget, or of the edge
	ByPath           // see ErrAmbiguousPath
	ByStore          // see ErrStoreUnavailable
	ByBlock          // an Override
	ByKey            // see ErrKeyTooLong
	ByIdentity       // none where one is required, or a bad key
)

var causeNames = []string{"", "edge", "limit", "trial", "path", "store", "block", "key", "identity"}

// String returns "edge", "limit", "trial", "path", "store", "block", "key" or "identity".
func (c Cause) String() string { return nameOf(c, causeNames) }

// MarshalText returns what String does.
func (c Cause) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

func nameOf[T ~uint8](v T, names []string) string {
	if int(v) >= len(names) {
		return ""
	}
	return names[v]
}

func parseName[T ~uint8](v *T, text []byte, names []string) error {
	i := slices.Index(names, string(text))
	if i < 0 {
		return fmt.Errorf("weir: %.64q is not one of %q", text, names[1:])
	}
	*v = T(i)
	return nil
}

// Checks holds what each set of limits made of a request on its own: the
// edge's, the edge's trial, the category's and the category's trial.
// [Decision.Budgets] has the same for named budgets.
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
	// that refuse or would, and otherwise the one with the least remaining,
	// enforced ones first. It is zero, as are the next three, when no limit applies.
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
	// Waited is how long the request was held, or in shadow would have been.
	Waited time.Duration

	Principal Principal
	// Tier is the principal's, whether or not the category lists it.
	Tier   string
	Values Values
	// Category is empty for an exempt request, and for one that matches no
	// route when there is no default category.
	Category string
	// Budget is the named budget that the deciding limit belongs to, if any.
	Budget string
	// Resource is the route's, or empty.
	Resource string
	Cost     int

	// answer differs from the deciding limit when that is in shadow.
	answer   answer.Answer
	pending  *Pending
	modelled *modelled // nil unless the Decision is not final
	plan     *plan.Plan
	// What each of the target's budgets made of the request, by its group.
	target          *plan.Target
	checked, failed store.Groups
	lackKey         uint16

	// The rest is for an exact replay: when the budgets' store and the edge's decided.
	at, edgeAt   int64
	held         int64 // the milliseconds before at that the request really waited
	seq, edgeSeq uint32
	tierAssigned bool
	begun        bool // by Begin, under budgets that need a finish
}

// Time returns when the decision was made, by the store's clock.
func (d *Decision) Time() time.Time { return time.UnixMilli(d.at) }

// A BudgetCheck is what one budget made of a request on its own.
type BudgetCheck struct {
	Budget string `json:"budget"`
	// Limit and Trial are zero for a check that was not made.
	Limit Outcome `json:"limit,omitempty"`
	Trial Outcome `json:"trial,omitempty"`
	// LacksKey is set if the budget did not apply, for want of a part of its key.
	LacksKey bool `json:"lacks_key,omitempty"`
}

// Budgets yields a check for each named budget that the request met, by name.
func (d *Decision) Budgets() iter.Seq[BudgetCheck] {
	return func(yield func(BudgetCheck) bool) {
		for i := 0; d.target != nil && i < len(d.target.Budgets); i++ {
			if d.target.Budgets[i].Kind == NamedBudget && !yield(d.checkOf(i)) {
				return
			}
		}
	}
}

func (d *Decision) checkOf(i int) BudgetCheck {
	limit, trial := outcomesOf(i, d.target, d.checked, d.failed)
	return BudgetCheck{d.target.Budgets[i].Name, limit, trial, d.lackKey&(1<<i) != 0}
}

// Shown returns the limit that the caller may be told of, with what remains of
// it and its reset in whole seconds: the values of the headers. They differ
// from the deciding limit's when that is in shadow. With no headers, the Limit
// is zero.
func (d *Decision) Shown() (limit Limit, remaining int, reset time.Duration) {
	if d.answer.Limit == nil {
		return Limit{}, 0, 0
	}
	return d.answer.Limit.Limit, int(d.answer.Remaining), time.Duration(d.answer.Reset) * time.Second
}

// Status returns the HTTP status of the decision: 200 if it is allowed, 429
// for a refusal, 403 for a block, and 401 or 503 for want of an identity. After an error it is 400 for
// [ErrCostTooHigh], [ErrAmbiguousPath] and [ErrKeyTooLong], 503 for
// [ErrStoreUnavailable], and otherwise 500.
func (d *Decision) Status() int { return d.told().Status() }

// Body returns the body that goes with Status, or "" if the request is allowed.
func (d *Decision) Body() string { return d.told().Body() }

// SetHeaders sets the rate limit headers in h, replacing any that are there,
// and merges their names into Access-Control-Expose-Headers.
// If the request is not allowed it also sets Retry-After, Cache-Control and
// the Content-Type of Body. It sets nothing for a request that is exempt,
// unlimited or in shadow.
func (d *Decision) SetHeaders(h http.Header) { d.told().SetHeaders(h) }

// told makes an error of a Decision that no limiter has made, such as the zero one.
func (d *Decision) told() answer.Answer {
	if !d.Allowed && d.answer.Objection == answer.None {
		return answer.Answer{Objection: answer.Undecided}
	}
	return d.answer
}
