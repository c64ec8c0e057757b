package admin

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/chart"
	"github.com/weir/weir/internal/control/history"
)

func TestChart(t *testing.T) {
	c := newChart(&history.Timeline{
		Start: time.Date(2026, 3, 2, 7, 50, 0, 0, time.UTC), StepSeconds: 300,
		Steps: []history.Counts{{Allowed: 10}, {}, {Allowed: 20, WouldRefuse: 10, Refused: 4}, {}},
	})
	for _, field := range [][2]string{
		{c.Shapes[0].Path, "M2.50 75.00h20.00v25.00h-20.00zM52.50 50.00h20.00v50.00h-20.00z"},
		{c.Shapes[1].Path, "M52.50 25.00h20.00v25.00h-20.00z"},
		{c.Shapes[2].Path, "M52.50 15.00h20.00v10.00h-20.00z"},
		{c.Columns[2].Label, "2 Mar 08:00: 20 allowed, 10 would be refused, 4 refused"},
		{c.Per, "5 minutes"},
	} {
		if field[0] != field[1] {
			t.Errorf("got %s, want %s", field[0], field[1])
		}
	}
	if c.XTicks[2] != (chart.Tick{At: 50, Label: "08:00", Class: "major"}) || c.YTicks[0] != (chart.Tick{At: 100, Label: "0"}) || c.YTicks[4] != (chart.Tick{Label: "40"}) {
		t.Errorf("the ticks are %v and %v", c.XTicks, c.YTicks)
	}
}

func TestTimeAxisFitsANarrowWindow(t *testing.T) {
	const day = 24 * time.Hour
	for step, lengths := range map[time.Duration][]int{
		time.Minute: {60, 76, 120}, 5 * time.Minute: {25, 61, 120}, 15 * time.Minute: {41, 96, 120}, time.Hour: {31, 120},
		2 * time.Hour: {61, 84, 120}, 6 * time.Hour: {41, 120}, day: {31, 120}, 7 * day: {18, 53},
	} {
		for _, n := range lengths {
			for shift := range 30 {
				start := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC).Add(time.Duration(shift) * step)
				c := newChart(&history.Timeline{Start: start, StepSeconds: int64(step.Seconds()), Steps: make([]history.Counts, n)})
				if labels := len(c.XTicks); labels < 1 || labels > 6 || labels == 6 && len(c.XTicks[0].Label) > len("15:04") {
					t.Fatalf("%d steps of %v from %v have the labels %v", n, step, start, c.XTicks)
				}
			}
		}
	}
}

func TestWords(t *testing.T) {
	for _, c := range [][2]string{
		{share(0, 0), "0%"}, {share(1, 1e6), "under 0.01%"}, {share(1, 400), "0.25%"}, {share(1, 3), "33.3%"},
		{share(999_999, 1e6), "over 99.9%"}, {share(7, 7), "100.0%"},
		{length(time.Minute), "1 minute"}, {length(time.Hour), "1 hour"}, {length(119 * time.Minute), "119 minutes"},
		{length(47 * time.Hour), "47 hours"}, {length(71 * time.Hour), "2 days"},
		{count(1, "request"), "1 request"}, {count(1200, "request"), "1,200 requests"},
		{when(time.Now().Add(time.Minute)), "just now"}, {when(time.Now().Add(-150 * time.Second)), "2 minutes ago"},
		{when(time.Date(2020, 3, 2, 8, 0, 0, 0, time.UTC)), "2 Mar 2020 08:00 UTC"},
		{wait(86386 * time.Second), "23 hours 59 minutes"}, {wait(time.Hour + time.Second), "1 hour"}, {wait(59 * time.Second), "59 seconds"},
		{width(45, 60), "75%"}, {width(0, 0), "100%"}, {shown(50, 1200, "key"), "50 of 1,200 keys"}, {shown(1, 1, "key"), "1 key"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func FuzzOwnPage(f *testing.F) {
	for _, seed := range []string{"/audit?application=a", "//elsewhere.test/", `/\x`, "/%2f/x", "x:/?y#z"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, target string) {
		got := ownPage(target)
		if path, _, _ := strings.Cut(got, "?"); strings.Trim(path, "abcdefghijklmnopqrstuvwxyz") != "/" || path[0] != '/' || strings.ContainsAny(got, "\r\n") {
			t.Errorf("%q leads to %q", target, got)
		}
	})
}
