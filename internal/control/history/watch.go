package history

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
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

	// Its counts are stored under a series and two digests, of its own limits and of the
	// conditions around them. So what was seen under others of either never vouches for it.
	series, own, conditions string
}

// IsResource reports whether w is of a resource's guards.
func (w Watch) IsResource() bool { return w.Guards != "" }

// ID names w in a link, for as long as its review goes on.
func (w Watch) ID() string { return digest(w.series, w.own, w.conditions) }

// Watches returns what runs in shadow: in the order of the budgets, and then the resources by name.
func Watches(file *config.File) (all []Watch) {
	budgets := file.Shown()
	for i := range budgets {
		b := &budgets[i]
		w := Watch{Algorithm: b.Algorithm, Limit: b.Limit, Tiers: b.Tiers, Of: b, series: SeriesOf(b)}
		w.Category, w.Budget = SplitSeries(w.series)
		if b.Mode == weir.Shadow && (len(b.Limits[""]) > 0 || len(b.Tiers) > 0) {
			w.own = limitsDigest(b, false)
			all = append(all, w)
		}
		if b.Mode != weir.Off && (len(b.Trials[""]) > 0 || len(b.Trial.Tiers) > 0) {
			w.Trial, w.Limit, w.Tiers, w.own = true, b.Trial.Limit, b.Trial.Tiers, limitsDigest(b, true)
			all = append(all, w)
		}
	}
	all = append(all, resourceWatches(file.Resources)...)
	if len(all) > 0 {
		around := newSurroundings(file)
		for i := range all {
			all[i].conditions = around.conditionsOf(all[i])
		}
	}
	return all
}

// A key names one series in the database.
type key struct {
	category string // as SeriesOf gives it
	watch    string // empty for the outcomes
}

func (w Watch) key() key { return key{w.series, w.own + w.conditions} }

// limitsDigest depends on what a budget's limits, or its trial's, are and not on how
// they are spelt. It is stored, and must not change between versions.
func limitsDigest(b *weir.BudgetInfo, trial bool) string {
	sum, limits := sha256.New(), b.Limits
	if trial {
		limits = b.Trials
	}
	fmt.Fprint(sum, b.Algorithm, " ", trial)
	for _, tier := range slices.Sorted(maps.Keys(limits)) {
		fmt.Fprintf(sum, " %q", tier)
		for _, l := range limits[tier] {
			fmt.Fprintf(sum, " %d/%d/%d", l.Count, l.Period.Milliseconds(), l.Burst)
			if l.Kind != weir.PerPeriod {
				fmt.Fprintf(sum, "/%d", l.Kind)
			}
		}
	}
	if b.Kind == weir.NamedBudget {
		fmt.Fprint(sum, slices.Sorted(slices.Values(b.Per)), slices.Sorted(slices.Values(b.Categories)))
	}
	if b.Settle != nil {
		_ = json.NewEncoder(sum).Encode(b.Settle) // a hash takes every write
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}
