package admin

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/axis"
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
const leastHeight = 2.5

func percent(v float64) string { return fmt.Sprintf("%.2f%%", v) }

func newChart(t *history.Timeline) chart {
	step, width := time.Duration(t.StepSeconds)*time.Second, 100/float64(len(t.Steps))
	c := chart{Summary: outcomes(t.Total), Per: strings.TrimPrefix(length(step), "1 "), BarWidth: percent(width)}
	var most int64
	for _, counts := range t.Steps {
		most = max(most, counts.Total())
	}
	ticks := axis.Ticks(int(most), 3)
	top := float64(ticks[len(ticks)-1])
	for _, v := range ticks {
		c.YTicks = append(c.YTicks, mark{percent(100 - 100*float64(v)/top), axis.Label(v)})
	}

	every, layout := labelling(step * time.Duration(len(t.Steps)))
	var allowed, wouldRefuse, refused strings.Builder
	for i, counts := range t.Steps {
		x, y, at := float64(i)*width, 100.0, t.Start.Add(time.Duration(i)*step)
		bar := func(path *strings.Builder, n int64) {
			if n > 0 {
				height := max(100*float64(n)/top, leastHeight)
				y -= height
				fmt.Fprintf(path, "M%.2f %.2fh%.2fv%.2fh-%.2[3]fz", x+width*0.1, y, width*0.8, height)
			}
		}
		bar(&allowed, counts.Allowed)
		bar(&wouldRefuse, counts.WouldRefuse)
		bar(&refused, counts.Refused)
		c.Bars = append(c.Bars, mark{percent(x), at.Format("2 Jan 15:04") + ": " + outcomes(counts)})
		if at.Truncate(every).Equal(at) && x > 3 && x < 97 {
			c.XTicks = append(c.XTicks, mark{percent(x), at.Format(layout)})
		}
	}
	c.Allowed, c.WouldRefuse, c.Refused = allowed.String(), wouldRefuse.String(), refused.String()
	return c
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
