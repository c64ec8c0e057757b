package history

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir"
)

// Edge is the name of the edge's series.
const Edge = "(edge)"

// SeriesOf returns the name that a budget's counts are stored under. That is a
// category's own, and any other's in brackets, which no category's can have.
func SeriesOf(b *weir.BudgetInfo) string {
	if b.Kind == weir.CategoryBudget {
		return b.Name
	}
	return "(" + b.Name + ")"
}

// SplitSeries returns the category that a series is of, or else its named
// budget. The edge counts as a category here, as it always has in the API.
// A resource has neither.
func SplitSeries(series string) (category, budget string) {
	if series == resourceSeries {
		return "", ""
	}
	if series == Edge || !strings.HasPrefix(series, "(") {
		return series, ""
	}
	return "", strings.Trim(series, "()")
}

// A Watch is a set of limits in shadow: a budget's, or its trial's. Or else it is
// a resource's guards, and has only Resource and Guards.
type Watch struct {
	Category  string            `json:"category"`
	Budget    string            `json:"budget,omitempty"`
	Trial     bool              `json:"trial"`
	Algorithm weir.Algorithm    `json:"algorithm"`
	Limit     string            `json:"limit"`
	Tiers     map[string]string `json:"tiers,omitempty"`

	Resource string `json:"resource,omitempty"`
	Guards   string `json:"guards,omitempty"`

	Of *weir.BudgetInfo `json:"-"`
}

// IsResource reports whether w is of a resource's guards.
func (w Watch) IsResource() bool { return w.Guards != "" }

// Watches returns what runs in shadow, in the order of the budgets.
func Watches(budgets []weir.BudgetInfo) (all []Watch) {
	for i := range budgets {
		b := &budgets[i]
		category, budget := SplitSeries(SeriesOf(b))
		if b.Mode == weir.Shadow && (len(b.Limits[""]) > 0 || len(b.Tiers) > 0) {
			all = append(all, Watch{Category: category, Budget: budget, Algorithm: b.Algorithm, Limit: b.Limit, Tiers: b.Tiers, Of: b})
		}
		if b.Mode != weir.Off && (len(b.Trials[""]) > 0 || len(b.Trial.Tiers) > 0) {
			all = append(all, Watch{Category: category, Budget: budget, Trial: true, Algorithm: b.Algorithm, Limit: b.Trial.Limit, Tiers: b.Trial.Tiers, Of: b})
		}
	}
	return all
}

// A key names one series in the database.
type key struct {
	category string // as SeriesOf gives it
	watch    string // empty for the outcomes
}

// key depends on what the limits are and not on how they are spelt, so changed
// limits start afresh, and what was seen under others never vouches for them.
// It is stored, and must not change between versions.
func (w Watch) key() key {
	if w.IsResource() {
		return resourceKey(w.Resource, w.Guards)
	}
	sum, limits := sha256.New(), w.Of.Limits
	if w.Trial {
		limits = w.Of.Trials
	}
	fmt.Fprint(sum, w.Algorithm, " ", w.Trial)
	for _, tier := range slices.Sorted(maps.Keys(limits)) {
		fmt.Fprintf(sum, " %q", tier)
		for _, l := range limits[tier] {
			fmt.Fprintf(sum, " %d/%d/%d", l.Count, l.Period.Milliseconds(), l.Burst)
			if l.Kind != weir.PerPeriod {
				fmt.Fprintf(sum, "/%d", l.Kind)
			}
		}
	}
	if w.Of.Kind == weir.NamedBudget {
		fmt.Fprint(sum, slices.Sorted(slices.Values(w.Of.Per)), slices.Sorted(slices.Values(w.Of.Categories)))
	}
	if w.Of.Settle != nil {
		_ = json.NewEncoder(sum).Encode(w.Of.Settle) // a hash takes every write
	}
	return key{SeriesOf(w.Of), fmt.Sprintf("%.8x", sum.Sum(nil))}
}
