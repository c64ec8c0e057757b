// Package chart draws the charts of the calibration report and the dashboard, as SVG.
package chart

import (
	_ "embed" // for the template
	"fmt"
	"html/template"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A Percent places a mark from the left or top of its plot. Charts have no
// fixed width, so their text keeps its size in any window.
type Percent float64

func (p Percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

// A Chart is a plot with two axes. The page's style sheet gives its classes their looks.
type Chart struct {
	XTicks, YTicks []Tick
	Top            int // of the y axis
	Shapes         []Shape
	Limits         []Tick // lines across it
	Dots           []Dot
	// Columns can be pointed at or stepped through, for their labels.
	Columns     []Tick
	ColumnWidth Percent
}

// A Tick is a labelled place on an axis.
type Tick struct {
	At           Percent
	Label, Class string
}

// A Shape is an SVG path in a box of 100 by 100.
type Shape struct{ Class, Path string }

// A Dot is one value. Tip shows on hover; Label always does, on the side with more room.
type Dot struct {
	X, Y        Percent
	Over, Aside bool
	Tip, Label  string
}

var (
	//go:embed chart.tmpl
	source string
	svg    = template.Must(template.New("chart").Parse(source))
)

// SVG draws the chart, with a description for those who cannot see it.
func (c Chart) SVG(description string) (template.HTML, error) {
	var out strings.Builder
	err := svg.Execute(&out, struct {
		Chart
		Description string
	}{c, description})
	return template.HTML(out.String()), err
}

// ScaleY gives the chart a y axis from 0 to a round number above most, in at most
// that many steps, and returns where a value lies on it.
func (c *Chart) ScaleY(most, steps int) func(int) Percent {
	values := roundValues(most, steps)
	c.Top = values[len(values)-1]
	y := func(v int) Percent { return Percent(100 - 100*float64(v)/float64(c.Top)) }
	for _, v := range values {
		c.YTicks = append(c.YTicks, Tick{At: y(v), Label: label(v)})
	}
	return y
}

// roundValues returns round values from 0 to one above most, in at most that many steps.
func roundValues(most, steps int) (ticks []int) {
	step := 1
	for i := 0; step*steps <= most; i++ {
		step = []int{1, 2, 5}[i%3] * int(math.Pow10(i/3))
	}
	for v := 0; v <= most+step; v += step {
		ticks = append(ticks, v)
	}
	return ticks
}

// AddBar fills the next column with parts, from the bottom up. Each goes in the Shape of
// the same index. Call it once the chart has those, its ColumnWidth and its y axis.
func (c *Chart) AddBar(label string, parts ...int64) {
	width := float64(c.ColumnWidth)
	x, y := float64(len(c.Columns))*width, 100.0
	for i, height := range heights(parts, float64(c.Top)) {
		y -= height
		if height > 0 {
			c.Shapes[i].Path += fmt.Sprintf("M%.2f %.2fh%.2fv%.2fh-%.2[3]fz", x+width*0.1, y, width*0.8, height)
		}
	}
	c.Columns = append(c.Columns, Tick{At: Percent(x), Label: label})
}

// leastHeight keeps one refusal among a million requests visible.
const leastHeight = 1.5

// heights returns a bar's parts in percent of top. What the small ones gain by
// leastHeight the tallest gives up, as far as it can, so that the bar still ends at its total.
func heights(counts []int64, top float64) []float64 {
	parts, gained := make([]float64, len(counts)), 0.0
	for i, n := range counts {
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

// label writes a tick's value briefly.
func label(n int) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%gB", float64(n)/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%gM", float64(n)/1e6)
	case n >= 1e4:
		return fmt.Sprintf("%gk", float64(n)/1e3)
	default:
		return humanize.Comma(int64(n))
	}
}

// TimeTicks marks round times, up to that many. Every other one is minor, for a narrow window to hide.
func TimeTicks(start time.Time, total time.Duration, most int) []Tick {
	const day = 24 * time.Hour
	step, layout := (total/(7*day)/time.Duration(most)+1)*7*day, "2006-01-02"
	for _, round := range []struct {
		layout string
		steps  []time.Duration
	}{
		{"Jan 2", []time.Duration{14 * day, 7 * day, 2 * day}},
		{"Mon 2", []time.Duration{day}},
		{"Mon 15:04", []time.Duration{12 * time.Hour, 6 * time.Hour}},
		{"15:04", []time.Duration{3 * time.Hour, time.Hour, 30 * time.Minute, 10 * time.Minute, 5 * time.Minute, time.Minute}},
		{"15:04:05", []time.Duration{30 * time.Second, 10 * time.Second, 5 * time.Second, time.Second}},
	} {
		for _, s := range round.steps {
			if total <= time.Duration(most)*s {
				step, layout = s, round.layout
			}
		}
	}
	var ticks []Tick
	for t := start.UTC().Add(step - 1).Truncate(step); t.Before(start.Add(total - total/10)); t = t.Add(step) {
		ticks = append(ticks, Tick{
			At:    Percent(100 * t.Sub(start).Seconds() / total.Seconds()),
			Label: t.Format(layout),
			Class: []string{"major", "minor"}[len(ticks)%2],
		})
	}
	return ticks
}
