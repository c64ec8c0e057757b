package cli

import (
	"cmp"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/registry"
)

// explained is what explain --json prints. It may only gain fields. Times are seconds.
type explained struct {
	Principal        weir.Principal      `json:"principal"`
	Tier             string              `json:"tier"`
	Overrides        []explainedOverride `json:"overrides"` // the one that wins first
	Route            *explainedRoute     `json:"route"`
	OwnRoute         bool                `json:"own_route"`
	Exempt           bool                `json:"exempt"`
	Ambiguous        bool                `json:"ambiguous"`
	IdentityRequired bool                `json:"identity_required"`
	Cost             int                 `json:"cost"`
	Edge             *explainedBudget    `json:"edge"`
	Category         *explainedBudget    `json:"category"`
	Budgets          []explainedBudget   `json:"budgets"`
	Resource         *explainedResource  `json:"resource"`
}

type explainedOverride struct {
	Index       int    `json:"index"`
	Description string `json:"description"`
	Block       bool   `json:"block"`
	Exempt      bool   `json:"exempt"`
}

type explainedRoute struct {
	Index int    `json:"index"`
	Match string `json:"match"`
}

type explainedBudget struct {
	Name      string         `json:"name"`
	Limits    []string       `json:"limits"`
	Trial     []string       `json:"trial"`
	Mode      weir.Mode      `json:"mode"`
	Algorithm weir.Algorithm `json:"algorithm"`
	Per       []string       `json:"per"`
	Wait      float64        `json:"wait"`
	// The rest are a named budget's.
	Applies *bool            `json:"applies,omitempty"`
	Key     *weir.Key        `json:"key,omitempty"`
	Settle  *explainedSettle `json:"settle,omitempty"`
}

type explainedSettle struct {
	Reserve *int     `json:"reserve,omitempty"`
	From    []string `json:"from,omitempty"`
	KeepOn  []int    `json:"keep_on,omitempty"`
}

type explainedResource struct {
	Name        string            `json:"name"`
	Shadow      bool              `json:"shadow"`
	Timeout     float64           `json:"timeout,omitempty"`
	Breaker     *explainedBreaker `json:"breaker,omitempty"`
	MaxInFlight any               `json:"max_in_flight,omitempty"` // a number, or "auto"
	Queue       *explainedQueue   `json:"queue,omitempty"`
}

type explainedBreaker struct {
	Failures      int     `json:"failures"`
	Cooldown      float64 `json:"cooldown"`
	MinPrincipals int     `json:"min_principals"`
}

type explainedQueue struct {
	Wait    float64        `json:"wait"`
	Per     []string       `json:"per,omitempty"`
	Weights map[string]int `json:"weights,omitempty"`
}

// newExplained takes whether the route is one of weir's own.
func newExplained(file *config.File, e *weir.Explanation, own bool) explained {
	out := explained{
		Principal: e.Principal, Tier: e.Tier, OwnRoute: own, Exempt: e.Exempt, Ambiguous: e.Ambiguous,
		IdentityRequired: e.IdentityRequired, Cost: e.Cost, Overrides: []explainedOverride{}, Budgets: []explainedBudget{},
	}
	for _, i := range e.Overrides {
		o := file.Policy.Overrides[i]
		out.Overrides = append(out.Overrides, explainedOverride{i, registry.Describe(o), o.Block, o.Exempt})
	}
	if b := file.Edge(); b != nil && b.Limit != "" {
		out.Edge = new(newExplainedBudget(b, b.Limits[""], b.Trials[""]))
	}
	if own {
		out.Category = &explainedBudget{
			Name: e.Category, Limits: limitTexts(e.Limits), Trial: []string{}, Mode: e.Mode, Algorithm: e.Algorithm, Per: []string{"principal"},
		}
		return out
	}
	if e.Route >= 0 {
		out.Route = &explainedRoute{e.Route, file.Policy.Routes[e.Route].Match}
	}
	if _, limited := file.Policy.Categories[e.Category]; limited {
		out.Category = new(newExplainedBudget(file.Budget(e.Category), e.Limits, e.Trial))
	}
	for _, b := range e.Budgets {
		budget := newExplainedBudget(file.Budget(b.Name), b.Limits, b.Trial)
		budget.Applies = &b.Applies
		if b.Applies {
			budget.Key = &b.Key
		}
		out.Budgets = append(out.Budgets, budget)
	}
	name := cmp.Or(e.Resource, "default")
	out.Resource = newExplainedResource(name, file.Resources[name])
	return out
}

func newExplainedBudget(b *weir.BudgetInfo, limits, trial []weir.Limit) explainedBudget {
	out := explainedBudget{
		Name: b.Name, Limits: limitTexts(limits), Trial: limitTexts(trial),
		Mode: b.Mode, Algorithm: b.Algorithm, Per: b.Per, Wait: b.Wait.Seconds(),
	}
	if s := b.Settle; s != nil {
		out.Settle = &explainedSettle{s.Reserve, s.From, s.KeepOn}
	}
	return out
}

func newExplainedResource(name string, r config.Resource) *explainedResource {
	out := &explainedResource{Name: name, Shadow: r.Shadow, Timeout: r.Timeout.Seconds()}
	if b := r.Breaker; b != nil {
		out.Breaker = &explainedBreaker{b.Failures, b.Cooldown.Seconds(), b.MinPrincipals}
	}
	if !r.LimitsInFlight() {
		return out
	}
	out.MaxInFlight, out.Queue = r.MaxInFlight, &explainedQueue{r.Queue.Wait.Seconds(), r.Queue.Per, r.Queue.Weights}
	if r.AutoInFlight {
		out.MaxInFlight = "auto"
	}
	return out
}
