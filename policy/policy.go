// Package policy has the types that say which limits apply to whom. Package weir has
// all of them under the same names, so a program seldom imports this one.
package policy

import (
	"net/netip"
	"strings"
	"time"
)

// A Policy says which limits apply to which requests. It mirrors the policy
// file, and limits are written as they are there: see [ParseLimits].
// Every zero field has a default, and the zero Policy limits nothing.
type Policy struct {
	// Mode and Algorithm apply to the edge and to every category and budget that
	// does not set its own. The defaults are Enforce and SlidingWindow.
	Mode      Mode
	Algorithm Algorithm

	// Timezone has the calendar that quotas turn by, such as "Europe/Berlin". The
	// default is UTC. Import time/tzdata if the machine may have no zone files.
	Timezone string
	// Usage has the gateway and the middleware answer GET /.weir/usage, which
	// tells callers what they have left.
	Usage bool

	// IdentityRequired, if true, answers 401 to a request with no application and no
	// person. Exempt routes and preflights pass.
	IdentityRequired *bool

	// Edge is the limit per address that is checked before anything else.
	Edge Edge

	// TrustedProxies are the peers whose ClientAddressHeader is believed.
	TrustedProxies []netip.Prefix
	// ClientAddressHeader is read right to left. The default is X-Forwarded-For.
	ClientAddressHeader string
	// IPv6Prefix is how many leading bits of an IPv6 address make one
	// principal. The default is 64.
	IPv6Prefix int

	// Categories are the classes of requests, each with its own budget per
	// principal. A request that matches no route goes to "default", and is
	// unlimited if there is no such category.
	Categories map[string]Category
	// Budgets are limits that requests meet besides their category's. A request
	// is charged to all or to none, and can meet 16, its category's included.
	// Categories and Budgets share one set of names.
	Budgets map[string]Budget
	// Overrides are exceptions for some callers.
	Overrides []Override
	// Assign gives a tier to the principals whose identity names none. An
	// entry for the pair beats one for the person, which beats one for the
	// application.
	Assign map[string][]Assignee
	// Routes are tried in order, and the first match wins.
	Routes []Route
	// KeepEncodedSlashes says that the API takes %2F in a path for data. It is
	// then part of its segment, and does not make the path ambiguous.
	KeepEncodedSlashes bool

	// Refusal is the body of a 429. The default is RFC 9457 problem JSON.
	Refusal Refusal
	// Headers are the sets of rate limit headers to send. Nil means
	// XRateLimit; an empty slice sends Retry-After alone.
	Headers []HeaderSet
	// CORS says which pages may read the answers that weir writes itself.
	CORS CORS
	// OnStoreFailure says what happens while a shared store does not answer.
	// The default is FailLocal.
	OnStoreFailure StoreFailure
}

// A Mode says what happens to a request that is over its limit.
type Mode string

// The modes.
const (
	Enforce Mode = "enforce" // refuse it
	Shadow  Mode = "shadow"  // let it pass uncharged, as WouldRefuse, with no headers
	Off     Mode = "off"     // limit nothing
)

// An Algorithm is a way to count requests against a limit.
type Algorithm string

// The algorithms.
const (
	// SlidingWindow counts in eight slots a period, aligned to the clock. It never
	// refuses a caller who stays within the count in every true period.
	SlidingWindow Algorithm = "sliding-window"
	// SlidingWindowCounter weighs the previous window, aligned to the Unix
	// epoch, by how much of it lies within the last period.
	SlidingWindowCounter Algorithm = "sliding-window-counter"
	// FixedWindow opens a window of one period at the first charge.
	FixedWindow Algorithm = "fixed-window"
	// SlidingLog counts each request for exactly one period. Its memory grows
	// with the count.
	SlidingLog Algorithm = "sliding-log"
	// TokenBucket holds the count, or the burst, and refills evenly.
	TokenBucket Algorithm = "token-bucket"
)

// Edge is a limit per address, counted in this process's memory. It covers
// exempt routes and preflights too, and its charges are never refunded.
type Edge struct {
	// Limit is empty for no edge.
	Limit string
	// Trial runs in shadow on its own counters, as if it replaced Limit.
	Trial     string
	Mode      Mode
	Algorithm Algorithm
}

// A Category is a class of requests with its own budget per principal.
type Category struct {
	// Limit is required, and may be "unlimited".
	Limit string
	// Tiers swaps Limit for the principals of a tier.
	Tiers map[string]string
	// Trial runs in shadow on its own counters.
	Trial     Trial
	Mode      Mode
	Algorithm Algorithm
	// Wait holds a request that would be refused, if it can pass within that time.
	// It is at most 5 minutes. See weir.Request.Wait.
	Wait time.Duration
	// Pinned tells calibration to leave the limits alone.
	Pinned bool
	// Metered has a ledger kept of what each key was served. That is so anyway
	// if there is a quota for anyone: in the limit, a tier or an override.
	Metered bool
	// OnStoreFailure and IdentityRequired replace the policy's.
	OnStoreFailure   StoreFailure
	IdentityRequired *bool
}

// A Budget is limits that are counted per something other than a category's
// principal, or across categories: for an organization, say, or for everyone.
type Budget struct {
	// Per is the parts of the key: "principal", which is the default,
	// "application", "person", "address", "value.NAME", "path.NAME" for a
	// route's {NAME}, "header.NAME" and "query.NAME"; or "everyone" alone.
	Per []string
	// WhenMissing says what becomes of a request that lacks the application, the person,
	// the address or a value. The default is StandIn. One that lacks any other part is skipped.
	WhenMissing WhenMissing
	// Categories are those whose requests meet the budget. Nil means every
	// request that is not exempt.
	Categories []string
	// Settle, if set, has a request's charge corrected when it finishes.
	Settle *Settle

	// The rest is as in a [Category]. The request's tier picks the limits.
	Limit          string
	Tiers          map[string]string
	Trial          Trial
	Mode           Mode
	Algorithm      Algorithm
	Wait           time.Duration
	Pinned         bool
	Metered        bool
	OnStoreFailure StoreFailure
}

// WhenMissing says what a [Budget] does with a request that lacks a part of its key.
type WhenMissing string

// The choices.
const (
	StandIn WhenMissing = "principal" // count it by its principal, apart from every real key
	Skip    WhenMissing = "skip"      // let it pass uncounted
)

// Settle says what a [Budget] charges up front, and how that is corrected when
// the request finishes: see weir.Pending.Finish.
type Settle struct {
	// Reserve is charged up front. Nil means the request's cost. With 0 a request
	// passes as long as anything is left.
	Reserve *int
	// From is where the gateway finds the real cost in the answer: "header.NAME"
	// or "json.PATH", of which several are added up, or else "llm" for a language
	// model's tokens. With that, only a POST meets the budget.
	From []string
	// KeepOn, if set, lists the statuses that keep the charge. Any other is refunded.
	KeepOn []int
}

// A Trial is a set of limits that is judged as if it replaced its budget's,
// and refuses nothing. A Trial with tiers needs a Limit.
type Trial struct {
	Limit string
	Tiers map[string]string
}

// An Assignee names an application, a person or one pair of them.
type Assignee struct {
	Application string
	Person      string
}

// A Route sends the requests that it matches to a category.
type Route struct {
	// Match is "[METHOD|METHOD ][host]/path". In the path, * and {name} stand
	// for one segment, or for part of one beside text, and ** for any number of
	// segments. GET covers HEAD.
	Match string
	// Category is "default" when empty, unless the route is Exempt.
	Category string
	// Exempt requests face the edge only.
	Exempt bool
	// Resource names what is behind the route. It is "default" when empty.
	Resource string
	// Cost is what a request is charged. The default is 1.
	Cost int
}

// An Override is an exception for the requests that have all that it names: an
// application, a person, an address and values. It blocks them, exempts them,
// or gives them a tier, other limits or another start of the month.
//
// A block beats an exemption, which beats the rest. Otherwise the most specific
// wins: the one that names more, then a person before an application before a
// value before an address, then the narrower network, and then the later one.
type Override struct {
	Application, Person string
	// Address is a network, or one address as a /32. IPv6 addresses are no
	// finer than the policy's IPv6Prefix.
	Address netip.Prefix
	Values  Values

	// Block answers 403, in every mode, and charges nothing.
	Block bool
	// Exempt lifts every limit. The edge comes before identity, so only an
	// override that names an address alone lifts that too.
	Exempt bool
	// Tier beats a tier from any other source.
	Tier string
	// Limits replace those of the same kinds in the categories and budgets named:
	// rates, quotas or places in flight. "unlimited" lifts all three. An override
	// that names an address alone can also name "edge".
	Limits map[string]string
	// MonthStarts is the day, from 1 to 31, on which the caller's monthly quotas
	// turn. In a month that lacks it, they turn on the last.
	MonthStarts int

	// Until is when the override ends, or zero for never.
	Until time.Time
}

// A Refusal is the body of a 429.
type Refusal struct {
	Body string
	// ContentType defaults to application/json for a Body that is JSON, and
	// to text/plain for any other.
	ContentType string
}

// A HeaderSet is a family of rate limit headers.
type HeaderSet string

// The header sets.
const (
	XRateLimit  HeaderSet = "x-ratelimit"   // X-RateLimit-Limit, -Remaining and -Reset
	IETFDraft10 HeaderSet = "ietf-draft-10" // RateLimit and RateLimit-Policy
)

// CORS says which origins may read the answers that weir writes itself.
type CORS struct {
	// Origins such as "https://app.example.com". Nil, or "*", means any.
	Origins []string
	// Credentials lets those origins read answers to requests with cookies.
	// It needs a list of origins.
	Credentials bool
}

// StoreFailure says how to decide while a shared store does not answer.
type StoreFailure string

// The ways to fail.
const (
	FailLocal  StoreFailure = "local"  // go on from what this process last heard
	FailAllow  StoreFailure = "allow"  // let everything pass
	FailRefuse StoreFailure = "refuse" // answer 503 if enforced, whatever other budgets say
)

// An Error is a fault in one field of a [Policy].
type Error struct {
	// Field is the path to the field as the policy file spells it, such as
	// {"categories", "read", "limit"} or {"routes", "0", "match"}.
	Field []string
	// Err says what is wrong and how to fix it.
	Err error
}

func (e *Error) Error() string { return strings.Join(e.Field, ".") + ": " + e.Err.Error() }

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }
