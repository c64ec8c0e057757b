package identity

import (
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

func headerFrom(peer netip.Addr) config.Source {
	return config.Source{Header: &config.Header{
		Names: config.Names{Application: "x-app", Person: "X-USER", Tier: "X-Tier"},
		From:  []netip.Prefix{netip.PrefixFrom(peer, peer.BitLen())},
	}}
}

func TestHeaderSource(t *testing.T) {
	r := open(t, Options{}, headerFrom(gateway))
	longest := strings.Repeat("x", maxValue)
	both := http.Header{"X-App": {"acme"}, "X-User": {"ann"}}
	for name, c := range map[string]struct {
		peer netip.Addr
		h    http.Header
		want weir.Identity
	}{
		"from the gateway":  {gateway, both, ann},
		"IPv4-mapped peer":  {netip.MustParseAddr("::ffff:10.0.0.1"), both, ann},
		"from another peer": {stranger, both, nobody},
		"from no peer":      {netip.Addr{}, both, nobody},
		"repeated lines":    {gateway, http.Header{"X-App": {"acme"}, "X-User": {"forged", " ann "}}, ann},
		"last line empty":   {gateway, http.Header{"X-User": {"forged", ""}}, nobody},
		"underscores":       {gateway, http.Header{"X_user": {"forged"}}, nobody},
		"only a tier":       {gateway, http.Header{"X-Tier": {"gold"}}, nobody},
		"acts for itself":   {gateway, http.Header{"X-App": {"acme"}, "X-User": {"acme"}}, weir.Identity{Application: "acme"}},
		"longest person":    {gateway, http.Header{"X-User": {longest}, "X-Tier": {"gold"}}, weir.Identity{Person: longest, Tier: "gold"}},
		"over-long person":  {gateway, http.Header{"X-App": {"acme"}, "X-User": {longest + "x"}}, nobody},
		"over-long app":     {gateway, http.Header{"X-App": {longest + "x"}, "X-User": {"ann"}}, nobody},
		"over-long tier":    {gateway, http.Header{"X-App": {"acme"}, "X-User": {"ann"}, "X-Tier": {longest + "x"}}, ann},
	} {
		if got, source := r.Identify(t.Context(), c.peer, c.h); got != c.want || (source == Header) != (got != nobody) {
			t.Errorf("%s: got %+v from %v, want %+v", name, got, source, c.want)
		}
	}
}

func TestUntrustedPeersAreReported(t *testing.T) {
	second := netip.MustParseAddr("10.0.0.2")
	var got []string
	r := open(t, Options{Untrusted: func(peer netip.Addr, header, field string) {
		got = append(got, fmt.Sprint(peer, " ", header, " ", field))
	}}, headerFrom(gateway), headerFrom(second))
	h := http.Header{"X-User": {"ann"}}
	r.Identify(t.Context(), gateway, h)
	r.Identify(t.Context(), second, h)
	r.Identify(t.Context(), stranger, http.Header{})
	r.Identify(t.Context(), stranger, h)
	want := []string{"203.0.113.7 X-User identity[0].header.from", "203.0.113.7 X-User identity[1].header.from"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStripForged(t *testing.T) {
	second := netip.MustParseAddr("10.0.0.2")
	r := open(t, Options{}, headerFrom(gateway), headerFrom(second))
	believed := http.Header{"X-User": {"ann"}, "X-Tier": {"gold"}, "X-Users": {"1", "2"}}
	for peer, want := range map[netip.Addr]http.Header{gateway: believed, second: believed, stranger: {"X-Users": {"1", "2"}}} {
		h := http.Header{"X-User": {"forged", "ann"}, "X-Tier": {"gold"}, "X_user": {"a"}, "X.app": {"b"}, "X-Users": {"1", "2"}}
		if r.StripForged(peer, h); !reflect.DeepEqual(h, want) {
			t.Errorf("from %v: got %v, want %v", peer, h, want)
		}
	}
}

// Each step goes through a Limiter that allows two requests a minute.
func TestBudgets(t *testing.T) {
	type step struct {
		peer                netip.Addr
		application, person string
		allowed             bool
	}
	long := strings.Repeat("x", maxValue)
	for name, steps := range map[string][]step{
		"forged headers":   {{stranger, "", "a", true}, {stranger, "", "b", true}, {stranger, "", "c", false}},
		"over-long values": {{gateway, "a", long + "1", true}, {gateway, "b", long + "2", true}, {gateway, "c", long + "3", false}},
		"colons":           {{gateway, "a:b", "c", true}, {gateway, "a:b", "c", true}, {gateway, "a", "b:c", true}, {gateway, "a:b", "c", false}},
		"a person named like an address": {
			{stranger, "", "", true}, {stranger, "", "", true}, {gateway, "", stranger.String(), true}, {stranger, "", "", false},
		},
	} {
		r := open(t, Options{}, headerFrom(gateway))
		limiter, err := weir.New(weir.Options{Limit: "2/minute", Policy: weir.Policy{Algorithm: weir.FixedWindow}})
		if err != nil {
			t.Fatal(err)
		}
		for i, s := range steps {
			id, _ := r.Identify(t.Context(), s.peer, http.Header{"X-App": {s.application}, "X-User": {s.person}})
			d, err := limiter.Decide(t.Context(), weir.Request{Application: id.Application, Person: id.Person, Address: s.peer})
			if err != nil || d.Allowed != s.allowed {
				t.Errorf("%s, step %d: allowed %v, error %v; want allowed %v", name, i, d.Allowed, err, s.allowed)
			}
		}
	}
}
