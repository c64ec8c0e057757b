package guard

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/engine/storetest"
)

// TestPromises checks that one caller cannot take a resource from the rest by
// making it fail, and that the breaker protects the resource all the same.
func TestPromises(t *testing.T) {
	for promise, check := range map[string]func(*world){
		"one caller cannot open the breaker for the rest": cannotOpen,
		"one caller cannot keep it open":                  cannotKeepOpen,
		"a principal who keeps failing is held back":      failingPrincipalIsHeldBack,
		"a resource that is down is spared":               downResourceIsSpared,
	} {
		t.Run(promise, func(t *testing.T) {
			storetest.Check(t, func(t *rapid.T) { check(newWorld(t)) })
		})
	}
}

// A world has a guard, one hostile caller, and any number of others.
type world struct {
	*rapid.T
	config.Breaker
	guard Guard
	now   time.Time

	disguises []string // the hostile caller's principals
	running   []Pass   // and its requests
}

func newWorld(t *rapid.T) *world {
	w := &world{T: t, now: time.Unix(1e9, 0)}
	w.Failures = rapid.IntRange(1, 6).Draw(t, "failures")
	w.Cooldown = time.Duration(rapid.IntRange(1, 60).Draw(t, "cooldown")) * time.Second
	w.MinPrincipals = rapid.IntRange(2, 4).Draw(t, "min_principals")
	w.disguises = rapid.SampledFrom([][]string{
		{"192.0.2.1"},
		{"mallory", "a/mallory", "b/mallory", "c/mallory"},
		{"2001:db8:1::", "2001:db8:1:1::", "2001:db8:1:2::", "2001:db8:1:ffff::"},
	}).Draw(t, "disguises")
	return w
}

func (w *world) admit(who weir.Principal) (Pass, bool) {
	pass, refusal := w.guard.Admit(&config.Resource{Breaker: &w.Breaker}, who, w.now)
	return pass, refusal == Refusal{}
}

// call makes a whole request, and reports whether it reached the resource.
func (w *world) call(who string, result Result) bool {
	pass, ok := w.admit(principal(who))
	if ok {
		pass.Report(result, w.now)
	}
	return ok
}

// pause is often a whole cooldown, since that is when the probes are let in.
func (w *world) pause() {
	w.now = w.now.Add(rapid.SampledFrom([]time.Duration{0, time.Millisecond, w.Cooldown / 2, w.Cooldown}).Draw(w.T, "pause"))
}

// attack has the hostile caller start requests, and end some of those running, in any way and order.
func (w *world) attack(results ...Result) {
	for range rapid.IntRange(0, 12).Draw(w.T, "starts") {
		pass, ok := w.admit(principal(rapid.SampledFrom(w.disguises).Draw(w.T, "as")))
		if ok {
			w.running = append(w.running, pass)
		}
		for len(w.running) > 0 && rapid.Bool().Draw(w.T, "ends") {
			i := rapid.IntRange(0, len(w.running)-1).Draw(w.T, "which")
			w.running[i].Report(rapid.SampledFrom(results).Draw(w.T, "result"), w.now)
			w.running = slices.Delete(w.running, i, i+1)
		}
	}
}

// fail has so many new principals' requests fail that the breaker opens for everybody.
func (w *world) fail() {
	for i := range max(w.Failures, w.MinPrincipals) {
		if !w.call(fmt.Sprint("unlucky", i), Failed) {
			w.Fatalf("it opened after %d failures", i)
		}
	}
	if w.call("bystander", Healthy) {
		w.Fatal("it did not open")
	}
}

func (w *world) wantOthersServed(rounds int) {
	for range rounds {
		w.attack(Failed, Failed, Failed, Unsupported, Unknown, Healthy)
		other := rapid.SampledFrom([]string{"ann", "a/ann", "a/", "192.0.2.2", "2001:db8:2::"}).Draw(w.T, "other")
		if !w.call(other, Healthy) {
			w.Fatalf("%s was refused", other)
		}
		w.pause()
	}
}

func cannotOpen(w *world) { w.wantOthersServed(8) }

// After a real outage the hostile caller is first to probe, for as long as it likes.
func cannotKeepOpen(w *world) {
	w.fail()
	w.now = w.now.Add(w.Cooldown)
	for range rapid.IntRange(0, 4).Draw(w.T, "rounds alone") {
		w.attack(Failed, Unsupported, Unknown)
		w.pause()
	}
	w.wantOthersServed(3)
}

// However well the others do, it gets its run of failures, and then one probe in each cooldown.
func failingPrincipalIsHeldBack(w *world) {
	reached, last := 0, w.now
	for range 40 {
		due := reached < w.Failures || w.now.Sub(last) >= w.Cooldown
		got := w.call(w.disguises[0], rapid.SampledFrom([]Result{Failed, Unsupported}).Draw(w.T, "result"))
		if got != due {
			w.Fatalf("after %d failures, the last %v ago, passing is %t", reached, w.now.Sub(last), got)
		}
		if got {
			reached++
			last = w.now
		}
		if rapid.Bool().Draw(w.T, "another is served") {
			w.call("ann", Healthy)
		}
		w.pause()
	}
}

// However many call, no cooldown lets more than MinPrincipals of them through.
func downResourceIsSpared(w *world) {
	w.fail()
	var reached []time.Time
	for range 60 {
		if w.call(fmt.Sprint("caller", rapid.IntRange(0, 9).Draw(w.T, "who")), Failed) {
			reached = append(reached, w.now)
		}
		if earlier := len(reached) - 1 - w.MinPrincipals; earlier >= 0 && reached[len(reached)-1].Sub(reached[earlier]) < w.Cooldown {
			w.Fatalf("probes reached it at %v", reached[earlier:])
		}
		w.pause()
	}
}
