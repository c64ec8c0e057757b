package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/owner"
	"github.com/weir/weir/internal/serve/node"
)

type explainCmd struct {
	Policy      string `required:"" env:"WEIR_POLICY" placeholder:"FILE" help:"The policy file."`
	Host        string `placeholder:"HOST" help:"The request's host, unless the path is a full URL."`
	Tier        string `placeholder:"TIER" help:"The tier that the identity names."`
	Application string `placeholder:"ID" help:"The application that the request is from."`
	Person      string `placeholder:"ID" help:"The person that the request is from."`

	Method string `arg:"" help:"The request's method."`
	Path   string `arg:"" help:"The request's path, or its full URL."`
}

func (explainCmd) Help() string {
	return `No secret is read and no request is sent.

Examples:

  weir explain --policy policy.yaml GET /v1/reports/42
  weir explain --policy policy.yaml --tier verified POST https://api.example.com/v1/orders
  weir explain --policy policy.yaml --application acme GET /v1/orders`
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
	target, _, _ := strings.Cut(c.Path, "#")
	target, _, _ = strings.Cut(target, "?")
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
	e, err := limiter.Explain(request)
	if err != nil {
		return err
	}

	table := tabwriter.NewWriter(env.Stdout, 0, 0, 2, ' ', 0)
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(table, "%s:\t%s\n", name, value)
		}
	}
	p, edge := &file.Policy, ""
	if p.Edge.Limit != "" {
		edge = fmt.Sprintf("%s per address (%s)", p.Edge.Limit, cmp.Or(p.Edge.Mode, p.Mode, weir.Enforce))
	}
	if file.Verification != nil && (owner.Routes{}).Matches(request.Path) {
		row("route", "weir's own, at which an owner asks for verification")
		row("limits", node.OwnLimit+", in every mode")
		row("edge", edge)
		return table.Flush()
	}
	if e.Route < 0 {
		row("route", "none matches")
	} else {
		row("route", fmt.Sprintf("%s (routes[%d])", p.Routes[e.Route].Match, e.Route))
	}
	switch category, limited := p.Categories[e.Category]; {
	case e.Exempt:
		row("category", "none (exempt)")
		row("limits", "unlimited")
	case !limited:
		row("category", "none (the policy has no default)")
		row("limits", "unlimited")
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
		row("mode", string(e.Mode))
		row("algorithm", string(e.Algorithm))
	}
	resource := cmp.Or(e.Resource, "default")
	row("resource", resource)
	guards := file.Resources[resource]
	if guards.Timeout > 0 {
		row("timeout", guards.Timeout.String())
	}
	if b := guards.Breaker; b != nil {
		row("breaker", fmt.Sprintf("opens for %v after %s in a row", b.Cooldown, count(b.Failures, "failure", "failures")))
	}
	if guards.MaxInFlight > 0 {
		row("in flight", fmt.Sprint("at most ", guards.MaxInFlight))
	}
	row("edge", edge)
	if e.Ambiguous {
		row("ambiguous", "uncleaned, the path hits another route: it gets 400 if either route's category is enforced")
	}
	return table.Flush()
}

func joinLimits(limits []weir.Limit) string {
	texts := make([]string, len(limits))
	for i, l := range limits {
		texts[i] = l.String()
	}
	return strings.Join(texts, ";")
}
