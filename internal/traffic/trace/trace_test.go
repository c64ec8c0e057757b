package trace_test

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/traffic/trace"
)

var balancer = netip.MustParseAddr("10.0.0.1")

func load(t *testing.T, keepPaths bool, requests ...logs.Request) *trace.Trace {
	t.Helper()
	l, err := weir.New(weir.Options{Limit: "5/minute", Policy: weir.Policy{
		TrustedProxies: []netip.Prefix{netip.PrefixFrom(balancer, 32)},
		Routes:         []weir.Route{{Match: "/a/**", Cost: 2}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	tr, err := trace.FromRequests(slices.Values(requests), trace.Options{Policies: []*weir.Limiter{l}, KeepPaths: keepPaths})
	if err != nil {
		t.Fatal(err)
	}
	return tr
}

func each(tr *trace.Trace, describe func(e *trace.Event) any) string {
	var out []any
	for e := range tr.Events(context.Background()) {
		out = append(out, describe(e))
	}
	return fmt.Sprint(out)
}

func TestOrder(t *testing.T) {
	tr := load(t, false,
		logs.Request{Time: 9, Person: "e"}, logs.Request{Time: 5, Person: "d", Seq: 1, Node: "n", EdgeTime: 3, EdgeSeq: 7},
		logs.Request{Time: 5, Person: "b"}, logs.Request{Time: 5, Person: "c"}, logs.Request{Time: 1, Person: "a"})
	const want = "[a{0 0 1 0} b{0 0 5 0} c{0 0 5 0} d{1 1 3 7} e{0 0 9 0}]"
	if got := each(tr, func(e *trace.Event) any { return fmt.Sprint(tr.Request(e).Person, e.Order) }); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnePathStandsForThoseRoutedAlike(t *testing.T) {
	var requests []logs.Request
	for _, path := range []string{"/a/1", "/b", "/a/2", "/c", "/b/../a/3"} {
		requests = append(requests, logs.Request{Person: "u", Path: path})
	}
	for keep, want := range map[bool]string{false: "[/a/1 /b /a/1 /b /b/../a/3]", true: "[/a/1 /b /a/2 /c /b/../a/3]"} {
		tr := load(t, keep, requests...)
		if got := each(tr, func(e *trace.Event) any { return tr.Request(e).Path }); got != want {
			t.Errorf("KeepPaths %v: got %s, want %s", keep, got, want)
		}
	}
}

func TestOnlyWhatAPolicyReadsIsKept(t *testing.T) {
	l, err := weir.New(weir.Options{Limit: "5/minute", Policy: weir.Policy{
		Budgets:   map[string]weir.Budget{"b": {Per: []string{"value.org", "path.id"}, Limit: "5/minute"}},
		Overrides: []weir.Override{{Values: weir.NewValues("team", "ops"), Exempt: true}},
		Routes:    []weir.Route{{Match: "/p/{id}/{page}"}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	parts := []logs.Part{{Name: "header.x-key", Value: "k"}, {Name: "value.org", Value: "acme"}, {Name: "value.team", Value: "ops"}, {Name: "value.zone", Value: "eu"}}
	requests := []logs.Request{{Person: "u", Path: "/p/a/1"}, {Person: "u", Path: "/p/b/2", Parts: parts}, {Person: "u", Path: "/p/%41/3"}}
	tr, err := trace.FromRequests(slices.Values(requests), trace.Options{Policies: []*weir.Limiter{l}})
	if err != nil {
		t.Fatal(err)
	}
	if got := each(tr, func(e *trace.Event) any { return tr.Request(e).Path + ":" + tr.Request(e).Values.String() }); got != "[/p/a/1: /p/b/2:org=acme team=ops /p/a/1:]" {
		t.Errorf("got %s", got)
	}
}

func TestEndingsFollowTheirRequests(t *testing.T) {
	settled := func(cost int64) []logs.Settlement {
		return []logs.Settlement{{Budget: "a", Cost: 0}, {Budget: "tokens", Cost: cost}}
	}
	want := []trace.Ending{
		{}, {Status: 200, Duration: 3 * time.Hour, HasDuration: true, Settled: settled(812)}, {Status: 401, HasDuration: true},
		{Settled: settled(1 << 40)}, {Status: 200, Settled: settled(812)}, {},
	}
	var requests []logs.Request
	for i, e := range slices.Backward(want) {
		requests = append(requests, logs.Request{Time: int64(i), Person: "u", Status: e.Status, Duration: e.Duration, HasDuration: e.HasDuration, Settled: e.Settled})
	}
	tr, err := trace.FromRequests(slices.Values(requests), trace.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var got []trace.Ending
	for e := range tr.Events(t.Context()) {
		got = append(got, e.Ending)
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestForwardedForIsBelievedAsItWouldBeLive(t *testing.T) {
	const chain = "198.51.100.1, 203.0.113.7"
	tr := load(t, false, logs.Request{Address: balancer, ForwardedFor: chain},
		logs.Request{Address: netip.MustParseAddr("192.0.2.1"), ForwardedFor: chain}, logs.Request{ForwardedFor: chain})
	if got := each(tr, func(e *trace.Event) any { return tr.Request(e).Address }); got != "[203.0.113.7 192.0.2.1 203.0.113.7]" {
		t.Errorf("got %s", got)
	}
}

func TestWarnings(t *testing.T) {
	for want, r := range map[string]logs.Request{
		"sampled":               {Person: "u", Sampled: true},
		"whole seconds":         {Person: "u", WholeSecond: true},
		"already answered 429":  {Person: "u", Status: 429},
		"one address 10.0.0.1":  {Address: balancer},
		"that the policy lacks": {Person: "u", Category: "gone"},
		"Requests skipped":      {},
	} {
		got := load(t, false, append(slices.Repeat([]logs.Request{r}, 30), logs.Request{Person: "v"})...).Warnings()
		if len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("want one warning of %q, got %q", want, got)
		}
	}
}

func TestNobodyToTellApart(t *testing.T) {
	_, err := trace.FromRequests(slices.Values([]logs.Request{{Path: "/"}}), trace.Options{})
	if err == nil || !strings.Contains(err.Error(), "--field person=") {
		t.Errorf("got %v", err)
	}
}

// A budget of tokens charges only a POST, and a refused key is charged nothing.
func TestRequestsOfOneRouteKeepTheirMethodAndCredential(t *testing.T) {
	tr := load(t, false, logs.Request{Person: "u", Method: "GET", Path: "/a/1"}, logs.Request{Person: "u", Method: "POST", Path: "/a/1"},
		logs.Request{Person: "u", Method: "POST", Path: "/a/1", BadKey: true})
	got := each(tr, func(e *trace.Event) any {
		return fmt.Sprint(tr.Request(e).Method, ":", tr.Request(e).Credential == weir.BadKey)
	})
	if want := "[GET:false POST:false POST:true]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
