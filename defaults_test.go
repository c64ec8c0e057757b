package weir_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/weir/weir"
)

func TestRegularCallersWithinTheLimitAreNeverRefused(t *testing.T) {
	for _, c := range []struct {
		limit        string
		every        float64 // seconds
		burst, times int
	}{{"60/minute", 60, 45, 50}, {"1000/day", 86400, 900, 10}, {"10/second", 0.1, 1, 600}} {
		for _, offset := range []float64{0, 0.06, 7.4} {
			g, passed := rigOf(t, limitOf("", c.limit)), 0
			g.at(offset)
			for range c.times {
				passed += g.send(u1, c.burst)
				g.clock.Add(int64(1000 * c.every))
			}
			expect(t, fmt.Sprint(c, " from ", offset), passed, c.burst*c.times)
		}
	}
}

func TestOverrideReplacesOnlyTheKindsThatItNames(t *testing.T) {
	for want, texts := range map[string][]string{
		"[50/hour 100/month 3 in flight] [200/month]":  {"50/hour"},
		"[10/hour 7/month 3 in flight] [20/hour]":      {"7/month"},
		"[5/second 100/month 9 in flight] [200/month]": {"5/second;9 in flight"},
		"[] []":                            {"unlimited"},
		"[50/hour 7/month 3 in flight] []": {"1/hour;7/month", "50/hour"},
		"[50/hour] []":                     {"unlimited", "50/hour"},
	} {
		p := weir.Policy{Categories: categories{"default": {Limit: "10/hour;100/month;3 in flight", Trial: weir.Trial{Limit: "20/hour;200/month"}}}}
		for _, text := range texts { // of which the later wins
			p.Overrides = append(p.Overrides, weir.Override{Person: "u1", Limits: map[string]string{"default": text}})
		}
		e, _ := rigOf(t, p).Explain(u1)
		expect(t, fmt.Sprint(texts), fmt.Sprint(e.Limits, e.Trial), want)
	}

	p := limitOf("", "10/hour;30/month")
	p.Headers, p.Overrides = []weir.HeaderSet{weir.IETFDraft10}, []weir.Override{{Person: "u1", Limits: map[string]string{"default": "50/hour"}}}
	g, h := rigOf(t, p), http.Header{}
	expect(t, "passes", g.send(u1, 99), 30)
	d := g.decide(u1)
	d.SetHeaders(h)
	expect(t, "the policy that the caller is told", h.Get("RateLimit-Policy"), `"default-3600s";q=50;w=3600, "default-month";q=30;w=2592000`)
}

func TestIdentity(t *testing.T) {
	p := weir.Policy{
		IdentityRequired: new(true),
		Categories:       categories{"default": {Limit: "9/hour"}, "open": {Limit: "9/hour", IdentityRequired: new(false)}, "watched": {Limit: "9/hour", Mode: weir.Shadow}, "off": {Limit: "9/hour", Mode: weir.Off}},
		Routes:           []weir.Route{{Match: "/health", Exempt: true}, {Match: "/open", Category: "open"}, {Match: "/watched", Category: "watched"}, {Match: "/off", Category: "off"}},
		Overrides:        []weir.Override{{Values: weir.NewValues("org", "exempt"), Exempt: true}, {Values: weir.NewValues("org", "blocked"), Block: true}},
	}
	for _, c := range []struct {
		r    weir.Request
		want string
	}{
		{weir.Request{Person: "u1"}, "200 allowed "},
		{weir.Request{}, "401 refused identity"},
		{weir.Request{Credential: weir.UncheckedToken}, "503 refused identity"},
		{weir.Request{Values: weir.NewValues("org", "exempt")}, "401 refused identity"},
		{weir.Request{Values: weir.NewValues("org", "blocked")}, "403 refused block"},
		{weir.Request{Preflight: true}, "200 allowed "},
		{weir.Request{Path: "/health", Credential: weir.BadKey}, "200 allowed "},
		{weir.Request{Path: "/open"}, "200 allowed "},
		{weir.Request{Path: "/open", Credential: weir.UncheckedToken}, "200 allowed "},
		{weir.Request{Path: "/open", Credential: weir.UncheckedKey}, "503 refused identity"},
		{weir.Request{Path: "/open", Credential: weir.BadKey}, "401 refused identity"},
		{weir.Request{Path: "/watched"}, "200 would_refuse identity"},
		{weir.Request{Path: "/off", Credential: weir.BadKey}, "200 allowed "},
	} {
		g := rigOf(t, p)
		d := g.decide(c.r)
		expect(t, fmt.Sprintf("%+v", c.r), fmt.Sprint(d.Status(), " ", d.Outcome, " ", d.By), c.want)
		if d.By == weir.ByIdentity {
			expect(t, "principals charged", g.Stats().Principals, 0)
		}
	}
}

func TestPreflightsSpendNothingThatOthersNeed(t *testing.T) {
	g := rigOf(t, weir.Policy{
		IdentityRequired: new(true),
		Categories:       categories{"default": {Limit: "2/minute;3/month", Tiers: map[string]string{"slow": "1/minute", "verified": "5/minute;4/month"}}},
		Budgets: map[string]weir.Budget{
			"warehouse":    {Per: []string{"everyone"}, Limit: "1/hour"},
			"organization": {Per: []string{"value.org"}, Limit: "1/hour"},
			"tokens":       {Limit: "1/hour", Settle: &weir.Settle{}},
		},
	})
	preflight := fromAddress
	preflight.Preflight = true
	expect(t, "at the rate of the highest tier", g.outcomes(preflight, 6), "allowed allowed allowed allowed allowed refused:limit")
	expect(t, "a caller", g.outcomes(weir.Request{Person: "u1", Address: fromAddress.Address}, 1), "allowed")
}

func TestResetIncludesStandIns(t *testing.T) {
	g := rigOf(t, weir.Policy{Budgets: map[string]weir.Budget{"organization": {Per: []string{"value.org"}, Limit: "1/hour"}}})
	alone, member := weir.Request{Person: "u1"}, weir.Request{Person: "u1", Values: weir.NewValues("org", "acme")}
	expect(t, "before", g.outcomes(alone, 1)+" "+g.outcomes(member, 1), "allowed allowed")
	if err := g.Reset(t.Context(), weir.Principal{Person: "u1"}); err != nil {
		t.Fatal(err)
	}
	expect(t, "after", g.outcomes(alone, 1)+" "+g.outcomes(member, 1), "allowed refused:limit")
}
