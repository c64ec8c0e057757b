package weir_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/stores"
)

type budgets = map[string]weir.Budget

func per(parts ...string) []string { return parts }

func member(person, org string) weir.Request {
	return weir.Request{Person: person, Values: weir.NewValues("org", org)}
}

func withBudgets(limit string, b budgets, routes ...weir.Route) weir.Policy {
	p := limitOf(weir.FixedWindow, limit)
	p.Budgets, p.Routes = b, routes
	return p
}

func TestPersonAndOrganization(t *testing.T) {
	g := rigOf(t, withBudgets("3/minute", budgets{"organization": {Per: per("value.org"), Limit: "4/hour"}}))
	expect(t, "u1 passes", g.send(member("u1", "acme"), 9), 3)
	d := g.decide(member("u2", "acme"))
	limit, remaining, _ := d.Shown()
	expect(t, "the tightest is shown", fmt.Sprint(d.Budget, " ", limit, " ", remaining), "organization 4/hour 0")
	d = g.decide(member("u1", "acme"))
	expect(t, "the longest wait decides", fmt.Sprint(d.Budget, " ", d.RetryAfter, " ", d.Checks.Limit), "organization 1h0m0s refused")
	expect(t, "a refusal is free", g.send(member("u2", "acme"), 5)+g.send(member("u2", "globex"), 5), 2)
}

func TestPrincipalStandsInForAMissingPart(t *testing.T) {
	address := netip.MustParseAddr("203.0.113.7")
	for part, has := range map[string]weir.Request{
		"application": {Application: "u1", Person: "other"}, "person": {Application: "other", Person: "u1"},
		"address": {Person: "other", Address: address}, "value.org": member("other", "u1"),
	} {
		lacks := []weir.Request{{Person: "u1"}, {Application: "u1"}, {Address: address}, {}}
		lacks = slices.DeleteFunc(lacks, func(r weir.Request) bool {
			return map[string]bool{"application": r.Application != "", "person": r.Person != "", "address": r.Address.IsValid()}[part]
		})
		for whenMissing, passes := range map[weir.WhenMissing]int{"": 2, weir.Skip: 5} {
			g := rigOf(t, withBudgets("unlimited", budgets{"b": {Per: per(part), Limit: "2/hour", WhenMissing: whenMissing}}))
			for _, r := range lacks {
				expect(t, fmt.Sprintf("%s, %q, %+v passes", part, whenMissing, r), g.send(r, 5), passes)
			}
			expect(t, part+": a real key passes", g.send(has, 5), 2)
		}
	}
}

func TestStandInIsListedAndResetOnceItHasSpent(t *testing.T) {
	g := rigOf(t, withBudgets("unlimited", budgets{"b": {Per: per("value.org"), Limit: "2/hour"}}))
	expect(t, "at first", fmt.Sprint(g.left(), errors.Is(g.ResetBudget(t.Context(), "b", u1), weir.ErrNoSuchKey)), "true")
	g.send(u1, 2)
	all, _ := g.UsageOf(t.Context(), u1)
	expect(t, "once spent", fmt.Sprint(all[0].Key, " ", all[0].Remaining, " ", g.ResetBudget(t.Context(), "b", u1), " ", g.send(u1, 5)), "person=u1 (stand-in) 0 <nil> 2")
}

// A second limit makes the memory store move its entries, in the middle of a decision.
func TestUsageSurvivesABudgetGainingALimit(t *testing.T) {
	const people = 1000
	g := rigOf(t, withBudgets("2/hour", budgets{"b": {Limit: "9/hour"}}))
	sendOneEach := func() (passed int) {
		for i := range people {
			passed += g.send(weir.Request{Person: strconv.Itoa(i)}, 1)
		}
		return passed
	}
	sendOneEach()
	if err := g.SetPolicy(withBudgets("2/hour", budgets{"b": {Limit: "9/minute;9/hour"}})); err != nil {
		t.Fatal(err)
	}
	expect(t, "second requests that pass", sendOneEach(), people)
	expect(t, "third requests that pass", sendOneEach(), 0)
}

func TestWhichRequestsMeetABudget(t *testing.T) {
	g := rigOf(t, weir.Policy{
		Categories: categories{"reports": {Limit: "unlimited"}, "idle": {Limit: "1/hour", Mode: weir.Off}},
		Budgets:    budgets{"all": {Per: per("everyone"), Limit: "9/hour"}, "warehouse": {Categories: []string{"reports"}, Limit: "9/hour"}},
		Routes:     []weir.Route{{Match: "/health", Exempt: true}, {Match: "/reports", Category: "reports"}, {Match: "/idle", Category: "idle"}},
	})
	for path, want := range map[string]string{"/health": "", "/reports": "all warehouse ", "/idle": "all ", "/unrouted": "all "} {
		d, got := g.decide(weir.Request{Path: path}), ""
		for c := range d.Budgets() {
			got += c.Budget + " "
		}
		expect(t, path, got, want)
	}
}

func TestKeysThatAreTooLong(t *testing.T) {
	for part, request := range map[string]func(n int) weir.Request{
		"value.org": func(n int) weir.Request { return member("u1", strings.Repeat("x", n)) },
		"path.id":   func(n int) weir.Request { return weir.Request{Path: "/" + strings.Repeat("x", n)} },
		"header.X-Key": func(n int) weir.Request {
			return weir.Request{Header: http.Header{"X-Key": {strings.Repeat("x", n+15<<10)}}}
		},
		"query.key": func(n int) weir.Request { return weir.Request{Query: "key=" + strings.Repeat("x", n+15<<10)} },
	} {
		for mode, status := range map[weir.Mode]int{weir.Enforce: 400, weir.Shadow: 200} {
			g := rigOf(t, withBudgets("9/hour", budgets{"b": {Per: per(part), Limit: "1/hour", Mode: mode, WhenMissing: weir.Skip}}, weir.Route{Match: "/{id}"}))
			expect(t, part+" at the limit", g.decide(request(1024)).Outcome, weir.Allowed)
			d, err := g.Decide(t.Context(), request(1025))
			expect(t, part+" past it", fmt.Sprint(d.Status(), d.By, d.Budget, errors.Is(err, weir.ErrKeyTooLong)), fmt.Sprint(status, weir.ByKey, "b", mode == weir.Enforce))
			expect(t, part+": the category has", g.remaining(weir.Request{Person: d.Principal.Person}), map[int]int{400: 8, 200: 7}[status])
		}
	}
}

func TestPathIsAmbiguousOnlyIfItIsChargedDifferently(t *testing.T) {
	const export, slash = "GET /projects/{id}/export", "/projects/team%2Fapp/export"
	perProject := budgets{"project": {Per: per("path.id"), Limit: "1/hour"}}
	inShadow := budgets{"project": {Per: per("path.id"), Limit: "1/hour", Mode: weir.Shadow}}
	for name, c := range map[string]struct {
		policy     weir.Policy
		keep       bool
		path, want string
	}{
		"the same budgets and cost": {withBudgets("5/hour", nil, weir.Route{Match: export}), false, slash, "allowed 4"},
		"another cost":              {withBudgets("5/hour", nil, weir.Route{Match: export, Cost: 2}), false, slash, "refused 5"},
		"slashes are kept":          {withBudgets("5/hour", nil, weir.Route{Match: export, Cost: 2}), true, slash, "allowed 3"},
		"a key in one reading":      {withBudgets("5/hour", perProject, weir.Route{Match: export}), false, slash, "refused 5"},
		"that key, in shadow":       {withBudgets("5/hour", inShadow, weir.Route{Match: export}), false, slash, "would_refuse 4"},
		"two keys on one route":     {withBudgets("5/hour", perProject, weir.Route{Match: "/projects/{id}/**"}), true, "/projects/a/../b/x", "refused 5"},
		"one key on one route":      {withBudgets("5/hour", perProject, weir.Route{Match: "/projects/{id}/**"}), false, "/projects/a/x/../y", "allowed 4"},
	} {
		c.policy.KeepEncodedSlashes = c.keep
		g := rigOf(t, c.policy)
		d, _ := g.Decide(t.Context(), weir.Request{Method: "GET", Path: c.path})
		expect(t, name, fmt.Sprint(d.Outcome, " ", g.remaining(weir.Request{})), c.want)
	}
}

func TestResetOneBudget(t *testing.T) {
	p := withBudgets("1/hour", budgets{"failed": {Categories: []string{"login"}, Per: per("address", "value.org"), Limit: "1/hour", Trial: weir.Trial{Limit: "1/day"}}})
	p.Categories["login"] = weir.Category{Limit: "2/hour"}
	g, login := rigOf(t, p), weir.Request{Person: "u1", Address: fromAddress.Address, Values: weir.NewValues("org", "acme"), Category: "login"}
	g.send(u1, 1)
	expect(t, "logins", g.send(login, 3), 1)
	expect(t, "error", g.ResetBudget(t.Context(), "failed", login), nil)
	expect(t, "logins after the budget's reset", g.outcomes(login, 2), "allowed refused:limit")
	expect(t, "error", errors.Join(g.ResetBudget(t.Context(), "failed", login), g.ResetBudget(t.Context(), "login", u1)), nil)
	expect(t, "logins, and others, after the category's", [2]int{g.send(login, 1), g.send(u1, 1)}, [2]int{1, 0})
	for _, name := range []string{"failed", "misspelt"} {
		expect(t, name+" with no key", errors.Is(g.ResetBudget(t.Context(), name, u1), weir.ErrNoSuchKey), true)
	}
}

func TestDiscardedPolicyChangesNothing(t *testing.T) {
	g := newRig(t, weir.Options{Limit: "2/hour", MaxPrincipals: 10})
	g.send(u1, 2)
	if _, err := g.WithPolicy(limitOf("", "1000/hour")); err != nil {
		t.Fatal(err)
	}
	for i := range 500 {
		g.send(weir.Request{Person: strconv.Itoa(i)}, 1)
	}
	expect(t, "u1 passes", g.send(u1, 1), 0)
}

func TestEachBudgetHasItsOwnWayToFail(t *testing.T) {
	for _, c := range []struct {
		category, budget weir.StoreFailure
		mode             weir.Mode
		want             string
	}{
		{weir.FailAllow, weir.FailLocal, weir.Enforce, "200 200 429 "},
		{weir.FailLocal, weir.FailAllow, weir.Enforce, "200 429 429 "},
		{weir.FailAllow, weir.FailRefuse, weir.Enforce, "503 503 503 "},
		{weir.FailAllow, weir.FailRefuse, weir.Shadow, "200 200 200 "},
	} {
		g, got := newRig(t, weir.Options{Store: stores.NewRemote(downStore{}), Policy: weir.Policy{
			Categories: categories{"default": {Limit: "1/hour", OnStoreFailure: c.category}},
			Budgets:    budgets{"all": {Per: per("everyone"), Limit: "2/hour", OnStoreFailure: c.budget, Mode: c.mode}},
		}}), ""
		for range 3 {
			d, _ := g.Decide(t.Context(), u1)
			got += fmt.Sprint(d.Status(), " ")
		}
		expect(t, fmt.Sprint(c), got, c.want)
	}
}

func TestSixteenBudgetsWithTrials(t *testing.T) {
	many := budgets{}
	for i := range 15 {
		many[fmt.Sprintf("b%02d", i)] = weir.Budget{Limit: fmt.Sprint(30-i, "/hour"), Trial: weir.Trial{Limit: fmt.Sprint(20-i, "/hour")}}
	}
	g := rigOf(t, withBudgets("99/hour", many))
	g.send(u1, 6)
	d := g.decide(u1)
	expect(t, "the last trial objects", fmt.Sprint(d.By, " ", d.Budget), "trial b14")
	expect(t, "more pass", g.send(u1, 99), 9)
	many["b15"] = weir.Budget{Limit: "1/hour"}
	expect(t, "one more", strings.Contains(fmt.Sprint(withBudgets("1/hour", many).Validate()), "budgets.b15: the requests of \"default\" would meet 17"), true)
}

func TestWhatAClusterSpreadsBudgetsBy(t *testing.T) {
	p := weir.Policy{
		Categories: categories{"a": {Limit: "1/s"}, "b": {Limit: "1/s"}, "c": {Limit: "1/s"}, "d": {Limit: "1/s"}},
		Budgets: budgets{
			"app":    {Categories: []string{"a", "b"}, Per: per("application"), Limit: "1/s"},
			"pair":   {Categories: []string{"b"}, Per: per("application", "person"), Limit: "1/s"},
			"all":    {Categories: []string{"c"}, Per: per("everyone"), Limit: "1/s"},
			"org":    {Categories: []string{"default"}, Per: per("value.org"), Limit: "1/s"},
			"orgKey": {Categories: []string{"default"}, Per: per("value.org", "query.key"), Limit: "1/s"},
		},
	}
	var got string
	for _, b := range rigOf(t, p).Budgets() {
		got += fmt.Sprint(b.Name, b.SpreadBy, " ")
	}
	expect(t, "parts", got, "a[application] b[application] c[] d[principal] all[] app[application] org[value.org] orgKey[value.org] pair[application] ")
}

func TestValues(t *testing.T) {
	v := weir.NewValues("team", "a:1 b", "org", "first", "none", "", "org", "12:acme")
	expect(t, "equal", v, weir.NewValues("org", "12:acme", "team", "a:1 b"))
	expect(t, "texts", [3]string{v.Get("org"), v.Get("none"), v.String()}, [3]string{"12:acme", "", `org=12:acme team="a:1 b"`})
	key := weir.Key{Person: "u1", Address: netip.MustParseAddr("203.0.113.7"), Values: weir.NewValues("org", "acme", "path.id", "7")}
	expect(t, "keys", [2]string{key.String(), weir.Key{}.String()}, [2]string{"person=u1 address=203.0.113.7 value.org=acme path.id=7", "everyone"})
}
