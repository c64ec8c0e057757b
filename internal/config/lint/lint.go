// Package lint finds what is unlikely to be meant in a policy that is valid.
package lint

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/yamldoc"
	"github.com/weir/weir/internal/engine/route"
)

const maxWarnings = 100

// Warnings returns the policy's likely mistakes, in the order of their lines.
// It stops at 100.
func Warnings(f *config.File) []*yamldoc.Error {
	w := &warner{file: f, root: f.Outline()}
	if f.Policy.Mode != weir.Off && len(f.Budgets) == 0 && len(f.Policy.Overrides) == 0 && f.Envoy == nil {
		w.warnf(w.root, `the policy limits nothing: add a category, as in "categories: {default: {limit: 60/minute}}"`)
	}
	for i := range f.Budgets {
		w.budget(&f.Budgets[i])
		w.costs(&f.Budgets[i])
		w.key(&f.Budgets[i])
		w.settle(&f.Budgets[i])
	}
	w.unusedTiers()
	w.overrides()
	w.unreachable()
	w.misspeltRoutes()
	w.unusedResources()
	w.gateway()
	w.queues()
	w.identityRequired()

	slices.SortStableFunc(w.warnings, func(a, b *yamldoc.Error) int { return cmp.Compare(a.Line, b.Line) })
	return w.warnings
}

type warner struct {
	file     *config.File
	root     *yamldoc.Value
	warnings []*yamldoc.Error
}

func (w *warner) full() bool { return len(w.warnings) >= maxWarnings }

func (w *warner) warnf(v *yamldoc.Value, format string, args ...any) {
	if w.full() {
		return
	}
	warning := &yamldoc.Error{File: w.file.Path, Line: v.Line, Err: fmt.Errorf(format, args...)}
	if w.root.Kind != 0 {
		warning.Field = v.Field()
	}
	w.warnings = append(w.warnings, warning)
}

// usualMethods are HTTP's and WebDAV's. A route may name any other, unless it looks
// like a slip for one of these.
var usualMethods = strings.Fields(`GET HEAD POST PUT PATCH DELETE OPTIONS TRACE CONNECT QUERY PURGE LINK UNLINK
	COPY MOVE LOCK UNLOCK MKCOL PROPFIND PROPPATCH REPORT SEARCH LIST`)

func (w *warner) misspeltRoutes() {
	for i, r := range w.file.Policy.Routes {
		v := w.root.At("routes", strconv.Itoa(i), "match")
		methods, _, path := route.Split(r.Match)
		for _, method := range methods {
			if !slices.Contains(usualMethods, method) && yamldoc.Nearest(method, usualMethods) != "" {
				w.warnf(v, "%s is not a usual method%s", yamldoc.Quote(method), yamldoc.DidYouMean(method, usualMethods))
			}
		}
		for segment := range strings.SplitSeq(path, "/") {
			if strings.HasPrefix(segment, "<") && strings.HasSuffix(segment, ">") {
				w.warnf(v, "%s matches only those very characters: write * or {name} for any one segment", yamldoc.Quote(segment))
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
			w.warnf(w.root.At("resources", name), "no route names this resource, so it guards nothing: add %s to a route, or call it default", yamldoc.Quote("resource: "+name))
		}
	}
}

// gateway checks what goes wrong with an identity from a header.
func (w *warner) gateway() {
	for i, s := range w.file.Identity {
		if s.Header != nil && slices.ContainsFunc(s.Header.From, func(p netip.Prefix) bool { return p.Bits() == 0 }) {
			w.warnf(w.root.At("identity", strconv.Itoa(i), "header", "from"), "every peer is believed, so whoever reaches weir can pick a fresh budget: list only the gateway's addresses")
		}
	}
	if edge := w.file.Edge(); edge != nil && len(edge.Limits[""]) > 0 && w.file.BehindGateway() {
		w.warnf(w.root.At("edge"), "the gateway that sets the identity header is not in trusted_proxies, so the edge takes all the callers that it relays for one: list it there")
	}
}

func (w *warner) queues() {
	for name, r := range w.file.Resources {
		if r.AutoInFlight && r.Shadow {
			w.warnf(w.root.At("resources", name, "max_in_flight"), "auto finds the number by holding requests back, so in shadow it does nothing: try a number, or enforce it")
		}
		if part := chosenPart(r.Queue.Per); part != "" {
			w.warnf(w.root.At("resources", name, "queue", "per"), "callers choose %s, so one who varies it gets a share for each value: use a part that an identity source verifies", part)
		}
	}
}

func (w *warner) identityRequired() {
	warn := func(required *bool, at ...string) {
		if required != nil && *required && len(w.file.Identity) == 0 {
			w.warnf(w.root.At(at...), "no source under identity can give one, so every request gets 401 unless your own code names its caller: add a source")
		}
	}
	warn(w.file.Policy.IdentityRequired, "identity_required")
	for name, c := range w.file.Policy.Categories {
		warn(c.IdentityRequired, "categories", name, "identity_required")
	}
}

func (w *warner) unreachable() {
	var patterns []route.Pattern
	for _, r := range w.file.Policy.Routes {
		pattern, _ := route.Parse(r.Match, route.KeepEncodedSlashes) // the file has been checked
		patterns = append(patterns, pattern)
	}
	table := route.NewTable(patterns, route.KeepEncodedSlashes)
	for i, r := range w.file.Policy.Routes {
		if w.full() {
			return
		}
		if by := coveredBy(table, i, r.Match); by >= 0 {
			first := w.root.At("routes", strconv.Itoa(by))
			w.warnf(w.root.At("routes", strconv.Itoa(i)), "%s is unreachable, because %s on line %d matches first: move it above that route, or remove it",
				yamldoc.Quote(r.Match), yamldoc.Quote(w.file.Policy.Routes[by].Match), first.Line)
		}
	}
}

// coveredBy returns the first of the routes before end that between them take every
// request from match, or -1. Each of its methods may go to a different one.
func coveredBy(table *route.Table, end int, match string) int {
	methods, host, path := route.Split(match)
	if len(methods) == 0 {
		methods = []string{""} // any
	}
	first := end
	for _, method := range methods {
		p, _ := route.Parse(method+" "+host+path, route.KeepEncodedSlashes) // the whole has been checked
		i := table.FirstCovering(p)
		if i < 0 || i >= end {
			return -1
		}
		first = min(first, i)
	}
	return first
}
