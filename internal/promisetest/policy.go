package promisetest

import (
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/storetest"
)

// A drawnBudget is one budget of a random policy. The first is the category.
type drawnBudget struct {
	name      string
	per       []string
	mode      weir.Mode
	algorithm weir.Algorithm
	tiers     map[string][]weir.Limit // "" has the budget's own
	trial     []weir.Limit
}

var keys = [][]string{
	{"principal"}, {"application"}, {"person"}, {"address"}, {"everyone"}, {"value.org"},
	{"value.org", "path.project"}, {"application", "header.X-Key"}, {"query.key"},
}

// drawBudgets returns a category and up to three named budgets, in the given
// modes. Most have the world's algorithm.
func (w *world) drawBudgets(modes ...weir.Mode) []*drawnBudget {
	name := storetest.Name()
	budgets := make([]*drawnBudget, rapid.IntRange(1, 4).Draw(w.T, "budgets"))
	for i := range budgets {
		b := &drawnBudget{name: name + strconv.Itoa(i), per: keys[0], algorithm: w.algorithm, mode: modes[0]}
		if i > 0 {
			b.per, b.mode = rapid.SampledFrom(keys).Draw(w.T, "per"), rapid.SampledFrom(modes).Draw(w.T, "mode")
			b.algorithm = rapid.SampledFrom([]weir.Algorithm{w.algorithm, w.algorithm, weir.FixedWindow, weir.TokenBucket}).Draw(w.T, "algorithm")
		}
		b.tiers = map[string][]weir.Limit{"": w.drawLimits(b)}
		if rapid.Bool().Draw(w.T, "has a tier") {
			b.tiers["verified"] = w.drawLimits(b)
		}
		if rapid.Bool().Draw(w.T, "has a trial") {
			b.trial = w.drawLimits(b)
		}
		budgets[i] = b
	}
	return budgets
}

var periods = []time.Duration{time.Second, 7 * time.Second, time.Minute, time.Hour}

// drawLimits returns one to three limits, by rising period.
func (w *world) drawLimits(b *drawnBudget) []weir.Limit {
	var limits []weir.Limit
	for _, period := range slices.Sorted(slices.Values(rapid.SliceOfNDistinct(rapid.SampledFrom(periods), 1, 3, rapid.ID).Draw(w.T, "periods"))) {
		l := weir.Limit{Count: rapid.IntRange(2, 9).Draw(w.T, "count"), Period: period}
		if b.algorithm == weir.TokenBucket && rapid.Bool().Draw(w.T, "has a burst") {
			l.Burst = rapid.IntRange(2, 12).Draw(w.T, "burst")
		}
		limits = append(limits, l)
	}
	return limits
}

func join(limits []weir.Limit) string {
	var parts []string
	for _, l := range limits {
		parts = append(parts, l.String())
	}
	return strings.Join(parts, ";")
}

func policyOf(budgets []*drawnBudget) weir.Policy {
	p := weir.Policy{
		Budgets: map[string]weir.Budget{},
		Routes:  []weir.Route{{Match: "GET api.example.com/a/{project}", Category: budgets[0].name}},
	}
	for i, b := range budgets {
		in := weir.Budget{Per: b.per, Mode: b.mode, Algorithm: b.algorithm, Limit: join(b.tiers[""]), Trial: weir.Trial{Limit: join(b.trial)}}
		if limits, ok := b.tiers["verified"]; ok {
			in.Tiers = map[string]string{"verified": join(limits)}
		}
		if i > 0 {
			p.Budgets[b.name] = in
		} else {
			p.Categories = map[string]weir.Category{b.name: {Mode: in.Mode, Algorithm: in.Algorithm, Limit: in.Limit, Tiers: in.Tiers, Trial: in.Trial}}
		}
	}
	return p
}

// A call is a request, and the value that each part of a key has for it.
type call struct {
	weir.Request
	parts map[string]string
}

// drawCall returns a call whose cost can fit any drawn limit. Callers share some
// parts, and lack others.
func (w *world) drawCall() call {
	one := func(label string, of ...string) string { return rapid.SampledFrom(of).Draw(w.T, label) }
	parts := map[string]string{
		"application": one("application", "acme", "acme", ""), "person": one("person", "u1", "u1", "u2", ""),
		"address": one("address", "203.0.113.7", "203.0.113.8"), "everyone": "all", "value.org": one("org", "o1", "o1", "o2", ""),
		"path.project": one("project", "export", "export", "maps"), "header.X-Key": one("header", "k", ""), "query.key": one("query", "k", ""),
	}
	parts["principal"] = parts["application"] + "/" + parts["person"]
	if parts["principal"] == "/" {
		parts["principal"] = parts["address"]
	}
	return call{weir.Request{
		Application: parts["application"], Person: parts["person"], Address: netip.MustParseAddr(parts["address"]),
		Values: weir.NewValues("org", parts["value.org"]), Header: http.Header{"X-Key": {parts["header.X-Key"]}}, Query: "key=" + parts["query.key"],
		Method: "GET", Host: "api.example.com", Path: "/a/" + parts["path.project"],
		Tier: one("tier", "", "verified"), Cost: rapid.IntRange(1, 2).Draw(w.T, "cost"),
	}, parts}
}
