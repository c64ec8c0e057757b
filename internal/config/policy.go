package config

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/weir/weir"
)

var (
	modes         = []weir.Mode{weir.Enforce, weir.Shadow, weir.Off}
	algorithms    = []weir.Algorithm{weir.SlidingWindowCounter, weir.FixedWindow, weir.SlidingLog, weir.TokenBucket}
	headerSets    = []weir.HeaderSet{weir.XRateLimit, weir.IETFDraft10}
	storeFailures = []weir.StoreFailure{weir.FailLocal, weir.FailAllow, weir.FailRefuse}
)

// version reports whether the rest of the file is worth checking. In a newer
// version it is not: its new fields would be reported as mistakes.
func (d *decoder) version(root *value) bool {
	if !root.has("version") {
		return true
	}
	v := root.at("version")
	text := d.text(v)
	switch n, _ := strconv.ParseFloat(text, 64); {
	case n > 1:
		d.failf(v, "version %s is newer than this weir reads: upgrade weir, or write a version 1 policy", clip(text, maxQuoted))
		return false
	case n != 1:
		d.failf(v, `%s is not a version: write "version: 1"`, quote(text))
	}
	return true
}

func (d *decoder) file(root *value) *File {
	f := &File{path: d.path, CheckFrom: loopback()}
	p := &f.Policy
	d.section(root, "version: 1", fields{
		"version":               func(*value) {},
		"mode":                  into(&p.Mode, oneOf(d, modes)),
		"algorithm":             into(&p.Algorithm, oneOf(d, algorithms)),
		"edge":                  into(&p.Edge, d.edge),
		"trusted_proxies":       into(&p.TrustedProxies, each(d.prefix)),
		"client_address_header": into(&p.ClientAddressHeader, d.headerName),
		"ipv6_prefix":           into(&p.IPv6Prefix, d.between(1, 128)),
		"categories":            into(&p.Categories, d.categories),
		"assign":                into(&p.Assign, named(d, "verified: [{application: acme}]", list(d, "{application: acme}", d.assignee))),
		"routes":                into(&p.Routes, list(d, "{match: GET /v1/**, category: read}", d.route)),
		"refusal":               into(&p.Refusal, d.refusal),
		"headers":               into(&p.Headers, each(oneOf(d, headerSets))),
		"cors":                  into(&p.CORS, d.cors),
		"on_store_failure":      into(&p.OnStoreFailure, oneOf(d, storeFailures)),

		"identity":     into(&f.Identity, list(d, "jwt: {...}", d.source)),
		"resources":    into(&f.Resources, named(d, "default: {timeout: 10s}", d.resource)),
		"verification": into(&f.Verification, d.verification),
		"check_from":   into(&f.CheckFrom, d.peers),
	})
	d.require(root, "version", `add "version: 1" at the top`)
	for _, name := range []string{"identity", "resources", "verification", "check_from"} {
		if v := root.at(name); len(v.children) > 0 || v.text != "" {
			f.gatewaySections = append(f.gatewaySections, name)
		}
	}
	return f
}

// limit reads limits written on one line or as a list. The engine checks them.
func (d *decoder) limit(v *value) string {
	switch {
	case v.kind == yaml.MappingNode:
		d.failf(v, "must be a limit such as 60/minute, or a list of them")
	case len(v.children) == 0 && strings.TrimSpace(v.text) == "":
		d.failf(v, `has no value: give a limit such as 60/minute, or "unlimited"`)
	}
	limits := each(d.text)(v)
	v.faulty = v.faulty || slices.ContainsFunc(v.children, func(item *value) bool { return item.faulty })
	return strings.Join(limits, ";")
}

func (d *decoder) tiers(v *value) map[string]string {
	return named(d, "verified: 600/minute", d.limit)(v)
}

func (d *decoder) edge(v *value) (e weir.Edge) {
	d.section(v, "limit: 20/second", fields{
		"limit":     into(&e.Limit, d.limit),
		"mode":      into(&e.Mode, oneOf(d, modes)),
		"algorithm": into(&e.Algorithm, oneOf(d, algorithms)),
		"trial": func(v *value) {
			if v.kind != yaml.MappingNode {
				e.Trial = d.limit(v)
				return
			}
			d.section(v, "", fields{"limit": into(&e.Trial, d.limit)})
			d.require(v, "limit", "give one such as 10/second")
		},
	})
	if !v.has("trial") {
		d.require(v, "limit", "give one such as 20/second, or remove the edge")
	}
	return e
}

func (d *decoder) categories(v *value) map[string]weir.Category {
	const example = "default: {limit: 60/minute}"
	if v.kind == 0 { // as in a file cut short
		d.failf(v, "is empty: indent a category under it, as in %q, or remove it", example)
	}
	return named(d, example, d.category)(v)
}

func (d *decoder) category(v *value) (c weir.Category) {
	d.section(v, "limit: 60/minute", fields{
		"limit":     into(&c.Limit, d.limit),
		"tiers":     into(&c.Tiers, d.tiers),
		"trial":     into(&c.Trial, d.trial),
		"mode":      into(&c.Mode, oneOf(d, modes)),
		"algorithm": into(&c.Algorithm, oneOf(d, algorithms)),
		"pinned":    into(&c.Pinned, d.boolean),
	})
	return c
}

func (d *decoder) trial(v *value) (t weir.Trial) {
	if v.kind != yaml.MappingNode {
		return weir.Trial{Limit: d.limit(v)}
	}
	d.section(v, "", fields{"limit": into(&t.Limit, d.limit), "tiers": into(&t.Tiers, d.tiers)})
	return t
}

func (d *decoder) assignee(v *value) (a weir.Assignee) {
	d.section(v, "application: acme", fields{
		"application": into(&a.Application, d.verbatim),
		"person":      into(&a.Person, d.verbatim),
	})
	return a
}

func (d *decoder) route(v *value) (r weir.Route) {
	d.section(v, "match: GET /v1/**, category: read", fields{
		"match":    into(&r.Match, d.text),
		"category": into(&r.Category, d.text),
		"exempt":   into(&r.Exempt, d.boolean),
		"resource": into(&r.Resource, d.text),
		"cost":     into(&r.Cost, d.positive),
	})
	return r
}

func (d *decoder) refusal(v *value) (r weir.Refusal) {
	d.section(v, "body: Slow down.", fields{
		"body":         into(&r.Body, d.verbatim),
		"content_type": into(&r.ContentType, d.text),
	})
	return r
}

func (d *decoder) cors(v *value) (c weir.CORS) {
	d.section(v, "origins: [https://app.example.com]", fields{
		"origins":     into(&c.Origins, each(d.text)),
		"credentials": into(&c.Credentials, d.boolean),
	})
	return c
}

// validate checks the names that routes refer to, and puts the faults that
// the engine finds on their lines.
func (d *decoder) validate(root *value, f *File) {
	categories := slices.Sorted(maps.Keys(f.Policy.Categories))
	resources := slices.Sorted(maps.Keys(f.Resources))
	for i, r := range f.Policy.Routes {
		route := root.at("routes", strconv.Itoa(i))
		d.reference(route.at("category"), r.Category, root.at("categories"), categories)
		d.reference(route.at("resource"), r.Resource, root.at("resources"), resources)
	}

	for _, err := range leaves(f.Policy.Validate()) {
		e, ok := errors.AsType[*weir.PolicyError](err)
		if !ok {
			d.add(0, "", err)
			continue
		}
		v := root.at(e.Field...)
		if !v.faulty && !slices.ContainsFunc(v.children, func(c *value) bool { return c.faulty }) {
			d.add(v.line, v.field(), e.Err)
		}
	}
}

// reference checks that name, the value of v, is among the sorted names that
// section defines.
func (d *decoder) reference(v *value, name string, section *value, names []string) {
	if _, found := slices.BinarySearch(names, name); found || name == "" || name == "default" {
		return
	}
	if section.faulty || d.full() {
		v.faulty, d.more = true, d.full()
		return
	}
	d.failf(v, "there is no %s %s: add it under %s%s", v.name, quote(name), section.name, didYouMean(name, names))
}

// leaves undoes errors.Join.
func leaves(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	if err != nil {
		return []error{err}
	}
	return nil
}
