package promisetest

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
)

// allOrNothing watches every enforced limit that a request meets.
func allOrNothing(w *world) {
	s := w.start(w.drawBudgets(mixed...))
	enforced := func(r call) []weir.Usage {
		all, err := s.limiter.UsageOf(context.Background(), r.Request)
		if err != nil {
			w.Fatal(err)
		}
		return slices.DeleteFunc(all, func(u weir.Usage) bool {
			return u.Trial || !slices.ContainsFunc(s.budgets, func(b *drawnBudget) bool { return b.name == u.Category+u.Budget && b.mode == weir.Enforce })
		})
	}
	for range 12 {
		s.pause()
		r := s.drawCall()
		before, charged := enforced(r), 0
		if s.decide(r).Allowed {
			charged = r.Cost
		}
		after := enforced(r)
		for _, now := range after {
			had := cmp.Or(now.Limit.Burst, now.Limit.Count) // as a stand-in has, until it is listed
			if i := slices.IndexFunc(before, func(u weir.Usage) bool { return u.Category+u.Budget == now.Category+now.Budget && u.Limit == now.Limit }); i >= 0 {
				had = before[i].Remaining
			}
			if had-now.Remaining != charged || len(after) < len(before) {
				w.Fatalf("%+v had %d, want %d more", now, had, charged)
			}
		}
	}
}

func retryAfterIsExact(w *world) {
	s := w.start(w.drawBudgets(mixed...))
	s.traffic(10)
	r := s.drawCall()
	d := s.decide(r)
	for d.Allowed {
		d = s.decide(r)
	}
	refusedAt := w.clock.Load()
	exact, whole := d.RetryAfter, (d.RetryAfter + time.Second - 1).Truncate(time.Second)
	for _, wait := range []time.Duration{whole - time.Second, exact - time.Millisecond, rapid.SampledFrom([]time.Duration{exact, whole}).Draw(w.T, "wait")} {
		w.clock.Store(refusedAt + wait.Milliseconds())
		if got := s.decide(r).Allowed; got != (wait >= exact) {
			w.Fatalf("told to wait %v, and after %v allowed is %t", exact, wait, got)
		}
	}
}

func remainingIsExact(w *world) {
	s := w.start(w.drawBudgets(mixed...))
	s.traffic(10)
	r := s.drawCall()
	d := s.ask(r, rapid.Bool().Draw(w.T, "peek"))
	_, promised, _ := d.Shown()
	r.Cost = 1
	for i := range promised + 1 {
		if got := s.decide(r).Allowed; got != (i < promised) {
			w.Fatalf("%d remained, and for request %d allowed is %t", promised, i+1, got)
		}
	}
}

// shadowIsEnforcement runs one policy twice. For a policy in mixed modes, and for
// trials, the model says what shadow means.
func shadowIsEnforcement(w *world) {
	enforce := w.start(w.drawBudgets(weir.Enforce))
	var inShadow []*drawnBudget
	for _, b := range enforce.budgets {
		twin := *b
		twin.name, twin.mode = "shadow-"+b.name, weir.Shadow
		inShadow = append(inShadow, &twin)
	}
	shadow := w.start(inShadow)
	for range 20 {
		enforce.pause()
		r := w.drawCall()
		e, d := enforce.decide(r), shadow.decide(r)
		if !d.Allowed || (d.By == weir.ByLimit) == e.Allowed || d.By != e.By || d.RetryAfter != e.RetryAfter {
			w.Fatalf("enforced: %+v\nin shadow: %+v", e, d)
		}
	}
}

// usageSurvivesChange rests on the model, whose ledgers know nothing of
// counts, tiers, modes or reloads.
func usageSurvivesChange(w *world) {
	s := w.start(w.drawBudgets(weir.Enforce, weir.Shadow))
	for range 4 {
		s.decide(s.drawCall())
		s.traffic(4)
		b := rapid.SampledFrom(s.budgets).Draw(w.T, "changed budget")
		b.mode = rapid.SampledFrom([]weir.Mode{weir.Enforce, weir.Shadow}).Draw(w.T, "mode")
		b.tiers[rapid.SampledFrom([]string{"", "verified"}).Draw(w.T, "changed tier")] = w.drawLimits(b)
		if err := s.limiter.SetPolicy(policyOf(s.budgets)); err != nil {
			w.Fatal(err)
		}
		s.decide(s.drawCall())
	}
}

// noFreshBudget spells one call in many ways, all of which the model charges to
// the same keys.
func noFreshBudget(w *world) {
	s, plain := w.start(w.drawBudgets(mixed...)), w.drawCall()
	addresses := rapid.SampledFrom([][]string{
		{"203.0.113.7", "::ffff:203.0.113.7", "::ffff:cb00:7107"},
		{"2001:db8:0:1::1", "2001:db8:0:1:ffff::2", "2001:db8:0:1::1%eth0"},
	}).Draw(w.T, "addresses")
	identity := weir.Identity{Application: plain.Application, Person: plain.Person, Tier: plain.Tier, Values: plain.Values}
	one := func(label string, of ...string) string { return rapid.SampledFrom(of).Draw(w.T, label) }
	for range 15 {
		r := plain
		r.Address = netip.MustParseAddr(one("address", addresses...))
		if r.Person == "" {
			r.Person = one("person", "", r.Application)
		}
		if rapid.Bool().Draw(w.T, "is identified late") {
			r.Identify = func(context.Context) weir.Identity { return identity }
			r.Person, r.Values = "forged", weir.NewValues("org", "forged")
		}
		r.Method, r.Host = one("method", "GET", "HEAD"), one("host", "api.example.com", "API.Example.com:8443", "api.example.com.")
		r.Path = one("path", "/a/export", "/a//export", "/a/./export", "/a/%65xport", "/A/Export/", "/a;v=1/export;v=2")
		if r.parts["query.key"] != "" {
			r.Query = one("query", "key=k", "a=b&key=%6B", "%6Bey=k", "key=&key=k")
		}
		// A real preflight has no identity, and meets limits of its own.
		r.Preflight = rapid.Bool().Draw(w.T, "preflight") && plain.Application+plain.Person != ""
		s.decide(r)
	}
}
