package weir

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/route"
	"github.com/weir/weir/internal/engine/store"
)

const defaultCategory = "default"

var (
	kinds = map[Algorithm]algorithm.Kind{
		SlidingWindowCounter: algorithm.Counter,
		FixedWindow:          algorithm.Fixed,
		SlidingLog:           algorithm.Log,
		TokenBucket:          algorithm.Bucket,
	}
	// Names go into metric labels, headers and store keys as they are.
	nameSyntax   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}$`)
	headerSyntax = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
)

// A compiler turns a Policy into a plan, and gathers every fault on the way.
type compiler struct {
	*plan
	style  *style
	faults []error
}

// A field is the path to a part of the policy.
type field []string

func (f field) in(names ...string) field { return slices.Concat(f, names) }

func (c *compiler) fail(f field, format string, args ...any) {
	c.faults = append(c.faults, &PolicyError{Field: f, Err: fmt.Errorf(format, args...)})
}

func compile(p Policy) (*plan, error) {
	c := &compiler{plan: &plan{policy: p.clone(), categories: map[string]*category{}}}
	c.settings()
	c.style = newStyle(&c.policy)
	c.compileEdge()
	for _, name := range slices.Sorted(maps.Keys(p.Categories)) {
		f := field{"categories", name}
		c.checkName(f, name)
		c.categories[name] = c.category(f, name, p.Categories[name])
	}
	c.unrouted = target{category: c.categories[defaultCategory], cost: 1, index: -1}
	c.compileAssign()
	c.compileRoutes()
	return c.plan, errors.Join(c.faults...)
}

// clone returns a Policy that shares nothing with p.
func (p Policy) clone() Policy {
	p.TrustedProxies = slices.Clone(p.TrustedProxies)
	p.Routes = slices.Clone(p.Routes)
	p.Headers = slices.Clone(p.Headers)
	p.CORS.Origins = slices.Clone(p.CORS.Origins)
	p.Assign = maps.Clone(p.Assign)
	for tier, list := range p.Assign {
		p.Assign[tier] = slices.Clone(list)
	}
	p.Categories = maps.Clone(p.Categories)
	for name, c := range p.Categories {
		c.Tiers, c.Trial.Tiers = maps.Clone(c.Tiers), maps.Clone(c.Trial.Tiers)
		p.Categories[name] = c
	}
	return p
}

// oneOf returns v, or def if v is empty or not among the choices.
func oneOf[T ~string](c *compiler, f field, v, def T, choices ...T) T {
	if slices.Contains(choices, v) {
		return v
	}
	if v != "" {
		names := make([]string, len(choices))
		for i, choice := range choices {
			names[i] = string(choice)
		}
		c.fail(f, "%q is not known: use one of %s", v, strings.Join(names, ", "))
	}
	return def
}

func (c *compiler) modeAndAlgorithm(f field, mode, defMode Mode, a, defAlgorithm Algorithm) (Mode, Algorithm) {
	return oneOf(c, f.in("mode"), mode, defMode, Enforce, Shadow, Off),
		oneOf(c, f.in("algorithm"), a, defAlgorithm, SlidingWindowCounter, FixedWindow, SlidingLog, TokenBucket)
}

func (c *compiler) checkName(f field, name string) {
	if !nameSyntax.MatchString(name) {
		c.fail(f, "%.80q is not a usable name: use up to 64 letters, digits and _ . : -", name)
	}
}

// settings checks the policy's plain fields and fills in their defaults.
func (c *compiler) settings() {
	p := &c.policy
	p.Mode, p.Algorithm = c.modeAndAlgorithm(nil, p.Mode, Enforce, p.Algorithm, SlidingWindowCounter)
	p.OnStoreFailure = oneOf(c, field{"on_store_failure"}, p.OnStoreFailure, FailLocal, FailLocal, FailAllow, FailRefuse)

	for i, prefix := range p.TrustedProxies {
		if !prefix.IsValid() {
			c.fail(field{"trusted_proxies", strconv.Itoa(i)}, "not a network: write one such as 10.0.0.0/8")
		}
	}
	p.ClientAddressHeader = http.CanonicalHeaderKey(cmp.Or(p.ClientAddressHeader, "X-Forwarded-For"))
	if !headerSyntax.MatchString(p.ClientAddressHeader) {
		c.fail(field{"client_address_header"}, "%q is not a header's name: write one such as X-Real-IP", p.ClientAddressHeader)
	}
	if p.IPv6Prefix = cmp.Or(p.IPv6Prefix, 64); p.IPv6Prefix < 1 || p.IPv6Prefix > 128 {
		c.fail(field{"ipv6_prefix"}, "%d is not a prefix length: use 1 to 128, usually 64 or 56", p.IPv6Prefix)
	}

	if p.Headers == nil {
		p.Headers = []HeaderSet{XRateLimit}
	}
	for i, set := range p.Headers {
		oneOf(c, field{"headers", strconv.Itoa(i)}, set, "", XRateLimit, IETFDraft10)
	}
	if t := p.Refusal.ContentType; t != "" {
		f := field{"refusal", "content_type"}
		if media, _, err := mime.ParseMediaType(t); err != nil || !strings.Contains(media, "/") || strings.ContainsAny(t, "\r\n") {
			c.fail(f, "%q is not a media type: write one such as application/json", t)
		}
	}
	c.checkCORS(&p.CORS)
}

func (c *compiler) checkCORS(cors *CORS) {
	for i, origin := range cors.Origins {
		if origin == "*" {
			continue
		}
		origin = strings.ToLower(strings.TrimSuffix(origin, "/"))
		if u, err := url.Parse(origin); err != nil || u.Host == "" || u.Scheme+"://"+u.Host != origin || strings.Contains(origin, "*") {
			c.fail(field{"cors", "origins", strconv.Itoa(i)}, `%q is not an origin: write one such as https://app.example.com, or "*"`, origin)
		}
		cors.Origins[i] = origin
	}
	if cors.Credentials && (cors.Origins == nil || slices.Contains(cors.Origins, "*")) {
		c.fail(field{"cors", "credentials"}, "credentials cannot go to any origin: list the origins in cors.origins")
	}
}

func (c *compiler) compileEdge() {
	e := c.policy.Edge
	f := field{"edge"}
	edge := c.newCategory(f, "edge", e.Mode, e.Algorithm)
	edge.base.live = c.budget(f.in("limit"), edge, cmp.Or(e.Limit, "unlimited"), "", false)
	edge.base.trial = c.budget(f.in("trial"), edge, cmp.Or(e.Trial, "unlimited"), "", true)
	if edge.counts && edge.base != (budgets{}) {
		c.edge = edge
	}
}

func (c *compiler) newCategory(f field, name string, mode Mode, a Algorithm) *category {
	mode, a = c.modeAndAlgorithm(f, mode, c.policy.Mode, a, c.policy.Algorithm)
	cat := &category{name: name, mode: mode, algorithm: a, counts: mode != Off, enforced: mode == Enforce}
	cat.chosen = target{category: cat, cost: 1, index: -1}
	return cat
}

func (c *compiler) category(f field, name string, in Category) *category {
	cat := c.newCategory(f, name, in.Mode, in.Algorithm)
	cat.base.live = c.budget(f.in("limit"), cat, in.Limit, "", false)
	if in.Trial.Limit != "" || len(in.Trial.Tiers) > 0 {
		cat.base.trial = c.budget(f.in("trial", "limit"), cat, in.Trial.Limit, "", true)
	}

	cat.tiers = map[string]*budgets{}
	tier := func(f field, name string) *budgets {
		c.checkName(f, name)
		if cat.tiers[name] == nil {
			cat.tiers[name] = &budgets{cat.base.live, cat.base.trial}
		}
		return cat.tiers[name]
	}
	for _, name := range slices.Sorted(maps.Keys(in.Tiers)) {
		f := f.in("tiers", name)
		tier(f, name).live = c.budget(f, cat, in.Tiers[name], name, false)
	}
	for _, name := range slices.Sorted(maps.Keys(in.Trial.Tiers)) {
		f := f.in("trial", "tiers", name)
		tier(f, name).trial = c.budget(f, cat, in.Trial.Tiers[name], name, true)
	}
	return cat
}

// budget returns nil for "unlimited".
func (c *compiler) budget(f field, cat *category, text, tier string, trial bool) *budget {
	limits, err := ParseLimits(text)
	if err != nil {
		c.fail(f, "%w", err)
	}
	if len(limits) == 0 {
		return nil
	}
	slices.SortFunc(limits, func(a, b Limit) int { return cmp.Compare(a.Period, b.Period) })
	b := &budget{
		shared: store.Budget{Category: cat.name, Trial: trial, Tier: tier},
		limits: c.style.limits(cat.name, limits),
	}
	for _, l := range limits {
		if l.Burst > 0 && cat.algorithm != TokenBucket {
			c.fail(f, `%q has a burst, which only token-bucket has: set that algorithm, or join two limits as in "40/second;600/minute"`, l)
		}
		b.shared.Rules = append(b.shared.Rules, l.rule(kinds[cat.algorithm]))
	}
	return b
}

func (c *compiler) compileAssign() {
	c.assign = map[Assignee]string{}
	for _, tier := range slices.Sorted(maps.Keys(c.policy.Assign)) {
		c.checkName(field{"assign", tier}, tier)
		for i, a := range c.policy.Assign[tier] {
			f := field{"assign", tier, strconv.Itoa(i)}
			if a.Person == a.Application {
				a.Person = ""
			}
			switch other, taken := c.assign[a]; {
			case a == Assignee{}:
				c.fail(f, "names nobody: give an application or a person")
			case taken && other != tier:
				c.fail(f, "is in the tier %q too: keep one", other)
			default:
				c.assign[a] = tier
			}
		}
	}
}

func (c *compiler) compileRoutes() {
	var patterns []route.Pattern
	for i, r := range c.policy.Routes {
		f := field{"routes", strconv.Itoa(i)}
		if pattern, err := route.Parse(r.Match); err != nil {
			c.fail(f.in("match"), "%w", err)
		} else {
			patterns = append(patterns, pattern)
		}

		to := target{resource: r.Resource, cost: cmp.Or(r.Cost, 1), index: i}
		if !r.Exempt {
			to.category = c.categories[cmp.Or(r.Category, defaultCategory)]
		}
		switch {
		case r.Exempt && r.Category != "":
			c.fail(f.in("category"), "an exempt route has no category: keep one or the other")
		case r.Exempt && r.Cost != 0:
			c.fail(f.in("cost"), "an exempt route has no cost: keep one or the other")
		case to.category == nil && r.Category != "" && r.Category != defaultCategory:
			c.fail(f.in("category"), "%q is not a category: add it under categories", r.Category)
		case r.Cost < 0 || r.Cost > algorithm.MaxCount:
			c.fail(f.in("cost"), "%d is not a cost: use 1 to 1,000,000,000", r.Cost)
		case to.category != nil && !to.category.admits(to.cost):
			c.fail(f.in("cost"), "a cost of %d can never fit the limits of %q: lower it, or raise them", to.cost, to.category.name)
		}
		c.routes = append(c.routes, to)
	}
	c.table = route.NewTable(patterns)
}

// admits reports whether the cost fits some tier's limits. A category that is
// closed to everyone is so on purpose, whatever the cost.
func (c *category) admits(cost int) bool {
	if cost == 1 {
		return true
	}
	closed := true
	for _, b := range append(slices.Collect(maps.Values(c.tiers)), &c.base) {
		if b.live == nil {
			return true
		}
		least := slices.MinFunc(b.live.shared.Rules, func(a, b algorithm.Rule) int { return cmp.Compare(a.Capacity, b.Capacity) })
		if int64(cost) <= least.Capacity {
			return true
		}
		closed = closed && least.Capacity == 0
	}
	return closed
}
