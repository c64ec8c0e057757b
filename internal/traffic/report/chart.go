package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	axis "github.com/weir/weir/internal/chart"
	"github.com/weir/weir/internal/traffic/calibrate"
)

// A percent places a mark from the left or top of its plot. Charts have no
// fixed width, so their text keeps its size in any window.
type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

// A chart is a plot with two axes.
type chart struct {
	Kind, Title, Caption string
	XTicks, YTicks       []tick
	Area                 string // a path in a box of 100 by 100
	Limits               []tick
	Dots                 []dot
}

type tick struct {
	At           percent
	Label, Class string
}

type dot struct {
	X, Y percent
	Over bool
	// Aside marks a caller with requests that are set aside.
	Aside bool
	// Tip shows on hover; Label always does, on the side with more room.
	Tip, Label string
}

// OnRight reports whether the dot is in the right half of its plot.
func (d dot) OnRight() bool { return d.X > 50 }

// scaleY gives the chart a y axis from 0 to a round number above most, and
// returns where a value lies on it.
func (c *chart) scaleY(most int) func(int) percent {
	ticks := axis.Ticks(most, 5)
	top := ticks[len(ticks)-1]
	y := func(v int) percent { return percent(100 - 100*float64(v)/float64(top)) }
	for _, v := range ticks {
		c.YTicks = append(c.YTicks, tick{At: y(v), Label: axis.Label(v)})
	}
	return y
}

// trafficChart draws requests over time, with a dot wherever some are refused.
func trafficChart(t calibrate.Timeline) *chart {
	if len(t.Requests) < 2 {
		return nil
	}
	step := time.Duration(t.StepSeconds) * time.Second
	c := &chart{
		Kind:    "traffic",
		Title:   "Traffic over time",
		Caption: "Requests per " + length(t.StepSeconds) + ", in UTC.",
		XTicks:  timeTicks(t.Start, step*time.Duration(len(t.Requests))),
	}
	y := c.scaleY(slices.Max(t.Requests))
	width := 100 / float64(len(t.Requests))
	var area strings.Builder
	for i, n := range t.Requests {
		fmt.Fprintf(&area, "V%.1fH%.2f", float64(y(n)), float64(i+1)*width)
	}
	c.Area = "M0 100" + area.String() + "V100Z"

	worst, most := 0, 0
	for i, n := range t.Refused {
		if n == 0 {
			continue
		}
		if n > most {
			worst, most = len(c.Dots), n
		}
		c.Dots = append(c.Dots, dot{
			X: percent((float64(i) + 0.5) * width), Y: y(t.Requests[i]), Over: true,
			Tip: fmt.Sprintf("%s: %s of %s refused", moment(t.Start.Add(step*time.Duration(i))), number(n), number(t.Requests[i])),
		})
	}
	if most > 0 {
		c.Dots[worst].Label = number(most) + " refused"
		c.Caption += " A dot marks where the limit refuses some."
	}
	return c
}

// length names a number of seconds, as it reads after "per".
func length(seconds int) string {
	n, unit := seconds, "second"
	switch {
	case seconds%86400 == 0:
		n, unit = seconds/86400, "day"
	case seconds%3600 == 0:
		n, unit = seconds/3600, "hour"
	case seconds%60 == 0:
		n, unit = seconds/60, "minute"
	}
	return strings.TrimPrefix(count(n, unit, unit+"s"), "1 ")
}

// timeTicks marks at most nine round times. A narrow window hides the minor ones.
func timeTicks(start time.Time, total time.Duration) []tick {
	const day = 24 * time.Hour
	step, layout := (total/(7*day)/8+1)*7*day, "2006-01-02"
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
			if total <= 8*s {
				step, layout = s, round.layout
			}
		}
	}
	var ticks []tick
	for t := start.UTC().Add(step - 1).Truncate(step); t.Before(start.Add(total - total/10)); t = t.Add(step) {
		ticks = append(ticks, tick{
			At:    percent(100 * t.Sub(start).Seconds() / total.Seconds()),
			Label: t.Format(layout),
			Class: []string{"major", "minor"}[len(ticks)%2],
		})
	}
	return ticks
}

// peakChart draws the busiest principals' peaks for period, highest first,
// against the limit. Rank is on a logarithmic scale, which gives the room to
// the few who matter.
func peakChart(e entry, period string) *chart {
	limit, peak := e.Sustained, func(p calibrate.PrincipalPeak) int { return p.Peak.Minute }
	if period == "second" {
		limit, peak = e.Burst, func(p calibrate.PrincipalPeak) int { return p.Peak.Second }
	}
	if limit == 0 || len(e.Busiest) == 0 {
		return nil
	}
	ranked := slices.SortedStableFunc(slices.Values(e.Busiest), func(a, b calibrate.PrincipalPeak) int {
		return cmp.Compare(peak(b), peak(a))
	})
	who := e.Who(e.Principals)
	if len(ranked) < e.Principals {
		who = "the busiest " + number(len(ranked)) + " of " + who
	}
	c := &chart{Kind: "peaks", Title: "Peaks in a " + period, Caption: "The fullest " + period + " of " + who + ", by rank."}
	if slices.ContainsFunc(ranked, func(p calibrate.PrincipalPeak) bool { return p.SetAside }) {
		c.Caption += " A ring is one who is set aside."
	}
	y := c.scaleY(max(limit, peak(ranked[0])))
	x := func(rank int) percent {
		return percent(3 + 94*math.Log(float64(rank))/math.Log(float64(max(len(ranked), 2))))
	}
	for _, rank := range []int{1, 3, 10, 30, 100, 300} {
		if rank <= len(ranked) {
			c.XTicks = append(c.XTicks, tick{At: x(rank), Label: number(rank)})
		}
	}
	c.Limits = []tick{{At: y(limit), Label: "limit " + number(limit)}}
	// The policy's own limit is drawn where it is on the plot, and the labels do not collide.
	if was := e.currentPer(period); was > 0 && y(was) >= 0 && math.Abs(float64(y(was)-y(limit))) > 10 {
		c.Limits = append(c.Limits, tick{At: y(was), Label: "was " + number(was), Class: "was"})
	}
	for i, p := range ranked {
		c.Dots = append(c.Dots, dot{X: x(i + 1), Y: y(peak(p)), Over: peak(p) > limit, Aside: p.SetAside, Tip: cut(p.Name(), 200) + ": " + number(peak(p))})
	}
	c.Dots[0].Label = number(peak(ranked[0]))
	return c
}

// A priceChart is a bar for each candidate limit, as long as what it refuses.
type priceChart struct {
	Period string
	Bars   []priceBar
}

type priceBar struct {
	calibrate.Price
	Width, OrdinaryWidth percent
}

func priceCharts(e entry) []priceChart {
	var charts []priceChart
	for _, period := range e.pricedPeriods() {
		c, most := priceChart{Period: period}, 1
		prices := e.PricesPer(period)
		for _, p := range prices {
			most = max(most, p.Refused)
		}
		for _, p := range prices {
			c.Bars = append(c.Bars, priceBar{p, barWidth(p.Refused, most), barWidth(p.OrdinaryRefused, most)})
		}
		if len(c.Bars) > 0 {
			charts = append(charts, c)
		}
	}
	return charts
}

// barWidth never makes some look like none.
func barWidth(n, most int) percent {
	if n == 0 {
		return 0
	}
	return max(1, percent(100*float64(n)/float64(most)))
}

// A comparison is one limit per minute, ours or published, on a logarithmic scale.
type comparison struct {
	calibrate.Published
	Ours  bool
	Width percent
}

func comparisons(published []calibrate.Published, all []entry) []comparison {
	var rows []comparison
	for _, p := range published {
		rows = append(rows, comparison{Published: p})
	}
	for _, e := range all {
		if e.Place() != "" {
			rows = append(rows, comparison{Published: calibrate.Published{Name: e.Name, PerMinute: e.Sustained, Scope: "recommended here"}, Ours: true})
		}
	}
	slices.SortStableFunc(rows, func(a, b comparison) int { return cmp.Compare(a.PerMinute, b.PerMinute) })
	for i, row := range rows {
		rows[i].Width = percent(100 * math.Log1p(float64(row.PerMinute)) / math.Log1p(float64(rows[len(rows)-1].PerMinute)))
	}
	return rows
}
