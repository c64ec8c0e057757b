package admin

import (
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

func newChart(t *history.Timeline) barChart {
	step := time.Duration(t.StepSeconds) * time.Second
	c := barChart{Summary: outcomes(t.Total), Per: strings.TrimPrefix(length(step), "1 ")}
	total, ticks := step*time.Duration(len(t.Steps)), 5
	if total <= time.Hour {
		ticks = 6 // their labels are short, and with 5 an hour would have one or two
	}
	c.XTicks = chart.TimeTicks(t.Start, total, ticks)
	c.ColumnWidth = 100 / chart.Percent(len(t.Steps))
	var most int64
	for _, counts := range t.Steps {
		most = max(most, counts.Total())
	}
	c.ScaleY(int(most), 4)

	c.Shapes = []chart.Shape{{Class: "allowed"}, {Class: "would"}, {Class: "refused"}}
	for i, counts := range t.Steps {
		at := t.Start.Add(time.Duration(i) * step)
		c.AddBar(at.Format("2 Jan 15:04")+": "+outcomes(counts), counts.Allowed, counts.WouldRefuse, counts.Refused)
	}
	return c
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
