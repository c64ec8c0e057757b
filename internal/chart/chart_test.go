package chart

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestTicks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 3000 {
		most, steps := i/3, 3+i%3
		if i%2 == 0 {
			most = random.IntN(1 << random.IntN(30))
		}
		ticks := roundValues(most, steps)
		last, step := len(ticks)-1, ticks[1]
		digit := strings.TrimRight(strconv.Itoa(step), "0")
		if ticks[0] != 0 || last > steps || ticks[last] != last*step || ticks[last] <= most || ticks[last-1] > most || digit != "1" && digit != "2" && digit != "5" {
			t.Fatalf("roundValues(%d, %d) = %v", most, steps, ticks)
		}
	}
}

func TestLabel(t *testing.T) {
	for n, want := range map[int]string{0: "0", 5000: "5,000", 15_000: "15k", 500_000: "500k", 1_500_000: "1.5M", 2e9: "2B"} {
		if got := label(n); got != want {
			t.Errorf("label(%d) = %s, want %s", n, got, want)
		}
	}
}

func TestAxesHaveAFewTicks(t *testing.T) {
	start := time.Date(2026, 3, 2, 8, 13, 7, 0, time.UTC)
	for total := 2 * time.Second; total < 5*365*24*time.Hour; total += total / 3 {
		if ticks := TimeTicks(start, total, 8); len(ticks) < 1 || len(ticks) > 9 {
			t.Errorf("%v has %d ticks", total, len(ticks))
		}
	}
	for most := 0; most < 1e9; most += most/3 + 1 {
		var c Chart
		if y := c.ScaleY(most, 5); y(most) <= 0 || y(0) != 100 || len(c.YTicks) < 2 || len(c.YTicks) > 6 {
			t.Errorf("%d is at %v, among %d ticks", most, y(most), len(c.YTicks))
		}
	}
}

func TestBarsShowEveryOutcomeAndEndAtTheirTotal(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func() int64 { return random.Int64N(int64(math.Pow10(random.IntN(8)))) }
	for range 2000 {
		c := []int64{some(), some(), some()}
		total := c[0] + c[1] + c[2]
		top := float64(total + 1 + some())
		parts, exact := heights(c, top), 100*float64(total)/top
		for i, n := range c {
			if n == 0 && parts[i] != 0 || n > 0 && parts[i] < leastHeight {
				t.Fatalf("%+v of %v has the parts %v", c, top, parts)
			}
		}
		if sum := parts[0] + parts[1] + parts[2]; exact > 4*leastHeight && math.Abs(sum-exact) > 1e-9 || sum > 100 {
			t.Fatalf("%+v of %v ends at %v, want %v", c, top, sum, exact)
		}
	}
}
