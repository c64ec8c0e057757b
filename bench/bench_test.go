package main

import (
	"strings"
	"testing"
)

// A comparison is only fair if every entrant really limits.
func TestEveryEntrantLimits(t *testing.T) {
	for _, l := range append([]limiter{weirLimiter("weir", "", false), weirLimiter("weir, two limits", "", true)}, memoryPeers...) {
		allow, stop := l.open(5)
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
		if stop != nil {
			stop()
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
			allow, _ := weirLimiter("weir", "", two).open(neverReached)
			_, keys := shuffledKeys(100_000)
			for i := 0; b.Loop(); i++ {
				allow(keys[i%100_000])
			}
		})
	}
}
