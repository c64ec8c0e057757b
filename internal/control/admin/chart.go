package admin

import (
	"fmt"
	"slices"
	"strings"
	"time"

	axis "github.com/weir/weir/internal/chart"
	"github.com/weir/weir/internal/control/history"
)

// A chart is a Timeline as stacked bars. Marks are placed in percent, so it has
// no fixed width and its text keeps its size.
type chart struct {
	Summary, Per                  string
	Allowed, WouldRefuse, Refused string // paths in a box of 100 by 100
	XTicks, YTicks                []mark
	Bars                          []mark
	BarWidth                      string
}

type mark struct{ At, Label string }

// leastHeight keeps one refusal among a million requests visible.
const leastHeight = 1.5

func percent(v float64) string { return fmt.Sprintf("%.2f%%", v) }

func newChart(t *history.Timeline) chart {
	step, width := time.Duration(t.StepSeconds)*time.Second, 100/float64(len(t.Steps))
	c := chart{Summary: outcomes(t.Total), Per: strings.TrimPrefix(length(step), "1 "), BarWidth: percent(width)}
	var most int64
	for _, counts := range t.Steps {
		most = max(most, counts.Total())
	}
	ticks := axis.Ticks(int(most), 4)
	top := float64(ticks[len(ticks)-1])
	for _, v := range ticks {
		c.YTicks = append(c.YTicks, mark{percent(100 - 100*float64(v)/top), axis.Label(v)})
	}

	every, layout := labelling(step * time.Duration(len(t.Steps)))
	var paths [3]strings.Builder
	for i, counts := range t.Steps {
		x, y, at := float64(i)*width, 100.0, t.Start.Add(time.Duration(i)*step)
		for j, height := range heights(counts, top) {
			if y -= height; height > 0 {
				fmt.Fprintf(&paths[j], "M%.2f %.2fh%.2fv%.2fh-%.2[3]fz", x+width*0.1, y, width*0.8, height)
			}
		}
		c.Bars = append(c.Bars, mark{percent(x), at.Format("2 Jan 15:04") + ": " + outcomes(counts)})
		if at.Truncate(every).Equal(at) && x > 3 && x < 97 {
			c.XTicks = append(c.XTicks, mark{percent(x), at.Format(layout)})
		}
	}
	c.Allowed, c.WouldRefuse, c.Refused = paths[0].String(), paths[1].String(), paths[2].String()
	return c
}

// heights returns a bar's parts from the bottom up, in percent of top. What the
// small ones gain by leastHeight the tallest gives up, as far as it can, so
// that the bar still ends at its total.
func heights(c history.Counts, top float64) []float64 {
	parts, gained := make([]float64, 3), 0.0
	for i, n := range []int64{c.Allowed, c.WouldRefuse, c.Refused} {
		if exact := 100 * float64(n) / top; n > 0 {
			parts[i] = max(exact, leastHeight)
			gained += parts[i] - exact
		}
	}
	if tallest := slices.Max(parts); tallest > 0 {
		parts[slices.Index(parts, tallest)] = max(tallest-gained, leastHeight)
	}
	return parts
}

// labelling returns how often to label an axis of that span, and how.
func labelling(span time.Duration) (every time.Duration, layout string) {
	const day = 24 * time.Hour
	for _, every := range []time.Duration{15 * time.Minute, 30 * time.Minute, time.Hour, 3 * time.Hour, 6 * time.Hour, day, 2 * day, 7 * day} {
		if span <= 5*every && every < day {
			return every, "15:04"
		} else if span <= 5*every {
			return every, "2 Jan"
		}
	}
	return (span/(35*day) + 1) * 7 * day, "2 Jan"
}

func outcomes(c history.Counts) string {
	text := number(c.Allowed) + " allowed"
	if c.WouldRefuse > 0 {
		text += ", " + number(c.WouldRefuse) + " would be refused"
	}
	if c.Refused > 0 {
		text += ", " + number(c.Refused) + " refused"
	}
	return text
}
