package admin

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/history"
)

const (
	// week is how long limits are watched before they are called safe, since
	// traffic has a weekly rhythm. The hour allows for a quiet start or end.
	week = 7*24*time.Hour - time.Hour
	// leastHours must have had requests, or two a week apart would be enough.
	leastHours = 24
)

// A review answers "is it safe to enforce?" for one set of limits in shadow, or one resource's guards.
type review struct {
	history.Review
	// Verdict is no_traffic, refuses, unknown, too_early or safe. It is of the
	// Edits alone, with all else as it is now.
	Verdict  string            `json:"verdict"`
	Overlaps []history.Overlap `json:"overlaps,omitempty"`
	Edits    []edit            `json:"edits"`
	// File has the edits, unless the policy does.
	File string `json:"-"`
	// Paste is the edits as lines of the policy file, where the page can give those.
	Paste *paste `json:"-"`
}

// An edit is a change to one field of a budget or a resource. From and To
// are YAML. An empty From adds the field, and an empty To removes it.
type edit struct {
	Line  int    `json:"line"`
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

// Name returns the last part of the field, as the file has it.
func (e edit) Name() string { return e.Field[strings.LastIndexByte(e.Field, '.')+1:] }

// IsEdge reports whether the review is of the edge, which has no tiers.
func (r review) IsEdge() bool { return r.Category == history.Edge }

// Watched returns the time from the first request to the latest.
func (r review) Watched() time.Duration { return r.Last.Sub(r.First) + time.Minute }

// Spanned returns the number of the clock's hours that Watched touches, of
// which Hours had requests.
func (r review) Spanned() int64 {
	return max(r.Hours, int64(r.Last.Truncate(time.Hour).Sub(r.First.Truncate(time.Hour))/time.Hour)+1)
}

func (c *call) reviews() ([]review, error) {
	all := []review{}
	for _, w := range append(history.Watches(c.file.Shown()), history.ResourceWatches(c.file.Resources)...) {
		seen, err := c.History.Review(c.ctx, w)
		if err != nil {
			return nil, err
		}
		r := review{Review: seen, Verdict: "safe"}
		switch rule := c.file.Envoy.Rule(w.Budget); {
		case w.IsResource():
			field := []string{"resources", w.Resource, "mode"}
			r.Edits = []edit{{c.file.Line(field...), strings.Join(field, "."), string(weir.Shadow), string(weir.Enforce)}}
		case rule != nil:
			r.File, r.Edits = filepath.Base(rule.File), []edit{{Line: rule.Line, Field: "shadow_mode", From: "true"}}
		default:
			r.Edits = c.enforcing(w)
			if r.Overlaps, err = c.History.Overlaps(c.ctx, seen, c.file.Budgets); err != nil {
				return nil, err
			}
		}
		switch {
		case r.Requests == 0:
			r.Verdict = "no_traffic"
		case r.WouldRefuse > 0:
			r.Verdict = "refuses"
		case len(r.Overlaps) > 0:
			r.Verdict = "unknown"
		case r.Watched() < week || r.Hours < leastHours:
			r.Verdict = "too_early"
		}
		all = append(all, r)
	}
	return all, nil
}

func (c *call) shadowPage() (view, error) {
	reviews, err := c.reviews()
	for i, r := range reviews {
		if r.File == "" {
			reviews[i].Paste = c.pastes.of(c.file, r.Watch)
		}
	}
	data := struct {
		Reviews  []review
		File     string
		ModeLine int // of the policy's own mode, if that is shadow
	}{Reviews: reviews, File: filepath.Base(cmp.Or(c.file.Path(), "the policy"))}
	if c.file.Policy.Mode == weir.Shadow {
		data.ModeLine = c.file.Line("mode")
	}
	return view{Page: "shadow", Title: "Shadow review", Data: data}, err
}

// enforcing returns the edits that put w in force, and nothing else.
func (c *call) enforcing(w history.Watch) (edits []edit) {
	at := config.FieldOf(w.Of)
	change := func(name, from, to string) {
		if field := append(slices.Clip(at), name); from != to {
			edits = append(edits, edit{c.file.Line(field...), strings.Join(field, "."), from, to})
		}
	}
	if w.Trial {
		change("limit", yamlText(w.Of.Limit), yamlText(w.Limit))
		change("tiers", yamlTiers(w.Of.Tiers), yamlTiers(w.Tiers))
		change("trial", "…", "")
	}
	if w.Of.Mode != weir.Enforce {
		change("mode", strings.ToLower(c.file.Outline().At(at...).At("mode").Text), string(weir.Enforce))
	}
	return edits
}

// plain matches text that needs no quotes, even between braces.
var plain = regexp.MustCompile(`^(\w[\w./; -]*)?$`)

func yamlText(s string) string {
	if !plain.MatchString(s) || strings.EqualFold(s, "null") {
		return strconv.Quote(s)
	}
	return s
}

// yamlTiers writes all tiers on one line, which is right whether or not the
// category had any.
func yamlTiers(tiers map[string]string) string {
	if len(tiers) == 0 {
		return ""
	}
	var pairs []string
	for _, tier := range slices.Sorted(maps.Keys(tiers)) {
		pairs = append(pairs, yamlText(tier)+": "+yamlText(tiers[tier]))
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}
