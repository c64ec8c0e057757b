package trace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/route"
	"github.com/weir/weir/internal/traffic/logs"
)

// looksAt reports whether a route tells requests apart by their method, host or path.
func looksAt(r weir.Route, field string) bool {
	methods, host, path := route.Split(r.Match)
	return map[string]bool{"method": len(methods) > 0, "host": host != "", "path": path != "/**"}[field]
}

// routeThatNeeds returns the first route that looks at a field and sets a category or
// a cost, or "". A request that misses any other route is only limited more.
func (b *builder) routeThatNeeds(field string, policies []*weir.Limiter) string {
	for _, l := range policies {
		for _, r := range l.Policy().Routes {
			limits := !r.Exempt && (cmp.Or(r.Category, "default") != "default" || r.Cost > 1)
			givenUp := b.TurnedOff("host") && looksAt(r, "host")
			if limits && !givenUp && looksAt(r, field) {
				return r.Match
			}
		}
	}
	return ""
}

// checkRoutes returns an error if the routes need a method or a path that no
// request has. It warns if only some requests can meet them, or none does.
func (b *builder) checkRoutes() error {
	layouts := b.Summary.Layouts
	if b.categories > b.unknownCategories || b.opts.DefaultRoutes || len(layouts) == 0 || len(b.opts.Policies) == 0 {
		return nil
	}
	logged := map[string]bool{"path": b.some.path, "method": b.some.method, "host": b.some.host}
	for _, field := range []string{"path", "method", "host"} {
		route := b.routeThatNeeds(field, b.opts.Policies)
		lacking := slices.IndexFunc(layouts, func(l logs.Layout) bool { return l.Column(field) == "" })
		if route == "" || b.some.decided || logged[field] && (lacking < 0 || field == "host") { // a host may be part of a URL
			continue
		}
		l := &layouts[max(lacking, 0)]
		problem := fmt.Sprintf("routes such as %q need a %s, but no request has one in %s. Name its column with --field %[2]s=COLUMN", route, field, l.Source())
		switch {
		case field == "host":
			// Most access logs have none, and the other routes can still be judged.
			problem += ", or go without those routes with --field host=" + logs.NoColumn
		case !logged[field]:
			return fmt.Errorf("%s. The columns are: %s", problem, l.Names)
		}
		b.untested = cmp.Or(b.untested, errors.New(problem))
		b.doubts = append(b.doubts, "The "+problem+".")
	}
	if route := b.routeThatNeeds("path", b.opts.Policies[:1]); route != "" && b.untested == nil && !b.anyPathMatches(b.opts.Policies[0]) {
		problem := fmt.Sprintf("request matches a route such as %q. The paths are from %s, such as %.60q: if that is the wrong column, give --field path=COLUMN",
			route, cmp.Or(layouts[0].Column("path"), "no column"), b.targets[0].path)
		b.untested = errors.New("no " + problem)
		b.doubts = append(b.doubts, "No "+problem+".")
	}
	return nil
}

// anyPathMatches passes over routes such as "GET /**", which a misread path matches too.
func (b *builder) anyPathMatches(l *weir.Limiter) bool {
	routes := l.Policy().Routes
	return slices.ContainsFunc(b.targets, func(to target) bool {
		e, err := l.Explain(weir.Request{Method: to.method, Host: to.host, Path: to.path})
		return err == nil && e.Route >= 0 && looksAt(routes[e.Route], "path")
	})
}

// Untested returns an error if some logs lack what a route needs, or no request matches
// one, so that the routes' limits could not have refused their requests.
func (t *Trace) Untested() error { return t.untested }
