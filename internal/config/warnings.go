package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/route"
)

const (
	// Below smallCount, the sliding counter's one extra request is a quarter
	// of the limit or more.
	smallCount = 5
	// Comparing routes is quadratic: this many make 4.5 million pairs.
	maxRoutesCompared = 3000
	maxWarnings       = 100
)

// A Warning is something in a valid policy that is unlikely to be meant.
type Warning struct {
	File    string
	Line    int
	Field   string
	Message string
}

func (w Warning) String() string { return located(w.File, w.Line, w.Field, w.Message) }

// Warnings returns the policy's likely mistakes, in the order of their lines.
// It stops at 100.
func (f *File) Warnings() []Warning {
	w := &warner{file: f, root: cmp.Or(f.outline, &value{})}
	p := &f.Policy
	if p.Mode != weir.Off && len(p.Categories) == 0 && p.Edge.Limit == "" && p.Edge.Trial == "" {
		w.warnf(w.root, `the policy limits nothing: add a category, as in "categories: {default: {limit: 60/minute}}"`)
	}
	w.limits(w.root.at("edge", "limit"), p.Edge.Limit, p.Edge.Algorithm)
	w.limits(w.root.at("edge", "trial"), p.Edge.Trial, p.Edge.Algorithm)

	tiers, tightest := map[string]bool{}, map[string]tierLimit{}
	for _, name := range slices.Sorted(maps.Keys(p.Categories)) {
		c, v := p.Categories[name], w.root.at("categories", name)
		tightest[name] = w.tiers(v, c.Limit, c.Tiers, c.Algorithm)
		w.tiers(v.at("trial"), c.Trial.Limit, c.Trial.Tiers, c.Algorithm)
		for tier := range c.Tiers {
			tiers[tier] = true
		}
		for tier := range c.Trial.Tiers {
			tiers[tier] = true
		}
	}
	w.unusedTiers(slices.Sorted(maps.Keys(tiers)))
	w.costs(tightest)
	w.unreachable()
	w.misspeltRoutes()
	w.unusedResources()
	w.gateway()

	slices.SortStableFunc(w.warnings, func(a, b Warning) int { return cmp.Compare(a.Line, b.Line) })
	return w.warnings
}

type warner struct {
	file     *File
	root     *value
	warnings []Warning
}

func (w *warner) full() bool { return len(w.warnings) >= maxWarnings }

func (w *warner) warnf(v *value, format string, args ...any) {
	if w.full() {
		return
	}
	warning := Warning{File: w.file.path, Line: v.line, Message: fmt.Sprintf(format, args...)}
	if w.file.outline != nil {
		warning.Field = v.field()
	}
	w.warnings = append(w.warnings, warning)
}

// capacity is the most that l lets through at one instant.
func capacity(l weir.Limit) int { return cmp.Or(l.Burst, l.Count) }

// limits checks one set of limits, and returns them.
func (w *warner) limits(v *value, text string, algorithm weir.Algorithm) []weir.Limit {
	limits, err := weir.ParseLimits(text)
	if err != nil { // The policy is valid, so the field is not set.
		return nil
	}
	algorithm = cmp.Or(algorithm, w.file.Policy.Algorithm, weir.SlidingWindowCounter)
	for _, l := range limits {
		if algorithm == weir.SlidingWindowCounter && l.Count > 0 && l.Count < smallCount {
			w.warnf(v, "%s is a very small count for sliding-window-counter, which can let one extra request through when a window turns: use sliding-log, which is exact", l)
		}
		// A shorter period always has the faster rate at the same count, so
		// it only binds if it holds less.
		if i := slices.IndexFunc(limits, func(long weir.Limit) bool {
			return long.Period > l.Period && long.Count <= l.Count && capacity(long) <= capacity(l)
		}); i >= 0 {
			w.warnf(v, "the burst limit %s can never bind, because %s runs out first: lower it or remove it", l, limits[i])
		}
	}
	return limits
}

// A tierLimit is one limit of a tier, or of the category itself when tier is empty.
type tierLimit struct {
	tier  string
	limit weir.Limit
}

// tiers checks a category's limits or its trial's. It returns the one that
// holds the least, leaving out those meant to refuse everything.
func (w *warner) tiers(v *value, limit string, tiers map[string]string, algorithm weir.Algorithm) (tightest tierLimit) {
	note := func(tier string, limits []weir.Limit) {
		for _, l := range limits {
			if l.Count > 0 && (tightest.limit.Count == 0 || capacity(l) < capacity(tightest.limit)) {
				tightest = tierLimit{tier, l}
			}
		}
	}
	base := w.limits(v.at("limit"), limit, algorithm)
	note("", base)
	for _, tier := range slices.Sorted(maps.Keys(tiers)) {
		own := w.limits(v.at("tiers", tier), tiers[tier], algorithm)
		note(tier, own)
		if counts(base) && counts(own) && !slices.Equal(periods(base), periods(own)) {
			w.warnf(v.at("tiers", tier), "its periods differ from those of %s: a tier replaces all of the limits, and usage carries over a change of tier only where the period is the same, so give it the same periods", quote(limit))
		}
	}
	return tightest
}

// counts reports whether limits keep usage: they neither allow nor refuse everything.
func counts(limits []weir.Limit) bool {
	return len(limits) > 0 && !slices.ContainsFunc(limits, func(l weir.Limit) bool { return l.Count == 0 })
}

func periods(limits []weir.Limit) []time.Duration {
	var ps []time.Duration
	for _, l := range limits {
		ps = append(ps, l.Period)
	}
	slices.Sort(ps)
	return ps
}

func (w *warner) unusedTiers(listed []string) {
	check := func(v *value, tier string) {
		if _, found := slices.BinarySearch(listed, tier); !found && !w.full() {
			w.warnf(v, "no category lists the tier %s, so it changes no limit: add it under a category's tiers%s", quote(tier), didYouMean(tier, listed))
		}
	}
	for _, tier := range slices.Sorted(maps.Keys(w.file.Policy.Assign)) {
		check(w.root.at("assign", tier), tier)
	}
	if v := w.file.Verification; v != nil {
		check(w.root.at("verification", "tier"), v.Tier)
	}
}

func (w *warner) costs(tightest map[string]tierLimit) {
	for i, r := range w.file.Policy.Routes {
		t := tightest[cmp.Or(r.Category, "default")]
		if r.Exempt || t.limit.Count == 0 || r.Cost <= capacity(t.limit) {
			continue
		}
		who := "principals with no tier"
		if t.tier != "" {
			who = "the tier " + quote(t.tier)
		}
		w.warnf(w.root.at("routes", strconv.Itoa(i), "cost"), "a cost of %d can never fit %s, so %s can never use this route: lower the cost or raise the limit", r.Cost, t.limit, who)
	}
}

// methods are HTTP's and WebDAV's. A route may name any other, unless it looks
// like a slip for one of these.
var methods = strings.Fields(`GET HEAD POST PUT PATCH DELETE OPTIONS TRACE CONNECT QUERY PURGE LINK UNLINK
	COPY MOVE LOCK UNLOCK MKCOL PROPFIND PROPPATCH REPORT SEARCH LIST`)

func (w *warner) misspeltRoutes() {
	for i, r := range w.file.Policy.Routes {
		v := w.root.at("routes", strconv.Itoa(i), "match")
		head, path, _ := strings.Cut(strings.TrimSpace(r.Match), "/")
		head = strings.ToUpper(head[:strings.LastIndexByte(head, ' ')+1]) // without the host
		for _, method := range strings.FieldsFunc(head, func(r rune) bool { return r == '|' || r == ',' || r == ' ' }) {
			if !slices.Contains(methods, method) && nearest(method, methods) != "" {
				w.warnf(v, "%s is not a usual method%s", quote(method), didYouMean(method, methods))
			}
		}
		for segment := range strings.SplitSeq(path, "/") {
			if strings.HasPrefix(segment, "<") && strings.HasSuffix(segment, ">") {
				w.warnf(v, "%s matches only those very characters: write * or {name} for any one segment", quote(segment))
			}
		}
	}
}

func (w *warner) unusedResources() {
	used := map[string]bool{"default": true}
	for _, r := range w.file.Policy.Routes {
		used[r.Resource] = true
	}
	for _, name := range slices.Sorted(maps.Keys(w.file.Resources)) {
		if !used[name] {
			w.warnf(w.root.at("resources", name), "no route names this resource, so it guards nothing: add %s to a route, or call it default", quote("resource: "+name))
		}
	}
}

// gateway checks what goes wrong with an identity from a header.
func (w *warner) gateway() {
	for i, s := range w.file.Identity {
		if s.Header != nil && slices.ContainsFunc(s.Header.From, func(p netip.Prefix) bool { return p.Bits() == 0 }) {
			w.warnf(w.root.at("identity", strconv.Itoa(i), "header", "from"), "every peer is believed, so whoever reaches weir can pick a fresh budget: list only the gateway's addresses")
		}
	}
	if limits, _ := weir.ParseLimits(w.file.Policy.Edge.Limit); len(limits) > 0 && w.file.BehindGateway() {
		w.warnf(w.root.at("edge"), "the gateway that sets the identity header is not in trusted_proxies, so the edge takes all the callers that it relays for one: list it there")
	}
}

func (w *warner) unreachable() {
	var earlier []route.Pattern
	for i, r := range w.file.Policy.Routes {
		pattern, err := route.Parse(r.Match)
		if err != nil || w.full() || i == maxRoutesCompared {
			return
		}
		if by := coveredBy(earlier, r.Match); by >= 0 {
			first := w.root.at("routes", strconv.Itoa(by))
			w.warnf(w.root.at("routes", strconv.Itoa(i)), "%s is unreachable, because %s on line %d matches first: move it above that route, or remove it",
				quote(r.Match), quote(w.file.Policy.Routes[by].Match), first.line)
		}
		earlier = append(earlier, pattern)
	}
}

// coveredBy returns the first of the patterns that between them take every
// request from match, or -1. Each of its methods may go to a different one.
func coveredBy(patterns []route.Pattern, match string) int {
	parts := []string{match}
	if space := strings.LastIndexByte(match, ' '); space >= 0 && !strings.Contains(match[:space], "/") {
		parts = nil
		for method := range strings.SplitSeq(match[:space], "|") {
			parts = append(parts, strings.TrimSpace(method)+match[space:])
		}
	}
	first := len(patterns)
	for _, part := range parts {
		p, err := route.Parse(part)
		if err != nil {
			return -1
		}
		i := slices.IndexFunc(patterns, func(earlier route.Pattern) bool { return earlier.Covers(p) })
		if i < 0 {
			return -1
		}
		first = min(first, i)
	}
	return first
}
