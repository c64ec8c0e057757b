// Package envoyconf reads the configuration files of envoyproxy/ratelimit, and
// finds the rule that a descriptor meets.
package envoyconf

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/yamldoc"
)

// Prefix starts the name of each domain and rule wherever budgets are listed. No
// name in a policy has a space.
const Prefix = "envoy "

// A Config is the domains of some files. It does not change once it is loaded.
type Config struct {
	Domains  map[string]*Node
	Rules    []*Rule // in the order of the files
	Warnings []*yamldoc.Error
}

// A Node is a domain, or a descriptor within one.
type Node struct {
	// children are by "key_value", or by the key alone for any value.
	children  map[string]*Node
	wildcards []*Node // those that have a *, in the order of the files
	pattern   []string
	// pooled is the value that stands for all that match, under share_threshold.
	pooled string
	shown  bool // its values may be shown on the dashboard
	rule   *Rule
	place  string // file:line
}

// A Rule is the rate_limit of one descriptor.
type Rule struct {
	Index int
	// Path is the domain and then each descriptor's "key_value" or key, joined by dots.
	Path string
	File string
	Line int // of its shadow_mode, or else of the descriptor

	Name     string
	Replaces []string
	Count    uint32
	Unit     time.Duration // zero if it is unlimited
	// Shadow is set by its own shadow_mode, which is OwnShadow, or for all rules at once.
	Shadow, OwnShadow bool
	QuotaMode         bool
	Metadata          map[string]any
}

// Units are those that a file may name.
var Units = map[string]time.Duration{
	"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": day, "week": 7 * day, "month": 30 * day, "year": 365 * day,
}

const day = 24 * time.Hour

// An Entry is one key and value of a call's descriptor.
type Entry interface {
	GetKey() string
	GetValue() string
}

// Match returns the rule that a descriptor meets in a domain, or nil. It calls each
// for every entry on the way, with the value that it is counted by, and with
// whether that may be shown.
//
// Each entry takes the exact value, or else the first pattern, or else any value.
// There is no going back, and only the last entry's descriptor gives the rule.
func Match[E Entry](domain *Node, entries []E, each func(key, value string, shown bool)) *Rule {
	at := domain
	for _, e := range entries {
		key, value := e.GetKey(), e.GetValue()
		joined := key + "_" + value
		next, exact := at.children[joined]
		for i := 0; next == nil && i < len(at.wildcards); i++ {
			if candidate := at.wildcards[i]; matches(candidate.pattern, joined) {
				next = candidate
				if next.pooled != "" {
					value, exact = next.pooled, true
				}
			}
		}
		if next == nil {
			next = at.children[key]
		}
		at = next
		if at == nil {
			return nil
		}
		each(key, value, exact || at.shown)
	}
	return at.rule
}

// matches reports whether text is the parts in order, with anything between them.
func matches(parts []string, text string) bool {
	text, ok := strings.CutPrefix(text, parts[0])
	for i := 1; ok && i < len(parts)-1; i++ {
		_, text, ok = strings.Cut(text, parts[i])
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}

// Budgets describes each domain as a category, and each rule that has a limit as a
// named budget, for the history and the dashboard. c may be nil.
func (c *Config) Budgets() (all []weir.BudgetInfo) {
	if c == nil {
		return nil
	}
	for _, domain := range slices.Sorted(maps.Keys(c.Domains)) {
		all = append(all, weir.BudgetInfo{Name: Prefix + domain, Kind: weir.CategoryBudget, Budget: weir.Budget{Limit: "by descriptor"}})
	}
	for _, r := range c.Rules {
		if r.Unit == 0 {
			continue
		}
		limit := weir.Limit{Count: int(r.Count), Period: r.Unit}
		b := weir.BudgetInfo{Name: Prefix + r.Path, Kind: weir.NamedBudget, Limits: map[string][]weir.Limit{"": {limit}}}
		b.Budget = (weir.Budget{Per: []string{"descriptor"}, Limit: limit.String(), Mode: weir.Enforce, Algorithm: weir.FixedWindow})
		if r.Shadow {
			b.Mode = weir.Shadow
		}
		all = append(all, b)
	}
	return all
}

// Rule returns the one that Budgets gives that name, or nil. c may be nil.
func (c *Config) Rule(name string) *Rule {
	for i := 0; c != nil && i < len(c.Rules); i++ {
		if Prefix+c.Rules[i].Path == name {
			return c.Rules[i]
		}
	}
	return nil
}
