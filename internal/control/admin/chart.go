package admin

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/chart"
	"github.com/weir/weir/internal/control/history"
)

// A barChart is a Timeline as stacked bars.
type barChart struct {
	chart.Chart
	Summary, Per string
}

// leastHeight keeps one refusal among a million requests visible.
const leastHeight = 1.5

func newChart(t *history.Timeline) barChart {
	step, width := time.Duration(t.StepSeconds)*time.Second, 100/float64(len(t.Steps))
	c := barChart{Summary: outcomes(t.Total), Per: strings.TrimPrefix(length(step), "1 ")}
	total, ticks := step*time.Duration(len(t.Steps)), 5
	if total <= time.Hour {
		ticks = 6 // their labels are short, and with 5 an hour would have one or two
	}
	c.XTicks = chart.TimeTicks(t.Start, total, ticks)
	c.ColumnWidth = chart.Percent(width)
	var most int64
	for _, counts := range t.Steps {
		most = max(most, counts.Total())
	}
	c.ScaleY(int(most), 4)

	c.Shapes = []chart.Shape{{Class: "allowed"}, {Class: "would"}, {Class: "refused"}}
	for i, counts := range t.Steps {
		x, y := float64(i)*width, 100.0
		for j, height := range heights(counts, float64(c.Top)) {
			y -= height
			if height > 0 {
				c.Shapes[j].Path += fmt.Sprintf("M%.2f %.2fh%.2fv%.2fh-%.2[3]fz", x+width*0.1, y, width*0.8, height)
			}
		}
		at := t.Start.Add(time.Duration(i) * step)
		c.Columns = append(c.Columns, chart.Tick{At: chart.Percent(x), Label: at.Format("2 Jan 15:04") + ": " + outcomes(counts)})
	}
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
