package calibrate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/endpoints"
)

// A Result is what calibration found. It is the output of --json, and all that
// the summary, the report and the written policy are made from.
type Result struct {
	Requests   int       `json:"requests"`
	Skipped    int       `json:"skipped"`
	Excluded   int       `json:"excluded,omitempty"`
	Principals int       `json:"principals"`
	From       time.Time `json:"from"`
	To         time.Time `json:"to"`
	// Days counts the UTC days that have a request.
	Days     int     `json:"days"`
	Headroom float64 `json:"headroom"`
	// Live is set if it is from running nodes' demand, and Thinned if they could not keep all of that.
	Live    bool `json:"live,omitempty"`
	Thinned bool `json:"thinned,omitempty"`
	// Warnings are sentences on how the data may mislead.
	Warnings   []string             `json:"warnings"`
	Categories map[string]*Category `json:"categories"`
	Budgets    map[string]*Category `json:"budgets"`
	// Edge is nil when the logs have no addresses, or give no reason to add one.
	Edge *Finding `json:"edge,omitempty"`

	SetAside SetAside `json:"set_aside"`
	// Regulars are up to 10 principals that come on most days and make much of the
	// traffic, the busiest first.
	Regulars []Caller `json:"regulars"`
	// Endpoints are up to 100: those that take the most time, and those with the most requests.
	Endpoints []endpoints.Endpoint `json:"endpoints"`
	// Excludable are the static files and health checks that the logs have.
	Excludable []endpoints.Offer `json:"excludable,omitempty"`
	// Discovered is set with Options.Discover.
	Discovered *endpoints.Proposal `json:"discovered,omitempty"`
	// Unrouted is set in its place if there is a policy.
	Unrouted []Unrouted `json:"unrouted,omitzero"`

	// Published are other APIs' limits, by rising count, for comparison.
	Published []Published `json:"published"`
}

// A Titled finding is one of a Result's. Budget is "edge" for the edge.
type Titled struct {
	Budget, Tier string
	*Finding
}

// Findings returns them all: the categories', the named budgets' and the edge's.
func (r *Result) Findings() (all []Titled) {
	for _, budgets := range []map[string]*Category{r.Categories, r.Budgets} {
		for _, name := range slices.Sorted(maps.Keys(budgets)) {
			all = append(all, Titled{name, "", &budgets[name].Finding})
			for _, tier := range slices.Sorted(maps.Keys(budgets[name].Tiers)) {
				all = append(all, Titled{name, tier, budgets[name].Tiers[tier]})
			}
		}
	}
	if r.Edge != nil {
		all = append(all, Titled{"edge", "", r.Edge})
	}
	return all
}

// A Category is the finding for those who get a category's or a named budget's own
// limit, and one for each tier that it lists.
type Category struct {
	Finding
	Tiers map[string]*Finding `json:"tiers,omitempty"`
}

// A Basis says where a recommendation comes from.
type Basis string

// The bases. With any but the first two, Recommended is the policy's limit.
const (
	Measured Basis = "measured"
	Rough    Basis = "rough"  // too little traffic and no limit to keep, or see HoldOut.Unstable
	Sparse   Basis = "sparse" // too little traffic to judge
	Pinned   Basis = "pinned"
	// Unmeasured is for quotas, and for limits that need what the logs lack.
	Unmeasured Basis = "unmeasured"
)

// A Caller is a principal, or another of a named budget's keys.
type Caller struct {
	Principal weir.Principal `json:"principal"`
	// Key is set in place of Principal, as in "value.org=acme" or "everyone".
	Key string `json:"key,omitempty"`
	// Evidence is set for the callers that a reader is likely to ask about.
	Evidence *Evidence `json:"evidence,omitempty"`
}

// Name describes the caller on one line.
func (c Caller) Name() string { return cmp.Or(c.Key, c.Principal.String()) }

// Evidence is all of a caller's requests, in every category. Each list has the
// commonest few.
type Evidence struct {
	Requests int `json:"requests"`
	// Failed counts those that were refused on their merits.
	Failed     int     `json:"failed"`
	Days       int     `json:"days"`
	Endpoints  []Share `json:"endpoints"`
	Statuses   []Share `json:"statuses"`
	UserAgents []Share `json:"user_agents"`
	// DistinctUserAgents stops at 2,000.
	DistinctUserAgents int `json:"distinct_user_agents"`
}

// A Share is the requests that have one thing in common.
type Share struct {
	Name     string `json:"name"`
	Requests int    `json:"requests"`
}

// SetAside is those whose requests set no limit.
type SetAside struct {
	// Principals counts each once. Failing are set aside altogether, and Outliers for an episode or more.
	Principals int `json:"principals"`
	Failing    int `json:"failing"`
	Outliers   int `json:"outliers"`
	// Requests is 0 in a Result that is Thinned, which cannot tell.
	Requests int `json:"requests"`
	// FailureThreshold is the share of failed requests above which a principal is set aside.
	FailureThreshold float64 `json:"failure_threshold"`
	// Callers are up to 10,000 of them: the outliers, and then the rest by falling requests.
	Callers []AsideCaller `json:"callers"`
	// UserAgents are those that several of them began with, as one scanner at many addresses does.
	UserAgents []SharedAgent `json:"user_agents"`
}

// An AsideCaller is one who was set aside.
type AsideCaller struct {
	Caller
	Why    string `json:"why"` // "failing" or "outlier"
	Reason string `json:"reason"`
	// Refused is by the categories' recommended limits.
	Refused int `json:"refused"`
}

// A SharedAgent is a user agent, and how many of those set aside have it.
type SharedAgent struct {
	UserAgent  string `json:"user_agent"`
	Principals int    `json:"principals"`
}

// A Finding is the traffic that one set of limits would face, and what those
// limits should be.
type Finding struct {
	Requests   int            `json:"requests"`
	Principals int            `json:"principals"`
	Algorithm  weir.Algorithm `json:"algorithm"`

	// Peak is the most that any principal spent in any true second and minute.
	// OrdinaryPeak leaves out whoever is set aside, and so does OrdinaryRequests.
	Peak             Peak `json:"peak"`
	OrdinaryPeak     Peak `json:"ordinary_peak"`
	OrdinaryRequests int  `json:"ordinary_requests"`
	// ActiveMinutes is over each clock minute in which a principal made a
	// request, measured by the fullest true minute that ends in it.
	ActiveMinutes Distribution `json:"active_minutes"`

	// Current is the policy's limit, or empty. Recommended is never empty, and
	// may be "unlimited".
	Current     string `json:"current,omitempty"`
	Recommended string `json:"recommended"`
	Basis       Basis  `json:"basis"`
	// Sampled is set when the logs hold only some requests, so that
	// Recommended is no lower than Current.
	Sampled bool `json:"sampled,omitempty"`
	// Changed is set when Recommended is not the same limits as Current.
	Changed bool `json:"changed"`
	// Burst and Sustained are Recommended's counts per second and per minute,
	// or 0 where it has none.
	Burst     int `json:"burst,omitempty"`
	Sustained int `json:"sustained,omitempty"`
	// Reasons are sentences that say how each number was reached.
	Reasons []string `json:"reasons"`

	// Stale is set if Current no longer fits.
	Stale *Stale `json:"stale,omitempty"`

	// SetBy has the highest ordinary peak for each count that was calibrated.
	SetBy []Episode `json:"set_by"`

	// Cost comes from replaying Recommended, and InForce from replaying Current.
	Cost
	InForce *Cost `json:"in_force,omitempty"`
	// HoldOut is nil unless the limit was measured, on three days or more.
	HoldOut *HoldOut `json:"hold_out,omitempty"`
	// Tighter is set when a few callers need twice what the rest do.
	Tighter *Tighter `json:"tighter,omitempty"`
	// MadeUpBy is up to three callers, if they make half of the requests.
	MadeUpBy []PrincipalPeak `json:"made_up_by,omitempty"`
	Quotas   []QuotaUse      `json:"quotas,omitempty"`
	// Outliers are the episodes that were set aside for their peaks here.
	Outliers []Outlier `json:"outliers"`
	// Prices are replays of tighter and looser limits. They vary one count of
	// Recommended at a time: the sustained one first, each by rising count.
	Prices []Price `json:"prices"`
	// RefusesNothing is the smallest limit that refuses nothing, outliers included.
	RefusesNothing string `json:"refuses_nothing,omitempty"`

	// Busiest are up to 500 principals, by falling peak per minute (per second
	// at the edge).
	Busiest  []PrincipalPeak `json:"busiest"`
	Timeline Timeline        `json:"timeline"`
	// Demand is set in a Result that is Live.
	Demand *Demand `json:"demand,omitempty"`
}

// Stale says how a limit has come to misfit.
type Stale struct {
	Kind   string `json:"kind"`
	Reason string `json:"reason"`
}

// The kinds of Stale.
const (
	Tight = "tight"
	Loose = "loose"
)

// Demand is the most that any key spent in one Period, in each of the Timeline's steps.
type Demand struct {
	Period        string `json:"period"`
	Peaks         []int  `json:"peaks"`
	OrdinaryPeaks []int  `json:"ordinary_peaks"`
	// Current and Recommended are those limits' counts in that period, or 0.
	Current     int `json:"current,omitempty"`
	Recommended int `json:"recommended,omitempty"`
}

// A Peak is the most spent in one true second and in one true minute.
type Peak struct {
	Second int `json:"second"`
	Minute int `json:"minute"`
}

// A Distribution summarises Count values.
type Distribution struct {
	Count  int `json:"count"`
	Median int `json:"median"`
	P90    int `json:"p90"`
	P99    int `json:"p99"`
	P999   int `json:"p99_9"`
	Max    int `json:"max"`
}

// Refusals are what some limits refuse in a replay: in all, and of the ordinary requests.
type Refusals struct {
	Refused                   int `json:"refused"`
	PrincipalsRefused         int `json:"principals_refused"`
	OrdinaryRefused           int `json:"ordinary_refused"`
	OrdinaryPrincipalsRefused int `json:"ordinary_principals_refused"`
}

// A Cost is what some limits refuse in a replay, and whom.
type Cost struct {
	Refusals
	// Most are up to 10,000 callers, the most refused first. The first 10 have their Evidence.
	Most []CallerRefusals `json:"most"`
}

// CallerRefusals are one caller's.
type CallerRefusals struct {
	Caller
	Refused         int `json:"refused"`
	OrdinaryRefused int `json:"ordinary_refused"`
}

// An Episode is some of one caller's traffic, around a peak.
type Episode struct {
	Caller
	// Time is the start of its fullest Period, in which it spent Peak.
	Time   time.Time `json:"time"`
	Period string    `json:"period"` // as PeriodName gives it
	Peak   int       `json:"peak"`
}

// An Outlier is a rare episode far beyond everyone else's.
type Outlier struct {
	Episode
	// Refused is how many of the episode's requests Recommended refuses.
	Refused int `json:"refused"`
}

// A HoldOut is a test on unseen days. Limits are fitted to each half of the days,
// and replayed on the ordinary requests of the other.
type HoldOut struct {
	Earlier         string `json:"earlier"` // the limit that the earlier half gives
	Later           string `json:"later"`
	OrdinaryRefused int    `json:"ordinary_refused"`
	// Period is that of each day's Count.
	Period   string    `json:"period"`
	Days     []HeldDay `json:"days"`
	Unstable bool      `json:"unstable"`
}

// A HeldDay is one UTC day with ordinary requests.
type HeldDay struct {
	Date string `json:"date"`
	// Count is what this day's highest ordinary peak would give alone.
	Count int `json:"count"`
	// OrdinaryRefused is by the other half's limit.
	OrdinaryRefused int `json:"ordinary_refused"`
}

// Tighter is the limit that the ordinary requests of all but a few callers call for.
type Tighter struct {
	Limit  string    `json:"limit"`
	Except []Episode `json:"except"`
	// Overrides are lines for the policy that keep Recommended for those. There
	// are none for a key that an override cannot name.
	Overrides []string `json:"overrides"`
	// Cost comes from replaying Limit together with the Overrides.
	Cost
}

// A QuotaUse says how near callers come to a quota, with what the logs hold of each period.
type QuotaUse struct {
	Limit string `json:"limit"`
	// Near counts the callers that asked for over 80% of it in some period, and
	// Over those among them that asked for more than all.
	Near int `json:"near"`
	Over int `json:"over"`
	// Fullest asked for Most, which is Share of the quota.
	Fullest Caller  `json:"fullest"`
	Most    int64   `json:"most"`
	Share   float64 `json:"share"`
}

// A Price is what one candidate limit would have refused.
type Price struct {
	Limit string `json:"limit"`
	// Period is the one whose Count was varied.
	Period      string `json:"period"`
	Count       int    `json:"count"`
	Recommended bool   `json:"recommended,omitempty"`
	Refusals
}

// A PrincipalPeak is one caller's traffic.
type PrincipalPeak struct {
	Caller
	Requests int  `json:"requests"`
	Peak     Peak `json:"peak"`
	SetAside bool `json:"set_aside,omitempty"`
}

// A Timeline is traffic in at most 400 equal steps. All of a Result's have the
// same steps.
type Timeline struct {
	Start       time.Time `json:"start"`
	StepSeconds int       `json:"step_seconds"`
	Requests    []int     `json:"requests"`
	// Refused are those that Recommended refuses.
	Refused []int `json:"refused"`
}

// A Published limit is approximate, and as of 2025-2026.
type Published struct {
	Name string `json:"name"`
	// PerMinute is the limit, or the top of a range that starts at From.
	PerMinute int    `json:"per_minute"`
	From      int    `json:"from,omitempty"`
	Scope     string `json:"scope"`
}
