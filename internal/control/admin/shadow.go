package admin

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/engine/algorithm"
)

const (
	// week is how long limits are watched before they are called safe, since traffic has a weekly rhythm.
	week = 7 * 24 * time.Hour
	// slack allows for a quiet start or end.
	slack = time.Hour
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
	// EndedOverrides describe some that kept callers from these limits, and no longer do.
	EndedOverrides []string `json:"ended_overrides,omitempty"`
	Edits          []edit   `json:"edits"`
	// Enough is when it will have been watched for long enough.
	Enough time.Time `json:"-"`
}

// Watched returns the time from the first request to the latest.
func (r review) Watched() time.Duration { return r.Last.Sub(r.First) + time.Minute }

// Spanned returns the number of the clock's hours that Watched touches, of
// which Hours had requests.
func (r review) Spanned() int64 {
	return max(r.Hours, int64(r.Last.Truncate(time.Hour).Sub(r.First.Truncate(time.Hour))/time.Hour)+1)
}

// enough returns the end of a week, and of a whole period of each of the limits, from the first request.
func enough(r history.Review, zone *time.Location) time.Time {
	end := r.First.Add(week)
	if r.IsResource() {
		return end
	}
	byTier := r.Of.Limits
	if r.Trial {
		byTier = r.Of.Trials
	}
	for _, limits := range byTier {
		for _, l := range limits {
			whole := r.First.Add(l.Period)
			if l.Kind == weir.Quota {
				calendar := algorithm.Rule{Period: l.Period.Milliseconds(), Zone: zone}
				whole = time.UnixMilli(calendar.WindowEnd(calendar.WindowEnd(r.First.Add(-slack).UnixMilli())))
			}
			if whole.After(end) {
				end = whole
			}
		}
	}
	return end
}

func (c *call) reviews() ([]review, error) {
	all := []review{}
	for _, w := range c.inShadow().watches {
		r, err := c.review(w)
		if err != nil {
			return nil, err
		}
		all = append(all, r)
	}
	return all, nil
}

func (c *call) review(w history.Watch) (review, error) {
	seen, err := c.History.Review(c.ctx, w)
	if err != nil {
		return review{}, err
	}
	r := review{Review: seen, Verdict: "safe", Enough: enough(seen, c.file.Zone())}
	switch rule := c.file.Envoy.Rule(w.Budget); {
	case w.IsResource():
		field := []string{"resources", w.Resource, "mode"}
		r.Edits = []edit{{c.file.Line(field...), strings.Join(field, "."), string(weir.Shadow), string(weir.Enforce)}}
	case rule != nil:
		r.Edits = []edit{{Line: rule.Line, Field: "shadow_mode", From: "true"}}
	default:
		r.Edits = c.enforcing(w)
		r.Overlaps, err = c.History.Overlaps(c.ctx, seen, c.file.Budgets)
	}
	switch {
	case r.Requests == 0:
		r.Verdict = "no_traffic"
	case r.WouldRefuse > 0:
		r.Verdict = "refuses"
	case len(r.Overlaps) > 0:
		r.Verdict = "unknown"
	case r.Watched() < r.Enough.Sub(r.First)-slack || r.Hours < leastHours:
		r.Verdict = "too_early"
	case err == nil && !w.IsResource() && c.file.Envoy.Rule(w.Budget) == nil: // overrides reach neither
		r.EndedOverrides, err = c.endedOverrides(r)
		if len(r.EndedOverrides) > 0 {
			r.Verdict = "unknown"
		}
	}
	return r, err
}

// endedOverrides describes the registry's exemptions and raises that may have hidden refusals from r.
// One no longer matters once another has taken its place, or r has gone on for long enough without it.
// A block never does, since enforcing could do nothing worse to its caller.
func (c *call) endedOverrides(r review) (described []string, err error) {
	const most = 10
	lifts := func(o weir.Override) bool {
		reaches := r.Of.Kind != weir.EdgeBudget || o.Application+o.Person == "" && o.Values == weir.Values{} // the edge knows only addresses
		return reaches && (o.Exempt || r.Tiers[o.Tier] != "" || len(config.KindsReplaced(o, r.Of)) > 0)
	}
	ended, err := c.Registry.EndedOverrides(c.ctx, r.Last.Add(-r.Enough.Sub(r.First)), most, func(o weir.Override) bool {
		return lifts(o) && !slices.ContainsFunc(c.covering(o), lifts)
	})
	for _, o := range ended {
		described = append(described, registry.Whom(o)+": "+registry.Effect(o))
	}
	return described, err
}

// A reviewCard is a review as the page shows it.
type reviewCard struct {
	review
	Affected shortList
	// Earlier is what its limits saw under other conditions.
	Earlier history.Review
	// Outlasts is set if it needs more history than is kept.
	Outlasts bool
	// Edit is nil for one of Envoy's rules, which is in EnvoyFile, and for a policy that cannot be rewritten.
	Edit      *policyEdit
	EnvoyFile string
}

// IsEdge reports whether the review is of the edge, which has no tiers.
func (r reviewCard) IsEdge() bool { return r.Category == history.Edge }

func (c *call) shadowPage() (view, error) {
	reviews, err := c.reviews()
	if err != nil {
		return view{}, err
	}
	edits := c.inShadow().edits()
	data := struct {
		Reviews  []reviewCard
		Kept     time.Duration
		Learning bool
		// All enforces the policy's own mode, if that is shadow.
		All *policyEdit
	}{Kept: c.History.Keep(), Learning: c.file.Learns, All: edits["all"]}
	for _, r := range reviews {
		card := reviewCard{review: r, Edit: edits[r.ID()], Outlasts: r.Enough.Sub(r.First) > data.Kept}
		card.Affected = newShortList("Would refuse", r.Most, r.Principals, r.WouldRefuse, "/refused?review="+r.ID())
		if rule := c.file.Envoy.Rule(r.Budget); rule != nil {
			card.EnvoyFile = filepath.Base(rule.File)
		} else if card.Earlier, err = c.History.Earlier(c.ctx, r.Watch); err != nil {
			return view{}, err
		}
		data.Reviews = append(data.Reviews, card)
	}
	return view{Page: "shadow", Title: "Shadow review", Data: data}, nil
}

// inShadow is what one policy has in shadow. The latest is kept, since making an
// edit parses the file three times, and the page is asked for every few seconds.
type inShadow struct {
	file    *config.File
	watches []history.Watch
	edits   func() map[string]*policyEdit
}

func (c *call) inShadow() *inShadow {
	s := c.shadowed.Load()
	if s == nil || s.file != c.file {
		s = &inShadow{file: c.file, watches: history.Watches(c.file)}
		s.edits = sync.OnceValue(s.makeEdits)
		c.shadowed.Store(s)
	}
	return s
}

// makeEdits returns those that can be made: by the ID of the watch that each enforces, and "all".
func (s *inShadow) makeEdits() map[string]*policyEdit {
	edits := map[string]*policyEdit{}
	for _, w := range s.watches {
		if s.file.Envoy.Rule(w.Budget) != nil {
			continue
		}
		if edited, err := enforced(s.file, w); err == nil {
			edits[w.ID()] = newEdit(s.file, edited, "review", w.ID())
		}
	}
	if len(s.watches) > 1 && s.file.Policy.Mode == weir.Shadow {
		if edited, err := allEnforced(s.file); err == nil {
			edits["all"] = newEdit(s.file, edited, "all", digestOf(edited))
		}
	}
	return edits
}

// watch returns the policy's with that ID, or nil.
func (c *call) watch(id string) *history.Watch {
	for _, w := range c.inShadow().watches {
		if w.ID() == id {
			return &w
		}
	}
	return nil
}
