package weir

import (
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/policy"
)

// A Policy says which limits apply to which requests. [policy.Policy] describes its fields.
type Policy policy.Policy

// Validate reports every fault in the policy, each as a [*PolicyError],
// joined with [errors.Join].
func (p Policy) Validate() error {
	_, err := plan.Compile(policy.Policy(p))
	return err
}

// ParseLimits is [policy.ParseLimits].
func ParseLimits(s string) ([]Limit, error) { return policy.ParseLimits(s) }

// NewValues is [policy.NewValues].
func NewValues(namesAndTexts ...string) Values { return policy.NewValues(namesAndTexts...) }

// Package policy describes these types.
//
//nolint:revive // and so they need no comments here
type (
	Algorithm    = policy.Algorithm
	Assignee     = policy.Assignee
	Budget       = policy.Budget
	BudgetInfo   = policy.BudgetInfo
	BudgetKind   = policy.BudgetKind
	CORS         = policy.CORS
	Category     = policy.Category
	Edge         = policy.Edge
	HeaderSet    = policy.HeaderSet
	Key          = policy.Key
	Limit        = policy.Limit
	LimitKind    = policy.LimitKind
	Mode         = policy.Mode
	Override     = policy.Override
	PolicyError  = policy.Error
	Principal    = policy.Principal
	Refusal      = policy.Refusal
	Route        = policy.Route
	Settle       = policy.Settle
	StoreFailure = policy.StoreFailure
	Tokens       = policy.Tokens
	Trial        = policy.Trial
	Values       = policy.Values
	WhenMissing  = policy.WhenMissing
)

// Package policy describes these values.
const (
	Enforce = policy.Enforce
	Shadow  = policy.Shadow
	Off     = policy.Off

	SlidingWindow        = policy.SlidingWindow
	SlidingWindowCounter = policy.SlidingWindowCounter
	FixedWindow          = policy.FixedWindow
	SlidingLog           = policy.SlidingLog
	TokenBucket          = policy.TokenBucket

	StandIn = policy.StandIn
	Skip    = policy.Skip

	PerPeriod = policy.PerPeriod
	Quota     = policy.Quota
	InFlight  = policy.InFlight

	EdgeBudget     = policy.EdgeBudget
	CategoryBudget = policy.CategoryBudget
	NamedBudget    = policy.NamedBudget

	XRateLimit  = policy.XRateLimit
	IETFDraft10 = policy.IETFDraft10

	FailLocal  = policy.FailLocal
	FailAllow  = policy.FailAllow
	FailRefuse = policy.FailRefuse
)
