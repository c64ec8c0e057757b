package admin

import (
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/control/history"
)

// week is how long limits are watched before they are called safe, since
// traffic has a weekly rhythm. The hour allows for a quiet start or end.
const week = 7*24*time.Hour - time.Hour

// A review answers "is it safe to enforce?" for one set of limits in shadow.
type review struct {
	history.Review
	// Verdict is no_traffic, refuses, too_early or safe.
	Verdict string `json:"verdict"`
	Edits   []edit `json:"edits"`
}

// An edit is a change to the policy file. An empty From adds the field, and an
// empty To removes it.
type edit struct {
	Line  int    `json:"line"`
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

// Name returns the last part of the field, as the file has it.
func (e edit) Name() string { return e.Field[strings.LastIndexByte(e.Field, '.')+1:] }

// Watched returns the time from the first request to the latest.
func (r review) Watched() time.Duration { return r.Last.Sub(r.First) + time.Minute }

func (c *call) reviews() ([]review, error) {
	all := []review{}
	for _, w := range history.Watches(&c.file.Policy) {
		seen, err := c.History.Review(c.ctx, w)
		if err != nil {
			return nil, err
		}
		r := review{seen, "safe", c.enforcing(w)}
		switch {
		case r.Requests == 0:
			r.Verdict = "no_traffic"
		case r.WouldRefuse > 0:
			r.Verdict = "refuses"
		case r.Watched() < week:
			r.Verdict = "too_early"
		}
		all = append(all, r)
	}
	return all, nil
}

// enforcing returns the edits that put w in force, and nothing else.
func (c *call) enforcing(w history.Watch) (edits []edit) {
	at, category := []string{"categories", w.Category}, c.file.Policy.Categories[w.Category]
	if w.Category == history.Edge {
		at, category = []string{"edge"}, history.EdgeCategory(&c.file.Policy)
	}
	change := func(from, to string, names ...string) {
		if field := slices.Concat(at, names); from != to {
			edits = append(edits, edit{c.file.Line(field...), strings.Join(field, "."), from, to})
		}
	}
	if w.Trial {
		change(category.Limit, w.Limit, "limit")
		for _, tier := range tiersOf(category) {
			change(category.Tiers[tier], w.Tiers[tier], "tiers", tier)
		}
		change("…", "", "trial")
	}
	if c.mode(category) != "enforce" {
		change(string(category.Mode), "enforce", "mode")
	}
	return edits
}
