package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/chart"
	"github.com/weir/weir/internal/traffic/calibrate"
)

// A figure is a chart with its words.
type figure struct {
	chart.Chart
	Kind, Title, Caption string
}

// trafficChart draws requests over time, with a dot wherever some are refused.
func trafficChart(t calibrate.Timeline) *figure {
	if len(t.Requests) < 2 {
		return nil
	}
	step := time.Duration(t.StepSeconds) * time.Second
	c := &figure{
		Kind:    "traffic",
		Title:   "Traffic over time",
		Caption: "Requests per " + calibrate.PeriodName(weir.Limit{Period: step}) + ", in UTC.",
	}
	c.XTicks = chart.TimeTicks(t.Start, step*time.Duration(len(t.Requests)), 8)
	y := c.ScaleY(slices.Max(t.Requests), 5)
	width := 100 / float64(len(t.Requests))
	var area strings.Builder
	for i, n := range t.Requests {
		fmt.Fprintf(&area, "V%.1fH%.2f", float64(y(n)), float64(i+1)*width)
	}
	c.Shapes = []chart.Shape{{Class: "area", Path: "M0 100" + area.String() + "V100Z"}}

	worst, most := 0, 0
	for i, n := range t.Refused {
		if n == 0 {
			continue
		}
		if n > most {
			worst, most = len(c.Dots), n
		}
		c.Dots = append(c.Dots, chart.Dot{
			X: chart.Percent((float64(i) + 0.5) * width), Y: y(t.Requests[i]), Over: true,
			Tip: fmt.Sprintf("%s: %s of %s refused", moment(t.Start.Add(step*time.Duration(i))), number(n), number(t.Requests[i])),
		})
	}
	if most > 0 {
		c.Dots[worst].Label = number(most) + " refused"
		c.Caption += " A dot marks where the limit refuses some."
	}
	return c
}

// peakChart draws the busiest principals' peaks for period, highest first,
// against the limit. Rank is on a logarithmic scale, which gives the room to
// the few who matter.
func peakChart(e entry, period string) *figure {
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
	c := &figure{Kind: "peaks", Title: "Peaks in a " + period, Caption: "The fullest " + period + " of " + who + ", by rank."}
	if slices.ContainsFunc(ranked, func(p calibrate.PrincipalPeak) bool { return p.SetAside }) {
		c.Caption += " A ring is one who is set aside."
	}
	y := c.ScaleY(max(limit, peak(ranked[0])), 5)
	x := func(rank int) chart.Percent {
		return chart.Percent(3 + 94*math.Log(float64(rank))/math.Log(float64(max(len(ranked), 2))))
	}
	for _, rank := range []int{1, 3, 10, 30, 100, 300} {
		if rank <= len(ranked) {
			c.XTicks = append(c.XTicks, chart.Tick{At: x(rank), Label: number(rank)})
		}
	}
	c.Limits = []chart.Tick{{At: y(limit), Label: "limit " + number(limit)}}
	// The policy's own limit is drawn where it is on the plot, and the labels do not collide.
	if was := e.currentPer(period); was > 0 && y(was) >= 0 && math.Abs(float64(y(was)-y(limit))) > 10 {
		c.Limits = append(c.Limits, chart.Tick{At: y(was), Label: "was " + number(was), Class: "was"})
	}
	for i, p := range ranked {
		c.Dots = append(c.Dots, chart.Dot{X: x(i + 1), Y: y(peak(p)), Over: peak(p) > limit, Aside: p.SetAside, Tip: cut(p.Name(), 200) + ": " + number(peak(p))})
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
	Width, OrdinaryWidth chart.Percent
}

func newPriceChart(prices []calibrate.Price) priceChart {
	c := priceChart{Period: prices[0].Period}
	most := slices.MaxFunc(prices, func(a, b calibrate.Price) int { return a.Refused - b.Refused }).Refused
	for _, p := range prices {
		c.Bars = append(c.Bars, priceBar{p, barWidth(p.Refused, most), barWidth(p.OrdinaryRefused, most)})
	}
	return c
}

// barWidth never makes some look like none.
func barWidth(n, most int) chart.Percent {
	if n == 0 {
		return 0
	}
	return max(1, chart.Percent(100*float64(n)/float64(most)))
}

// A comparison is one limit per minute, ours or published, on a logarithmic scale.
type comparison struct {
	calibrate.Published
	Ours  bool
	Width chart.Percent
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
		rows[i].Width = chart.Percent(100 * math.Log1p(float64(row.PerMinute)) / math.Log1p(float64(rows[len(rows)-1].PerMinute)))
	}
	return rows
}
