package history

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir"
)

// Edge stands for the edge among categories, none of which can have this name.
const Edge = "(edge)"

// A Watch is a set of limits in shadow: a category's, the edge's, or the trial
// of either.
type Watch struct {
	Category  string            `json:"category"`
	Trial     bool              `json:"trial"`
	Algorithm weir.Algorithm    `json:"algorithm"`
	Limit     string            `json:"limit"`
	Tiers     map[string]string `json:"tiers,omitempty"`
}

// Watches returns what p runs in shadow: the edge first, and then by category.
func Watches(p *weir.Policy) []Watch {
	var all []Watch
	add := func(name string, c weir.Category) {
		mode, algorithm := cmp.Or(c.Mode, p.Mode), cmp.Or(c.Algorithm, p.Algorithm, weir.SlidingWindowCounter)
		if mode == weir.Shadow && limits(c.Limit, c.Tiers) {
			all = append(all, Watch{name, false, algorithm, c.Limit, c.Tiers})
		}
		if mode != weir.Off && limits(c.Trial.Limit, c.Trial.Tiers) {
			all = append(all, Watch{name, true, algorithm, c.Trial.Limit, c.Trial.Tiers})
		}
	}
	add(Edge, EdgeCategory(p))
	for _, name := range slices.Sorted(maps.Keys(p.Categories)) {
		add(name, p.Categories[name])
	}
	return all
}

// EdgeCategory returns p's edge in the form of a category.
func EdgeCategory(p *weir.Policy) weir.Category {
	return weir.Category{Limit: p.Edge.Limit, Trial: weir.Trial{Limit: p.Edge.Trial}, Mode: p.Edge.Mode, Algorithm: p.Edge.Algorithm}
}

func limits(base string, tiers map[string]string) bool {
	return len(parsed(base)) > 0 || len(tiers) > 0
}

func parsed(text string) []weir.Limit {
	list, _ := weir.ParseLimits(text) // the policy was checked, so only "" fails
	slices.SortFunc(list, func(a, b weir.Limit) int { return cmp.Compare(a.Period, b.Period) })
	return list
}

// A key names one series in the database.
type key struct {
	category string
	watch    string // empty for the category's outcomes
}

// key depends on what the limits are and not on how they are spelt, so changed
// limits start afresh, and what was seen under others never vouches for them.
// It is stored, and must not change between versions.
func (w Watch) key() key {
	sum := sha256.New()
	write := func(tier, text string) {
		fmt.Fprintf(sum, " %q", tier)
		for _, l := range parsed(text) {
			fmt.Fprintf(sum, " %d/%d/%d", l.Count, l.Period.Milliseconds(), l.Burst)
		}
	}
	fmt.Fprint(sum, w.Algorithm, " ", w.Trial)
	write("", w.Limit)
	for _, tier := range slices.Sorted(maps.Keys(w.Tiers)) {
		write(tier, w.Tiers[tier])
	}
	return key{w.Category, fmt.Sprintf("%.8x", sum.Sum(nil))}
}
