package calibrate

import (
	"time"

	"github.com/weir/weir"
)

// A Result is what calibration found. It is the output of --json, and all that
// the summary, the report and the written policy are made from.
type Result struct {
	Requests   int       `json:"requests"`
	Skipped    int       `json:"skipped"`
	Principals int       `json:"principals"`
	From       time.Time `json:"from"`
	To         time.Time `json:"to"`
	Headroom   float64   `json:"headroom"`
	// Warnings are sentences on how the data may mislead.
	Warnings   []string             `json:"warnings"`
	Categories map[string]*Category `json:"categories"`
	// Edge is nil when the logs have no addresses, or give no reason to add one.
	Edge *Finding `json:"edge,omitempty"`
	// Published are other APIs' limits, by rising count, for comparison.
	Published []Published `json:"published"`
}

// A Category is the finding for the principals that get the category's own
// limit, and one for each tier that it lists.
type Category struct {
	Finding
	Tiers map[string]*Finding `json:"tiers,omitempty"`
}

// A Basis says where a recommendation comes from.
type Basis string

// The bases. With Pinned and Sparse, Recommended is the policy's limit.
const (
	Measured Basis = "measured"
	Rough    Basis = "rough"  // too little traffic to judge, but no limit to keep
	Sparse   Basis = "sparse" // too little traffic to judge
	Pinned   Basis = "pinned"
)

// A Finding is the traffic that one set of limits would face, and what those
// limits should be.
type Finding struct {
	Requests   int            `json:"requests"`
	Principals int            `json:"principals"`
	Algorithm  weir.Algorithm `json:"algorithm"`

	// Peak is the most that any principal spent in any true second and minute.
	// OrdinaryPeak leaves out the outliers.
	Peak         Peak `json:"peak"`
	OrdinaryPeak Peak `json:"ordinary_peak"`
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

	// Refused and PrincipalsRefused come from replaying Recommended.
	Refused           int `json:"refused"`
	PrincipalsRefused int `json:"principals_refused"`
	// Outliers are the episodes that did not set the limit, largest first.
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

// An Outlier is a rare episode far beyond everyone else's.
type Outlier struct {
	Principal weir.Principal `json:"principal"`
	// Time is the start of its fullest Period, in which it spent Peak.
	Time   time.Time `json:"time"`
	Period string    `json:"period"` // "second" or "minute"
	Peak   int       `json:"peak"`
	// Refused is how many of the episode's requests Recommended refuses.
	Refused int `json:"refused"`
}

// A Price is what one candidate limit would have refused.
type Price struct {
	Limit string `json:"limit"`
	// Period, "second" or "minute", is the one whose Count was varied.
	Period            string `json:"period"`
	Count             int    `json:"count"`
	Recommended       bool   `json:"recommended,omitempty"`
	Refused           int    `json:"refused"`
	PrincipalsRefused int    `json:"principals_refused"`
}

// A PrincipalPeak is one principal's traffic.
type PrincipalPeak struct {
	Principal weir.Principal `json:"principal"`
	Requests  int            `json:"requests"`
	Peak      Peak           `json:"peak"`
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
