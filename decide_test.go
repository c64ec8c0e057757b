package weir_test

import (
	"context"
	"errors"
	"net/netip"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/stores"
)

var fromAddress = weir.Request{Address: netip.MustParseAddr("203.0.113.7")}

// outcomes makes n requests and describes them, as in "allowed refused:edge".
func (g rig) outcomes(r weir.Request, n int) (s string) {
	for range n {
		d := g.decide(r)
		expect(g.t, "Allowed when "+d.Outcome.String(), d.Allowed, d.Outcome != weir.Refused)
		if s += " " + d.Outcome.String(); d.By != 0 {
			s += ":" + d.By.String()
		}
	}
	return s[1:]
}

func TestEdgeAndCategoryModes(t *testing.T) {
	for _, c := range []struct {
		edge, category weir.Mode
		want           string
		remaining      int
	}{
		{weir.Enforce, weir.Enforce, "allowed refused:edge refused:edge", 1},
		{weir.Enforce, weir.Shadow, "allowed refused:edge refused:edge", 1},
		{weir.Shadow, weir.Shadow, "allowed would_refuse:edge would_refuse:edge", 1},
		{weir.Shadow, weir.Enforce, "allowed would_refuse:edge refused:limit", 0},
		{weir.Off, weir.Shadow, "allowed allowed would_refuse:limit", 0},
		{weir.Off, weir.Off, "allowed allowed allowed", 2},
	} {
		g := rigOf(t, weir.Policy{Edge: weir.Edge{Limit: "1/minute", Mode: c.edge}, Categories: categories{"default": {Limit: "2/minute", Mode: c.category}}})
		name := string(c.edge + " edge, category in " + c.category)
		expect(t, name, g.outcomes(fromAddress, 3), c.want)
		g.set(limitOf("", "2/minute"))
		expect(t, name+", remaining", g.remaining(fromAddress), c.remaining)
	}
}

func TestEdgeComesFirstAndIsNotRefunded(t *testing.T) {
	g := newRig(t, weir.Options{Limit: "1/minute", Policy: weir.Policy{Edge: weir.Edge{Limit: "2/minute"}}})
	r, calls := fromAddress, 0
	r.Identify = func(context.Context) weir.Identity { calls++; return weir.Identity{Person: "u1"} }
	expect(t, "outcomes", g.outcomes(r, 4), "allowed refused:limit refused:edge refused:edge")
	expect(t, "identified", calls, 2)
	expect(t, "u1 has", g.remaining(u1), 0)
}

func TestDecideEdgeChargesOnce(t *testing.T) {
	g := newRig(t, weir.Options{Limit: "9/minute", Policy: weir.Policy{Edge: weir.Edge{Limit: "2/minute"}}})
	for _, want := range []string{"allowed", "allowed", "refused:edge"} {
		edge := g.DecideEdge(fromAddress)
		expect(t, "outcome", g.outcomes(weir.Request{Person: "u1", Address: fromAddress.Address, EdgeDecision: &edge}, 1), want)
	}
	expect(t, "remaining", g.remaining(u1), 7)
}

func TestTrialsAndShadowChangeNoEnforcedCount(t *testing.T) {
	g := rigOf(t, weir.Policy{Edge: weir.Edge{Trial: "1/minute"}, Categories: categories{
		"default": {Limit: "3/minute", Trial: weir.Trial{Limit: "1/minute", Tiers: map[string]string{"big": "4/minute"}}},
		"watched": {Limit: "1/minute", Mode: weir.Shadow},
		"open":    {Limit: "unlimited"},
	}})
	expect(t, "shadow", g.outcomes(weir.Request{Person: "u1", Category: "watched"}, 2), "allowed would_refuse:limit")
	expect(t, "trial", g.outcomes(u1, 4), "allowed would_refuse:trial would_refuse:trial refused:limit")
	big := weir.Request{Person: "u2", Tier: "big"}
	g.send(big, 3)
	expect(t, "a looser trial", g.decide(big).Checks, weir.Checks{Limit: weir.Refused, Trial: weir.Allowed})
	expect(t, "which was charged", g.decide(big).Checks, weir.Checks{Limit: weir.Refused, Trial: weir.WouldRefuse})
	expect(t, "edge trial", g.outcomes(weir.Request{Address: fromAddress.Address, Category: "open"}, 2), "allowed would_refuse:trial")
}

func TestTiersAndAssign(t *testing.T) {
	g := rigOf(t, weir.Policy{
		Categories: categories{"default": {Limit: "1/minute", Tiers: map[string]string{"app": "2/minute", "person": "3/minute", "pair": "4/minute", "free": "unlimited"}}},
		Assign:     map[string][]weir.Assignee{"app": {{Application: "acme"}}, "person": {{Person: "u1"}, {Person: "u2"}}, "pair": {{Application: "acme", Person: "u1"}}},
	})
	for _, c := range []struct {
		application, person, claimed, tier string
		passes                             int
	}{
		{"other", "u9", "", "", 1}, {"acme", "u9", "", "app", 2}, {"acme", "acme", "", "app", 2},
		{"acme", "u2", "", "person", 3}, {"acme", "u1", "", "pair", 4}, {"", "acme", "", "", 1},
		{"acme", "u3", "unlisted", "unlisted", 1}, {"acme", "u4", "free", "free", 9},
	} {
		r := weir.Request{Application: c.application, Person: c.person, Tier: c.claimed}
		expect(t, c.application+" "+c.person, [2]any{g.send(r, 9), g.decide(r).Tier}, [2]any{c.passes, c.tier})
	}
}

func TestPreflightsAndExemptRoutesFaceTheEdgeAlone(t *testing.T) {
	policy := limitOf("", "1/minute")
	preflight, health := fromAddress, fromAddress
	preflight.Preflight, health.Path = true, "/health"
	expect(t, "with no edge", rigOf(t, policy).outcomes(preflight, 2), "allowed refused:limit")
	policy.Edge.Limit, policy.Routes = "2/minute", []weir.Route{{Match: "/health", Exempt: true}}
	for _, r := range []weir.Request{preflight, health} {
		g := rigOf(t, policy)
		expect(t, "with an edge", g.outcomes(r, 3), "allowed allowed refused:edge")
		expect(t, "remaining", g.remaining(fromAddress), 1)
	}
}

func TestAmbiguousPaths(t *testing.T) {
	for _, path := range []string{"/cheap/../a/export", "/a/export/../../cheap", "/a%2Fexport", `/a\export`} {
		for mode, want := range map[weir.Mode]weir.Outcome{weir.Enforce: weir.Refused, weir.Shadow: weir.WouldRefuse, weir.Off: weir.Allowed} {
			g := rigOf(t, weir.Policy{
				Categories: categories{"export": {Limit: "5/minute", Mode: mode}},
				Routes:     []weir.Route{{Match: "/a/export/**", Category: "export"}},
			})
			d, err := g.Decide(t.Context(), weir.Request{Path: path})
			expect(t, path+" in "+string(mode), [2]any{d.Outcome, errors.Is(err, weir.ErrAmbiguousPath)}, [2]any{want, mode == weir.Enforce})
			expect(t, "principals charged", g.Stats().Principals, 0)
			expect(t, "dots within one route", g.outcomes(weir.Request{Path: "/a/export/x/../y"}, 1), "allowed")
		}
	}
}

func TestCosts(t *testing.T) {
	g := rigOf(t, weir.Policy{
		Categories: categories{"default": {Limit: "10/minute"}, "watched": {Limit: "1/minute", Mode: weir.Shadow}},
		Routes:     []weir.Route{{Match: "/batch", Cost: 4}},
	})
	expect(t, "the route's cost", g.decide(weir.Request{Path: "/batch"}).Remaining, 6)
	expect(t, "the caller's cost", g.decide(weir.Request{Path: "/batch", Cost: 3}).Remaining, 3)
	expect(t, "more than remains", g.outcomes(weir.Request{Path: "/batch"}, 1), "refused:limit")
	d, err := g.Decide(t.Context(), weir.Request{Cost: 11})
	expect(t, "more than can fit", !d.Allowed && d.RetryAfter == 0 && errors.Is(err, weir.ErrCostTooHigh), true)
	d, err = g.Decide(t.Context(), weir.Request{Cost: -1})
	expect(t, "a negative cost is an error", !d.Allowed && err != nil, true)
	expect(t, "remaining", g.remaining(weir.Request{}), 3)
	expect(t, "in shadow", g.outcomes(weir.Request{Category: "watched", Cost: 2}, 1), "would_refuse:limit")
}

func TestCountOfZeroRefusesWithNoWait(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a weir.Algorithm) {
		d := rigOf(t, limitOf(a, "5/second;0/minute")).decide(u1)
		expect(t, "decision", [3]any{d.Outcome, d.RetryAfter, d.Limit.String()}, [3]any{weir.Refused, time.Duration(0), "0/minute"})
	})
}

func TestNoCategory(t *testing.T) {
	g := rigOf(t, weir.Policy{Categories: categories{"read": {Limit: "0/minute"}}})
	expect(t, "unmatched, with no default", g.send(u1, 5), 5)
	d, err := g.Decide(t.Context(), weir.Request{Category: "raed"})
	expect(t, "an unknown one is an error", !d.Allowed && errors.Is(err, weir.ErrUnknownCategory), true)
}

func TestReset(t *testing.T) {
	g := rigOf(t, weir.Policy{Edge: weir.Edge{Limit: "1/minute"}, Categories: categories{
		"default": {Limit: "1/minute", Trial: weir.Trial{Limit: "1/hour"}},
		"login":   {Limit: "1/hour", Algorithm: weir.SlidingLog},
	}})
	spent := []weir.Request{u1, {Person: "u1", Category: "login"}, {Address: netip.MustParseAddr("2001:db8::1")}, {Person: "u2"}}
	for _, r := range spent {
		g.send(r, 1)
	}
	expect(t, "a person", g.Reset(t.Context(), weir.Principal{Person: "u1"}), nil)
	expect(t, "an address", g.Reset(t.Context(), weir.Principal{Address: netip.MustParseAddr("2001:db8::2")}), nil)
	for i, want := range []string{"allowed", "allowed", "allowed", "refused:limit"} {
		expect(t, "request "+strconv.Itoa(i), g.outcomes(spent[i], 1), want)
	}
}

func TestWithPolicySharesBudgetsOnly(t *testing.T) {
	g := rigOf(t, limitOf("", "2/minute"))
	g.send(u1, 1)
	next, err := g.WithPolicy(limitOf("", "5/minute"))
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "under the new policy", rig{next, t, g.clock}.send(u1, 9), 4)
	d := g.decide(u1)
	expect(t, "under the old", [2]any{d.Outcome, d.Limit.Count}, [2]any{weir.Refused, 2})
}

func TestFloodDoesNotFreeTheExhausted(t *testing.T) {
	g := newRig(t, weir.Options{Limit: "2/minute", MaxPrincipals: 100})
	g.send(u1, 2)
	for i := range 5000 {
		g.send(weir.Request{Person: strconv.Itoa(i)}, 1)
	}
	expect(t, "u1 passes", g.send(u1, 1), 0)
	if s := g.Stats(); s.Principals > 100 || s.Principals+s.Forgotten != 5001 {
		t.Errorf("got %+v, want at most 100 of 5001 held and the rest forgotten", s)
	}
}

func TestExplain(t *testing.T) {
	g := rigOf(t, weir.Policy{
		Mode:       weir.Shadow,
		Categories: categories{"read": {Limit: "1/s", Tiers: map[string]string{"big": "90/m;9/s"}, Trial: weir.Trial{Limit: "5/h"}}},
		Assign:     map[string][]weir.Assignee{"big": {{Person: "u1"}}},
		Routes:     []weir.Route{{Match: "/health", Exempt: true}, {Match: "/v1/**", Category: "read", Resource: "db", Cost: 2}},
	})
	for _, c := range []struct {
		r    weir.Request
		want weir.Explanation
	}{
		{weir.Request{Path: "/health"}, weir.Explanation{Exempt: true, Cost: 1}},
		{weir.Request{Path: "/v1/../x"}, weir.Explanation{Route: -1, Ambiguous: true, Cost: 1}},
		{weir.Request{Path: "/v1/x", Person: "u1"}, weir.Explanation{
			Route: 1, Resource: "db", Cost: 2, Principal: weir.Principal{Person: "u1"}, Tier: "big",
			Category: "read", Mode: weir.Shadow, Algorithm: weir.SlidingWindow,
			Limits: []weir.Limit{{Count: 9, Period: time.Second}, {Count: 90, Period: time.Minute}},
			Trial:  []weir.Limit{{Count: 5, Period: time.Hour}},
		}},
	} {
		if got, err := g.Explain(c.r); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, %v, want %+v", c.r.Path, got, err, c.want)
		}
	}
	expect(t, "stats", g.Stats(), weir.Stats{})
}

type downStore struct{}

var errDown = errors.New("connection refused")

func (downStore) Decide(context.Context, *store.Query) error          { return errDown }
func (downStore) Up(*store.Query) bool                                { return false }
func (downStore) Restore(context.Context, []store.Floor, int64) error { return errors.New("down") }
func (downStore) Note(context.Context, string, map[string]int64) (map[string]int64, error) {
	return nil, errors.New("down")
}
func (downStore) Slotted() bool                             { return false }
func (downStore) Reset(context.Context, *store.Query) error { return errDown }

func TestOnStoreFailure(t *testing.T) {
	for _, c := range []struct {
		onFailure weir.StoreFailure
		mode      weir.Mode
		second    weir.Outcome
		err       error
	}{
		{"", weir.Enforce, weir.Refused, nil},
		{weir.FailLocal, weir.Shadow, weir.WouldRefuse, nil},
		{weir.FailAllow, weir.Enforce, weir.Allowed, nil},
		{weir.FailRefuse, weir.Enforce, weir.Refused, weir.ErrStoreUnavailable},
		{weir.FailRefuse, weir.Shadow, weir.Allowed, nil},
	} {
		g := newRig(t, weir.Options{Limit: "1/minute", Store: stores.NewRemote(downStore{}), Policy: weir.Policy{Mode: c.mode, OnStoreFailure: c.onFailure}})
		for _, want := range []weir.Outcome{weir.Allowed, c.second} {
			if c.err != nil {
				want = weir.Refused
			}
			if d, err := g.Decide(t.Context(), u1); d.Outcome != want || !d.Fallback || !errors.Is(err, c.err) {
				t.Errorf("%+v: got %v, fallback %t, error %v, want %v", c, d.Outcome, d.Fallback, err, want)
			}
		}
		expect(t, "Reset gives the cause", errors.Is(g.Reset(t.Context(), weir.Principal{Person: "u1"}), errDown), true)
	}
}

func TestCancelledCallIsNotAStoreFailure(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	d, err := newRig(t, weir.Options{Limit: "1/minute", Store: stores.NewRemote(downStore{})}).Decide(ctx, u1)
	expect(t, "allowed, fallback, cancelled", [3]bool{d.Allowed, d.Fallback, errors.Is(err, context.Canceled)}, [3]bool{false, false, true})
}
