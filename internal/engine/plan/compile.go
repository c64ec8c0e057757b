package plan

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
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/answer"
	"github.com/weir/weir/policy"
)

// DefaultCategory takes the requests that match no route.
const DefaultCategory = "default"

var (
	kinds = map[policy.Algorithm]algorithm.Kind{
		policy.SlidingWindow:        algorithm.Window,
		policy.SlidingWindowCounter: algorithm.Counter,
		policy.FixedWindow:          algorithm.Fixed,
		policy.SlidingLog:           algorithm.Log,
		policy.TokenBucket:          algorithm.Bucket,
	}
	// Names go into metric labels, headers and store keys as they are.
	nameSyntax   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}$`)
	headerSyntax = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
)

// A compiler turns a policy into a Plan, and gathers every fault on the way.
type compiler struct {
	*Plan
	style   *answer.Style
	builtIn []*Budget
	faults  []error
}

// A field is the path to a part of the policy.
type field []string

func (f field) in(names ...string) field { return slices.Concat(f, names) }

func (c *compiler) fail(f field, format string, args ...any) {
	c.faults = append(c.faults, &policy.Error{Field: f, Err: fmt.Errorf(format, args...)})
}

// DefaultIPv6Prefix is the network that one subscriber is usually given.
const DefaultIPv6Prefix = 64

// Compile returns the Plan of a policy, or every fault in it as a [*policy.Error].
func Compile(p policy.Policy) (*Plan, error) {
	c := &compiler{Plan: &Plan{Policy: Clone(p), byName: map[string]*Budget{}}}
	c.settings()
	c.style = answer.NewStyle(&c.Policy)
	c.compileBudgets()
	c.listStored()
	c.compileOverrides()
	c.compileTargets()
	c.compileRoutes()
	c.compileAssign()
	if c.faults != nil {
		return nil, errors.Join(c.faults...)
	}
	c.Sole = c.soleGroup()
	return c.Plan, nil
}

// Clone returns a policy that shares nothing with p.
func Clone(p policy.Policy) policy.Policy {
	p.IdentityRequired = clonePointer(p.IdentityRequired)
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
		c.IdentityRequired = clonePointer(c.IdentityRequired)
		p.Categories[name] = c
	}
	p.Budgets = maps.Clone(p.Budgets)
	for name, b := range p.Budgets {
		b.Tiers, b.Trial.Tiers = maps.Clone(b.Tiers), maps.Clone(b.Trial.Tiers)
		b.Per, b.Categories = slices.Clone(b.Per), slices.Clone(b.Categories)
		if s := b.Settle; s != nil {
			b.Settle = &policy.Settle{Reserve: clonePointer(s.Reserve), From: slices.Clone(s.From), KeepOn: slices.Clone(s.KeepOn)}
		}
		p.Budgets[name] = b
	}
	p.Overrides = cloneOverrides(p.Overrides)
	return p
}

// cloneOverrides gives one map to all that have the same limits, since a map
// takes twice the room of the rest of an override.
func cloneOverrides(overrides []policy.Override) []policy.Override {
	overrides = slices.Clone(overrides)
	known := map[string]map[string]string{}
	for i, o := range overrides {
		if o.Limits == nil {
			continue
		}
		text := fmt.Sprintf("%q", o.Limits)
		if known[text] == nil {
			known[text] = maps.Clone(o.Limits)
		}
		overrides[i].Limits = known[text]
	}
	return overrides
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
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

func (c *compiler) modeAndAlgorithm(f field, mode, defMode policy.Mode, a, defAlgorithm policy.Algorithm) (policy.Mode, policy.Algorithm) {
	return oneOf(c, f.in("mode"), mode, defMode, policy.Enforce, policy.Shadow, policy.Off),
		oneOf(c, f.in("algorithm"), a, defAlgorithm, policy.SlidingWindow, policy.SlidingWindowCounter, policy.FixedWindow, policy.SlidingLog, policy.TokenBucket)
}

func (c *compiler) checkName(f field, name string) {
	if !nameSyntax.MatchString(name) {
		c.fail(f, "%.80q is not a usable name: use up to 64 letters, digits and _ . : -", name)
	}
}

// settings checks the policy's plain fields and fills in their defaults.
func (c *compiler) settings() {
	p := &c.Policy
	p.Mode, p.Algorithm = c.modeAndAlgorithm(nil, p.Mode, policy.Enforce, p.Algorithm, policy.SlidingWindow)
	p.OnStoreFailure = oneOf(c, field{"on_store_failure"}, p.OnStoreFailure, policy.FailLocal, policy.FailLocal, policy.FailAllow, policy.FailRefuse)

	var err error
	// Nodes in different places would each take Local for their own.
	c.Zone, err = time.LoadLocation(p.Timezone)
	if err != nil || c.Zone == time.Local {
		c.fail(field{"timezone"}, "%.80q is not a time zone: write one such as UTC or Europe/Berlin, with its capitals", p.Timezone)
	}

	for i, prefix := range p.TrustedProxies {
		if !prefix.IsValid() {
			c.fail(field{"trusted_proxies", strconv.Itoa(i)}, "not a network: write one such as 10.0.0.0/8")
		}
	}
	p.ClientAddressHeader = http.CanonicalHeaderKey(cmp.Or(p.ClientAddressHeader, "X-Forwarded-For"))
	if !headerSyntax.MatchString(p.ClientAddressHeader) {
		c.fail(field{"client_address_header"}, "%q is not a header's name: write one such as X-Real-IP", p.ClientAddressHeader)
	}
	p.IPv6Prefix = cmp.Or(p.IPv6Prefix, DefaultIPv6Prefix)
	if p.IPv6Prefix < 1 || p.IPv6Prefix > 128 {
		c.fail(field{"ipv6_prefix"}, "%d is not a prefix length: use 1 to 128, usually 64 or 56", p.IPv6Prefix)
	}

	if p.Headers == nil {
		p.Headers = []policy.HeaderSet{policy.XRateLimit}
	}
	for i, set := range p.Headers {
		oneOf(c, field{"headers", strconv.Itoa(i)}, set, "", policy.XRateLimit, policy.IETFDraft10)
	}
	if t := p.Refusal.ContentType; t != "" {
		f := field{"refusal", "content_type"}
		if media, _, err := mime.ParseMediaType(t); err != nil || !strings.Contains(media, "/") || strings.ContainsAny(t, "\r\n") {
			c.fail(f, "%q is not a media type: write one such as application/json", t)
		}
	}
	c.checkCORS(&p.CORS)
}

func (c *compiler) checkCORS(cors *policy.CORS) {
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

func (c *compiler) compileAssign() {
	c.assign = map[policy.Assignee]string{}
	for _, tier := range slices.Sorted(maps.Keys(c.Policy.Assign)) {
		c.checkName(field{"assign", tier}, tier)
		for i, a := range c.Policy.Assign[tier] {
			f := field{"assign", tier, strconv.Itoa(i)}
			if a.Person == a.Application {
				a.Person = ""
			}
			switch other, taken := c.assign[a]; {
			case a == policy.Assignee{}:
				c.fail(f, "names nobody: give an application or a person")
			case taken && other != tier:
				c.fail(f, "is in the tier %q too: keep one", other)
			default:
				c.assign[a] = tier
			}
		}
	}
}
