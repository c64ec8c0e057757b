package replay

import (
	"time"

	"github.com/weir/weir"
)

// A Result is what a replay found, and the output of --json. Its times are UTC.
type Result struct {
	Totals
	// Waited counts the requests that passed after a wait.
	Waited            int       `json:"waited"`
	Skipped           int       `json:"skipped"`
	Excluded          int       `json:"excluded,omitempty"`
	Principals        int       `json:"principals"`
	PrincipalsRefused int       `json:"principals_refused"`
	From              time.Time `json:"from"`
	To                time.Time `json:"to"`
	// RefusedBy splits Refused by cause, and leaves out causes with none.
	RefusedBy map[string]int `json:"refused_by"`

	// Categories has every category of the policy. NoCategory has the rest of
	// the requests: those that are exempt, or unmatched with no default.
	Categories map[string]*Totals `json:"categories"`
	NoCategory Totals             `json:"no_category"`
	// Budgets has every named budget: the requests that it applied to, and those
	// that it or its trial would refuse, whatever the others would.
	Budgets map[string]*Totals `json:"budgets"`

	// These three each split Refused. The first two start with the most refused.
	ByLimit     []LimitRefusals     `json:"by_limit"`
	ByPrincipal []PrincipalRefusals `json:"by_principal"`
	ByMinute    []Minute            `json:"by_minute"`

	Against  *Comparison `json:"against,omitempty"`
	Warnings []string    `json:"warnings"`

	untested error // see CheckEvidence
}

// Totals describe a set of requests.
type Totals struct {
	Requests int `json:"requests"`
	Refusals
	// TrialRefused counts those that a trial would refuse, whether or not
	// anything else does. They are all among Refused.
	TrialRefused int `json:"trial_refused"`
}

// Refusals count the requests whose outcome is refused or would_refuse.
type Refusals struct {
	Refused int       `json:"refused"`
	First   time.Time `json:"first_refused,omitzero"`
	Last    time.Time `json:"last_refused,omitzero"`
}

// A Decider is the limit that decided a refusal.
type Decider struct {
	By string `json:"by"`
	// Category is empty for the edge's limit and trial, and for a named budget.
	Category string `json:"category,omitempty"`
	Budget   string `json:"budget,omitempty"`
	// Limit is empty when the cause is not one, as for an ambiguous path.
	Limit string `json:"limit,omitempty"`
}

// LimitRefusals are the refusals that one limit decided.
type LimitRefusals struct {
	Decider
	Refusals
}

// PrincipalRefusals are one principal's refusals, and all its requests.
type PrincipalRefusals struct {
	Principal weir.Principal `json:"principal"`
	Requests  int            `json:"requests"`
	Refusals
}

// A Minute is a clock minute with refusals in it.
type Minute struct {
	Time    time.Time `json:"time"`
	Refused int       `json:"refused"`
}

// A Comparison sets a replay against that of an earlier policy.
type Comparison struct {
	// Refused and PrincipalsRefused are the earlier policy's.
	Refused           int `json:"refused"`
	PrincipalsRefused int `json:"principals_refused"`
	// These count the requests that only one of the policies refuses.
	RequestsNewlyRefused int `json:"requests_newly_refused"`
	RequestsFreed        int `json:"requests_freed"`
	// The principals that have refusals only now, only before, and under both.
	// Each list starts with the largest change.
	NewlyRefused []Change `json:"newly_refused"`
	Freed        []Change `json:"freed"`
	StillRefused []Change `json:"still_refused"`
}

// A Change is a principal's refusals under each policy.
type Change struct {
	Principal     weir.Principal `json:"principal"`
	Refused       int            `json:"refused"`
	RefusedBefore int            `json:"refused_before"`
}
