package config

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/yamldoc"
)

var (
	modes         = []weir.Mode{weir.Enforce, weir.Shadow, weir.Off}
	algorithms    = []weir.Algorithm{weir.SlidingWindow, weir.SlidingWindowCounter, weir.FixedWindow, weir.SlidingLog, weir.TokenBucket}
	headerSets    = []weir.HeaderSet{weir.XRateLimit, weir.IETFDraft10}
	storeFailures = []weir.StoreFailure{weir.FailLocal, weir.FailAllow, weir.FailRefuse}
)

// version reports whether the rest of the file is worth checking. In a newer
// version it is not: its new fields would be reported as mistakes.
func (d *decoder) version(root *yamldoc.Value) bool {
	if !root.Has("version") {
		return true
	}
	v := root.At("version")
	text := d.Text(v)
	switch n, _ := strconv.ParseFloat(text, 64); {
	case n > 1:
		d.Failf(v, "version %s is newer than this weir reads: upgrade weir, or write a version 1 policy", yamldoc.Clip(text, yamldoc.MaxQuoted))
		return false
	case n != 1:
		d.Failf(v, `%s is not a version: write "version: 1"`, yamldoc.Quote(text))
	}
	return true
}

func (d *decoder) file(root *yamldoc.Value) *File {
	f := &File{Path: d.Path, CheckFrom: loopback()}
	p := &f.Policy
	p.Timezone = strings.TrimSpace(root.At("timezone").Text) // dates further up the file are in it too
	d.zone = f.Zone()
	d.Section(root, "version: 1", yamldoc.Fields{
		"version":               func(*yamldoc.Value) {},
		"mode":                  yamldoc.Into(&p.Mode, yamldoc.OneOf(d.Decoder, modes)),
		"algorithm":             yamldoc.Into(&p.Algorithm, yamldoc.OneOf(d.Decoder, algorithms)),
		"timezone":              yamldoc.Into(&p.Timezone, d.Text),
		"identity_required":     yamldoc.Into(&p.IdentityRequired, d.optionalBoolean),
		"usage":                 yamldoc.Into(&p.Usage, d.Boolean),
		"edge":                  yamldoc.Into(&p.Edge, d.edge),
		"trusted_proxies":       yamldoc.Into(&p.TrustedProxies, yamldoc.Each(d.prefix)),
		"client_address_header": yamldoc.Into(&p.ClientAddressHeader, d.headerName),
		"ipv6_prefix":           yamldoc.Into(&p.IPv6Prefix, d.Between(1, 128)),
		"categories":            yamldoc.Into(&p.Categories, d.categories),
		"budgets":               yamldoc.Into(&p.Budgets, yamldoc.Named(d.Decoder, "organization: {per: value.org, limit: 1000/minute}", d.budget)),
		"overrides":             yamldoc.Into(&p.Overrides, yamldoc.List(d.Decoder, "{person: u1, block: true}", d.override())),
		"encoded_slashes":       yamldoc.Into(&p.KeepEncodedSlashes, d.either("split", "keep")),
		"assign":                yamldoc.Into(&p.Assign, yamldoc.Named(d.Decoder, "verified: [{application: acme}]", yamldoc.List(d.Decoder, "{application: acme}", d.assignee))),
		"routes":                yamldoc.Into(&p.Routes, yamldoc.List(d.Decoder, "{match: GET /v1/**, category: read}", d.route)),
		"refusal":               yamldoc.Into(&p.Refusal, d.refusal),
		"headers":               yamldoc.Into(&p.Headers, yamldoc.Each(yamldoc.OneOf(d.Decoder, headerSets))),
		"cors":                  yamldoc.Into(&p.CORS, d.cors),
		"on_store_failure":      yamldoc.Into(&p.OnStoreFailure, yamldoc.OneOf(d.Decoder, storeFailures)),

		"identity":         yamldoc.Into(&f.Identity, yamldoc.List(d.Decoder, "jwt: {...}", d.source)),
		"resources":        yamldoc.Into(&f.Resources, yamldoc.Named(d.Decoder, "default: {timeout: 10s}", d.resource)),
		"verification":     yamldoc.Into(&f.Verification, d.verification),
		"forward_identity": yamldoc.Into(&f.ForwardIdentity, d.forwardIdentity),
		"notify":           yamldoc.Into(&f.Notify, d.notify),
		"check_from":       yamldoc.Into(&f.CheckFrom, d.peers),
	})
	d.Require(root, "version", `add "version: 1" at the top`)
	return f
}

// limit reads limits written on one line or as a list. The engine checks them.
func (d *decoder) limit(v *yamldoc.Value) string {
	switch {
	case v.Kind == yaml.MappingNode:
		d.Failf(v, "must be a limit such as 60/minute, or a list of them")
	case len(v.Children) == 0 && strings.TrimSpace(v.Text) == "":
		d.Failf(v, `has no value: give a limit such as 60/minute, or "unlimited"`)
	}
	limits := yamldoc.Each(d.Text)(v)
	v.Faulty = v.Faulty || slices.ContainsFunc(v.Children, func(item *yamldoc.Value) bool { return item.Faulty })
	return strings.Join(limits, ";")
}

func (d *decoder) optionalBoolean(v *yamldoc.Value) *bool { return new(d.Boolean(v)) }

// either returns a reader of two words, which stand for false and true.
func (d *decoder) either(no, yes string) func(*yamldoc.Value) bool {
	return func(v *yamldoc.Value) bool { return yamldoc.OneOf(d.Decoder, []string{no, yes})(v) == yes }
}

func (d *decoder) tiers(v *yamldoc.Value) map[string]string {
	return yamldoc.Named(d.Decoder, "verified: 600/minute", d.limit)(v)
}

func (d *decoder) edge(v *yamldoc.Value) (e weir.Edge) {
	d.Section(v, "limit: 20/second", yamldoc.Fields{
		"limit":     yamldoc.Into(&e.Limit, d.limit),
		"mode":      yamldoc.Into(&e.Mode, yamldoc.OneOf(d.Decoder, modes)),
		"algorithm": yamldoc.Into(&e.Algorithm, yamldoc.OneOf(d.Decoder, algorithms)),
		"trial": func(v *yamldoc.Value) {
			if v.Kind != yaml.MappingNode {
				e.Trial = d.limit(v)
				return
			}
			d.Section(v, "", yamldoc.Fields{"limit": yamldoc.Into(&e.Trial, d.limit)})
			d.Require(v, "limit", "give one such as 10/second")
		},
	})
	if !v.Has("trial") {
		d.Require(v, "limit", "give one such as 20/second, or remove the edge")
	}
	return e
}

func (d *decoder) categories(v *yamldoc.Value) map[string]weir.Category {
	const example = "default: {limit: 60/minute}"
	if v.Kind == 0 { // as in a file cut short
		d.Failf(v, "is empty: indent a category under it, as in %q, or remove it", example)
	}
	return yamldoc.Named(d.Decoder, example, d.category)(v)
}

func (d *decoder) trial(v *yamldoc.Value) (t weir.Trial) {
	if v.Kind != yaml.MappingNode {
		return weir.Trial{Limit: d.limit(v)}
	}
	d.Section(v, "", yamldoc.Fields{"limit": yamldoc.Into(&t.Limit, d.limit), "tiers": yamldoc.Into(&t.Tiers, d.tiers)})
	return t
}

func (d *decoder) assignee(v *yamldoc.Value) (a weir.Assignee) {
	d.Section(v, "application: acme", yamldoc.Fields{
		"application": yamldoc.Into(&a.Application, d.Verbatim),
		"person":      yamldoc.Into(&a.Person, d.Verbatim),
	})
	return a
}

func (d *decoder) route(v *yamldoc.Value) (r weir.Route) {
	d.Section(v, "match: GET /v1/**, category: read", yamldoc.Fields{
		"match":    yamldoc.Into(&r.Match, d.Text),
		"category": yamldoc.Into(&r.Category, d.Text),
		"exempt":   yamldoc.Into(&r.Exempt, d.Boolean),
		"resource": yamldoc.Into(&r.Resource, d.Text),
		"cost":     yamldoc.Into(&r.Cost, d.Positive),
	})
	return r
}

func (d *decoder) refusal(v *yamldoc.Value) (r weir.Refusal) {
	d.Section(v, "body: Slow down.", yamldoc.Fields{
		"body":         yamldoc.Into(&r.Body, d.Verbatim),
		"content_type": yamldoc.Into(&r.ContentType, d.Text),
	})
	return r
}

func (d *decoder) cors(v *yamldoc.Value) (c weir.CORS) {
	d.Section(v, "origins: [https://app.example.com]", yamldoc.Fields{
		"origins":     yamldoc.Into(&c.Origins, yamldoc.Each(d.Text)),
		"credentials": yamldoc.Into(&c.Credentials, d.Boolean),
	})
	return c
}

// validate checks the names that routes refer to, and puts the faults that
// the engine finds on their lines.
func (d *decoder) validate(root *yamldoc.Value, f *File) {
	categories := slices.Sorted(maps.Keys(f.Policy.Categories))
	resources := slices.Sorted(maps.Keys(f.Resources))
	for i, r := range f.Policy.Routes {
		route := root.At("routes", strconv.Itoa(i))
		d.reference(route.At("category"), "category", r.Category, root.At("categories"), categories)
		d.reference(route.At("resource"), "resource", r.Resource, root.At("resources"), resources)
	}

	d.checkBudgetNames(root, &f.Policy)
	d.checkCredentials(root, f)

	for _, err := range leaves(f.compile()) {
		e, ok := errors.AsType[*weir.PolicyError](err)
		if !ok {
			d.Add(0, "", err)
			continue
		}
		v := root.At(e.Field...)
		if !v.Faulty && !slices.ContainsFunc(v.Children, func(c *yamldoc.Value) bool { return c.Faulty }) {
			d.Add(v.Line, v.Field(), e.Err)
		}
	}
}

// reference checks that name, the value of v, is among the sorted names that
// section defines.
func (d *decoder) reference(v *yamldoc.Value, noun, name string, section *yamldoc.Value, names []string) {
	if _, found := slices.BinarySearch(names, name); found || name == "" || name == "default" {
		return
	}
	if section.Faulty || d.Full() {
		v.Faulty, d.More = true, d.Full()
		return
	}
	d.Failf(v, "there is no %s %s: add it under %s%s", noun, yamldoc.Quote(name), section.Name, yamldoc.DidYouMean(name, names))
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
