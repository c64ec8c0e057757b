package chart

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func TestTicks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 3000 {
		most, steps := i/3, 3+i%3
		if i%2 == 0 {
			most = random.IntN(1 << random.IntN(30))
		}
		ticks := Ticks(most, steps)
		last, step := len(ticks)-1, ticks[1]
		digit := strings.TrimRight(strconv.Itoa(step), "0")
		if ticks[0] != 0 || last > steps || ticks[last] != last*step || ticks[last] <= most || ticks[last-1] > most || digit != "1" && digit != "2" && digit != "5" {
			t.Fatalf("Ticks(%d, %d) = %v", most, steps, ticks)
		}
	}
}

func TestLabel(t *testing.T) {
	for n, want := range map[int]string{0: "0", 5000: "5,000", 15_000: "15k", 500_000: "500k", 1_500_000: "1.5M", 2e9: "2B"} {
		if got := Label(n); got != want {
			t.Errorf("Label(%d) = %s, want %s", n, got, want)
		}
	}
}
