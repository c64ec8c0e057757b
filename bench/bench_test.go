package main

import (
	"net/http"
	"strings"
	"testing"
)

// A comparison is only fair if every entrant really limits.
func TestEveryEntrantLimits(t *testing.T) {
	for _, l := range append([]limiter{weirLimiter("weir", "", false), weirLimiter("weir, two limits", "", true)}, memoryPeers...) {
		allow := l.open(5)
		passed := 0
		for range 20 {
			if allow("a") {
				passed++
			}
		}
		// A sliding counter lets one more through if the hour turns meanwhile.
		if passed < 5 || passed > 6 || !allow("b") {
			t.Errorf("%s: %d of 20 passed at 5 an hour, or another key was refused", l.name, passed)
		}
		stopSince(0)
	}
}

func TestEveryMiddlewareLimitsAndSendsHeaders(t *testing.T) {
	defer stopSince(0)
	for _, m := range middlewares {
		serve, passed := m.open(2), 0
		for range 10_000 {
			w := serve()
			if w.status == http.StatusOK {
				passed++
			}
			if w.header.Get("X-RateLimit-Limit") != "2" || w.header.Get("X-RateLimit-Remaining") == "" || w.header.Get("X-RateLimit-Reset") == "" {
				t.Fatalf("%s: headers %v", m.name, w.header)
			}
		}
		// The minute may turn meanwhile.
		if passed < 2000 || passed > 4000 {
			t.Errorf("%s: %d passed from 1,000 addresses at 2 a minute", m.name, passed)
		}
	}
}

func TestContestComparesWithTheBestPeer(t *testing.T) {
	constant := func(name string, v float64) entrant { return entrant{name, func() float64 { return v }} }
	var out strings.Builder
	contest{ours: []entrant{constant("weir", 50)}, peers: []entrant{constant("slow", 400), constant("quick", 100)}}.run(&out)
	if want := "| weir | 50.0 | 0.50 |\n| slow | 400.0 | 4.00 |\n"; !strings.Contains(out.String(), want) {
		t.Errorf("got %s, want it to hold %s", &out, want)
	}
}

// BenchmarkDecide is for profiling.
func BenchmarkDecide(b *testing.B) {
	for name, two := range map[string]bool{"one": false, "two": true} {
		b.Run(name, func(b *testing.B) {
			allow := weirLimiter("weir", "", two).open(neverReached)
			_, keys := shuffledKeys(100_000)
			for i := 0; b.Loop(); i++ {
				allow(keys[i%100_000])
			}
		})
	}
}

// BenchmarkHotKey is for profiling.
func BenchmarkHotKey(b *testing.B) {
	allow := weirLimiter("weir", "", false).open(neverReached)
	for b.Loop() {
		allow("user-0")
	}
}

// BenchmarkMiddleware is for profiling.
func BenchmarkMiddleware(b *testing.B) {
	serve := middlewares[0].open(1_000_000)
	b.ReportAllocs()
	for b.Loop() {
		serve()
	}
}
