package promisetest

import (
	"context"
	"net/netip"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
)

// allOrNothing watches each limit through a tier that has that limit alone.
func allOrNothing(w *world) {
	limits := w.drawLimits()
	s := w.start(weir.Enforce, limits)
	for _, l := range limits {
		s.tiers[l.Period.String()] = []weir.Limit{l}
	}
	s.reload()
	each := func() (remaining []int) {
		for _, l := range limits {
			remaining = append(remaining, s.ask(weir.Request{Person: "u1", Category: s.category, Tier: l.Period.String()}, true).Remaining)
		}
		return remaining
	}
	for range 10 {
		s.pause()
		before := each()
		r := weir.Request{Person: "u1", Category: s.category, Cost: rapid.IntRange(1, 4).Draw(w.T, "cost")}
		charged := 0
		if s.decide(r).Allowed {
			charged = r.Cost
		}
		for i, after := range each() {
			if before[i]-after != charged {
				w.Fatalf("%v went from %d to %d, want %d less", limits[i], before[i], after, charged)
			}
		}
	}
}

func retryAfterIsExact(w *world) {
	s := w.start(weir.Enforce, w.drawLimits())
	s.traffic(10)
	r := s.drawRequest()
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
	s := w.start(weir.Enforce, w.drawLimits())
	s.traffic(10)
	r := s.drawRequest()
	promised := s.ask(r, rapid.Bool().Draw(w.T, "peek")).Remaining
	r.Cost = 1
	for i := range promised + 1 {
		if got := s.decide(r).Allowed; got != (i < promised) {
			w.Fatalf("%d remained, and for request %d allowed is %t", promised, i+1, got)
		}
	}
}

func shadowIsEnforcement(w *world) {
	limits := w.drawLimits()
	enforce, shadow := w.start(weir.Enforce, limits), w.start(weir.Shadow, limits)
	trial := w.start(weir.Enforce, limits).limiter
	err := trial.SetPolicy(weir.Policy{Algorithm: w.algorithm, Categories: map[string]weir.Category{
		enforce.category: {Limit: "unlimited", Trial: weir.Trial{Limit: join(limits)}},
	}})
	if err != nil {
		w.Fatal(err)
	}
	for range 20 {
		enforce.pause()
		r := enforce.drawRequest()
		e := enforce.decide(r)
		t, err := trial.Decide(context.Background(), r)
		if err != nil {
			w.Fatal(err)
		}
		r.Category = shadow.category
		for _, d := range []weir.Decision{shadow.decide(r), t} {
			if !d.Allowed || (d.Outcome == weir.WouldRefuse) == e.Allowed || d.RetryAfter != e.RetryAfter {
				w.Fatalf("enforced: %+v\nnot enforced: %+v", e, d)
			}
		}
	}
}

// usageSurvivesChange rests on the model, whose ledgers know nothing of
// counts, tiers, modes or reloads.
func usageSurvivesChange(w *world) {
	s := w.start(weir.Enforce, w.drawLimits())
	for range 4 {
		s.decide(s.drawRequest())
		s.traffic(4)
		s.mode = rapid.SampledFrom([]weir.Mode{weir.Enforce, weir.Shadow}).Draw(w.T, "mode")
		s.tiers[rapid.SampledFrom([]string{"", "verified"}).Draw(w.T, "changed tier")] = w.drawLimits()
		s.reload()
		s.decide(s.drawRequest())
	}
}

// noFreshBudget spells one caller and one route in many ways, all of which the
// model charges to one budget.
func noFreshBudget(w *world) {
	address := func(s string) weir.Request { return weir.Request{Address: netip.MustParseAddr(s)} }
	identify := func(context.Context) weir.Identity { return weir.Identity{Application: "acme"} }
	spellings := rapid.SampledFrom([][]weir.Request{
		{address("203.0.113.7"), address("::ffff:203.0.113.7"), address("::ffff:cb00:7107")},
		{address("2001:db8:0:1::1"), address("2001:db8:0:1:ffff::2"), address("2001:db8:0:1::1%eth0")},
		{{Person: "u1"}, {Person: "u1", Address: netip.MustParseAddr("203.0.113.7")}, {Person: "u1", Address: netip.MustParseAddr("203.0.113.8")}},
		{{Application: "acme"}, {Application: "acme", Person: "acme"}, {Identify: identify}, {Identify: identify, Person: "u2"}},
	}).Draw(w.T, "caller")
	s := w.start(weir.Enforce, w.drawLimits())
	for range 15 {
		r := rapid.SampledFrom(spellings).Draw(w.T, "spelling")
		r.Method = rapid.SampledFrom([]string{"GET", "HEAD"}).Draw(w.T, "method")
		r.Host = rapid.SampledFrom([]string{"api.example.com", "API.Example.com:8443", "api.example.com."}).Draw(w.T, "host")
		r.Path = rapid.SampledFrom([]string{"/a/export", "/a//export", "/a/./export", "/a/%65xport", "/A/Export/", "/a;v=1/export"}).Draw(w.T, "path")
		r.Preflight = rapid.Bool().Draw(w.T, "preflight")
		s.decide(r)
	}
}
