package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/owner"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/wire/clientaddr"
	"github.com/weir/weir/internal/wire/usage"
)

type explainCmd struct {
	Policy string `required:"" env:"WEIR_POLICY" placeholder:"FILE" help:"The policy file."`
	Host   string `placeholder:"HOST" help:"The request's host, unless the path is a full URL."`
	Tier   string `placeholder:"TIER" help:"The tier that the identity names."`
	JSON   bool   `name:"json" help:"Print JSON."`
	callerFlags

	Method string `arg:"" help:"The request's method."`
	Path   string `arg:"" help:"The request's path, or its full URL."`
}

func (explainCmd) Help() string {
	return `No secret is read and no request is sent.

Examples:

  weir explain --policy policy.yaml GET /v1/reports/42
  weir explain --policy policy.yaml --tier verified POST https://api.example.com/v1/orders
  weir explain --policy policy.yaml --application acme --value org=globex GET /v1/orders`
}

var methodPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z_-]*$`)

func (c *explainCmd) request() (weir.Request, error) {
	r := weir.Request{
		Method: strings.ToUpper(c.Method), Host: c.Host,
		Application: c.Application, Person: c.Person, Tier: c.Tier,
	}
	if !methodPattern.MatchString(c.Method) {
		return r, fmt.Errorf("%q is not a method: give the method and then the path, as in GET /v1/orders", c.Method)
	}
	parts, err := keypart.Spell(c.Value)
	if err != nil {
		return r, fmt.Errorf("--value: %w", err)
	}
	var ok bool
	r.Address, ok = clientaddr.Parse(c.Address)
	if !ok && c.Address != "" {
		return r, fmt.Errorf("--address %q is not an IP address", c.Address)
	}
	target, _, _ := strings.Cut(c.Path, "#")
	target, r.Query, _ = strings.Cut(target, "?")
	r.Values = weir.NewValues(parts...)
	if strings.HasPrefix(target, "/") {
		r.Path = target
		return r, nil
	}
	u, err := url.Parse(target)
	if err != nil || u.Host == "" {
		return r, fmt.Errorf("%q is not a path or a URL: start it with / or with https://", target)
	}
	r.Host, r.Path = cmp.Or(c.Host, u.Host), cmp.Or(u.RawPath, u.EscapedPath(), "/")
	return r, nil
}

func (c *explainCmd) Run(_ context.Context, env *Env) error {
	request, err := c.request()
	if err != nil {
		return usageError(err)
	}
	file, err := config.Load(c.Policy)
	if err != nil {
		return err
	}
	limiter, err := weir.New(weir.Options{Policy: file.Policy})
	if err != nil {
		return err
	}
	own := file.Verification != nil && (owner.Routes{}).Matches(request.Path)
	ownRoute := "weir's own, at which an owner asks for verification"
	if own {
		request.Category = plan.OwnCategory
	} else if usage.Matches(limiter, request.Path) {
		own = true
		request.Category, ownRoute = plan.UsageCategory, "weir's own, which tells callers what they have left"
	}
	e, err := limiter.Explain(request)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(env.Stdout, newExplained(file, &e, own))
	}

	table := tabwriter.NewWriter(env.Stdout, 0, 0, 2, ' ', 0)
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(table, "%s:\t%s\n", name, value)
		}
	}
	p, edge := &file.Policy, ""
	if b := file.Edge(); b != nil && b.Limit != "" {
		edge = fmt.Sprintf("%s per address (%s)", b.Limit, b.Mode)
	}
	for _, i := range e.Overrides {
		row("override", fmt.Sprintf("%s (overrides[%d])", registry.Describe(p.Overrides[i]), i))
	}
	row("registry", registryNote(&request, p, e.Overrides))
	if own {
		row("route", ownRoute)
		row("limits", joinLimits(e.Limits)+", in every mode")
		row("edge", edge)
		return table.Flush()
	}
	if e.Route < 0 {
		row("route", "none matches")
	} else {
		row("route", fmt.Sprintf("%s (routes[%d])", p.Routes[e.Route].Match, e.Route))
	}
	if e.IdentityRequired && request.Application+request.Person == "" {
		row("identity", "required, and this request has none: where that is enforced it gets 401, and meets no limit below")
	}
	switch category, limited := p.Categories[e.Category]; {
	case e.Exempt:
		row("category", "none (exempt)")
		row("limits", "unlimited")
	case !limited:
		row("category", "none (the policy has no default)")
		if len(e.Budgets) == 0 {
			row("limits", "unlimited")
		}
	default:
		row("category", e.Category)
		if _, listed := category.Tiers[e.Tier]; listed || e.Tier == "" {
			row("tier", e.Tier)
		} else {
			row("tier", e.Tier+" (not among this category's tiers)")
		}
		row("limits", cmp.Or(joinLimits(e.Limits), "unlimited"))
		row("trial", joinLimits(e.Trial))
		row("cost", fmt.Sprint(e.Cost))
		if category.Wait > 0 {
			row("wait", "up to "+category.Wait.String())
		}
		row("mode", string(e.Mode))
		row("algorithm", string(e.Algorithm))
	}
	for _, b := range e.Budgets {
		row("budget", describeBudget(&b, file.Budget(b.Name)))
	}
	resource := cmp.Or(e.Resource, "default")
	guards := file.Resources[resource]
	if guards.Shadow {
		resource += " (shadow)"
	}
	row("resource", resource)
	if guards.Timeout > 0 {
		row("timeout", guards.Timeout.String())
	}
	if b := guards.Breaker; b != nil {
		text := fmt.Sprintf("opens for %v after %s in a row", b.Cooldown, english.Plural(b.Failures, "failure", ""))
		if b.MinPrincipals > 1 {
			text += fmt.Sprintf(": for their principal, or for everybody if they are from %d or more", b.MinPrincipals)
		}
		row("breaker", text)
	}
	if guards.MaxInFlight > 0 {
		row("in flight", fmt.Sprint("at most ", guards.MaxInFlight))
	}
	if guards.AutoInFlight {
		row("in flight", "as many as it is found to take")
	}
	if guards.Queue.Wait > 0 {
		row("queue", guards.Queue.String())
	}
	row("edge", edge)
	if e.Ambiguous {
		row("ambiguous", "uncleaned, the path is charged differently: it gets 400 if that is in an enforced budget")
	}
	return table.Flush()
}

// registryNote says what weir serve could know of the caller that the policy does not, or is empty.
func registryNote(r *weir.Request, p *weir.Policy, overrides []int) string {
	named := r.Application != "" || r.Person != "" || r.Address.IsValid() || r.Values != weir.Values{}
	switch {
	case !named, len(overrides) > 0 && p.Overrides[overrides[0]].Block:
		return ""
	case r.Application != "" && r.Tier == "":
		return "not consulted, and a tier or an override there would change this: see weir app budgets"
	default:
		return "not consulted, and an override there would change this: see weir app budgets"
	}
}

func describeBudget(b *weir.BudgetExplanation, info *weir.BudgetInfo) string {
	text := fmt.Sprintf("%s, %s per %s (%s, %s)", b.Name, cmp.Or(joinLimits(b.Limits), "unlimited"), strings.Join(info.Per, " and "), info.Mode, info.Algorithm)
	if len(b.Trial) > 0 {
		text += ", trial " + joinLimits(b.Trial)
	}
	if s := info.Settle; s != nil {
		text += ", settled"
		if s.Reserve != nil {
			text += fmt.Sprint(" with a reserve of ", *s.Reserve)
		}
		if len(s.From) > 0 {
			text += " from " + strings.Join(s.From, " + ")
		}
		if len(s.KeepOn) > 0 {
			text += fmt.Sprint(" and kept only on ", s.KeepOn)
		}
	}
	if !b.Applies {
		return text + ", which does not apply: the request lacks a part of that key"
	}
	return text + ", for " + b.Key.String()
}

func joinLimits(limits []weir.Limit) string { return strings.Join(limitTexts(limits), ";") }

func limitTexts(limits []weir.Limit) []string {
	texts := make([]string, len(limits))
	for i, l := range limits {
		texts[i] = l.String()
	}
	return texts
}
