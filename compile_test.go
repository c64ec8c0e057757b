package weir_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir/weir"
)

func TestValidateNamesTheFieldAndTheFault(t *testing.T) {
	type (
		policy = weir.Policy
		tiers  = map[string]string
		assign = map[string][]weir.Assignee
	)
	category := func(c weir.Category) policy { return policy{Categories: categories{"a": c}} }
	route := func(r weir.Route) policy {
		return policy{Categories: categories{"a": {Limit: "5/s"}}, Routes: []weir.Route{r}}
	}
	for _, c := range []struct {
		policy      policy
		field, text string
	}{
		{policy{Mode: "dry"}, "mode", "enforce, shadow, off"},
		{policy{Algorithm: "leaky"}, "algorithm", "token-bucket"},
		{policy{OnStoreFailure: "open"}, "on_store_failure", "local, allow, refuse"},
		{policy{TrustedProxies: []netip.Prefix{{}}}, "trusted_proxies.0", "not a network"},
		{policy{ClientAddressHeader: "X Real"}, "client_address_header", "not a header"},
		{policy{IPv6Prefix: 129}, "ipv6_prefix", "1 to 128"},
		{policy{Headers: []weir.HeaderSet{"ietf"}}, "headers.0", "ietf-draft-10"},
		{policy{Refusal: weir.Refusal{ContentType: "json"}}, "refusal.content_type", "not a media type"},
		{policy{CORS: weir.CORS{Origins: []string{"https://example.com/app"}}}, "cors.origins.0", "not an origin"},
		{policy{CORS: weir.CORS{Credentials: true}}, "cors.credentials", "list the origins"},
		{policy{Edge: weir.Edge{Limit: "x"}}, "edge.limit", "not a limit"},
		{policy{Edge: weir.Edge{Trial: "x"}}, "edge.trial", "not a limit"},
		{policy{Edge: weir.Edge{Mode: "x"}}, "edge.mode", "not known"},
		{policy{Categories: categories{"a b": {Limit: "1/s"}}}, "categories.a b", "not a usable name"},
		{category(weir.Category{}), "categories.a.limit", "no limit is given"},
		{category(weir.Category{Limit: "1/s burst 2"}), "categories.a.limit", "only token-bucket"},
		{category(weir.Category{Limit: "1/s", Algorithm: "x"}), "categories.a.algorithm", "not known"},
		{category(weir.Category{Limit: "1/s", Tiers: tiers{"t": "x"}}), "categories.a.tiers.t", "not a limit"},
		{category(weir.Category{Limit: "1/s", Tiers: tiers{"t!": "1/s"}}), "categories.a.tiers.t!", "not a usable name"},
		{category(weir.Category{Limit: "1/s", Trial: weir.Trial{Tiers: tiers{"t": "1/s"}}}), "categories.a.trial.limit", "no limit is given"},
		{category(weir.Category{Limit: "1/s", Trial: weir.Trial{Limit: "1/s", Tiers: tiers{"t": "x"}}}), "categories.a.trial.tiers.t", "not a limit"},
		{policy{Assign: assign{"t!": nil}}, "assign.t!", "not a usable name"},
		{policy{Assign: assign{"t": {{}}}}, "assign.t.0", "names nobody"},
		{policy{Assign: assign{"s": {{Application: "a"}}, "t": {{Application: "a", Person: "a"}}}}, "assign.t.0", `tier "s" too`},
		{route(weir.Route{Match: "GET x"}), "routes.0.match", "path"},
		{route(weir.Route{Match: "/", Category: "b"}), "routes.0.category", "not a category"},
		{route(weir.Route{Match: "/", Category: "a", Exempt: true}), "routes.0.category", "exempt"},
		{route(weir.Route{Match: "/", Cost: 2, Exempt: true}), "routes.0.cost", "exempt"},
		{route(weir.Route{Match: "/", Cost: -1}), "routes.0.cost", "not a cost"},
		{route(weir.Route{Match: "/", Category: "a", Cost: 6}), "routes.0.cost", "never fit"},
	} {
		err := c.policy.Validate()
		fault, ok := errors.AsType[*weir.PolicyError](err)
		if !ok || strings.Join(fault.Field, ".") != c.field || !strings.Contains(fault.Err.Error(), c.text) || err.Error() != fault.Error() {
			t.Errorf("got %v, want one fault in %s with %q", err, c.field, c.text)
		}
	}
}

func TestValidateReportsEveryFault(t *testing.T) {
	err := weir.Policy{Mode: "x", IPv6Prefix: -1, Categories: categories{"a": {}}}.Validate()
	if err == nil || strings.Count(err.Error(), "\n") != 2 {
		t.Errorf("got %v, want three faults", err)
	}
}

func TestRouteCostNeedsToFitOnlyOneTier(t *testing.T) {
	for _, c := range []weir.Category{{Limit: "1/s", Tiers: map[string]string{"big": "9/s"}}, {Limit: "unlimited"}, {Limit: "0/s"}} {
		expect(t, c.Limit, weir.Policy{Categories: categories{"default": c}, Routes: []weir.Route{{Match: "/", Cost: 9}}}.Validate(), nil)
	}
}

func TestNewRejectsBadOptions(t *testing.T) {
	for _, opts := range []weir.Options{{Limit: "x"}, {Limit: "1/s", Policy: limitOf("", "2/s")}, {MaxPrincipals: -1}, {MaxLogEntries: -1}} {
		if _, err := weir.New(opts); err == nil {
			t.Errorf("%+v: no error", opts)
		}
	}
}

func TestLimiterAndCallerShareNoPolicy(t *testing.T) {
	mine := weir.Policy{Categories: categories{"a": {Limit: "1/s"}}, CORS: weir.CORS{Origins: []string{"https://Example.com/"}}}
	g := newRig(t, weir.Options{Limit: "2/s", Policy: mine})
	expect(t, "the caller's", [2]any{len(mine.Categories), mine.CORS.Origins[0]}, [2]any{1, "https://Example.com/"})
	clear(mine.Categories)
	p := g.Policy()
	expect(t, "the limiter's", [4]any{len(p.Categories), p.CORS.Origins[0], p.Mode, p.IPv6Prefix}, [4]any{2, "https://example.com", weir.Enforce, 64})
}
