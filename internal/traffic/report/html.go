package report

import (
	"bytes"
	_ "embed" // for the page and its style
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/weir/weir/internal/chart"
	"github.com/weir/weir/internal/traffic/calibrate"
	"github.com/weir/weir/internal/traffic/endpoints"
)

var (
	//go:embed report.html
	pageSource string
	//go:embed report.css
	pageStyle string
)

// So many of each list are in view, and the rest are behind a click.
const (
	shownOutliers  = 25
	shownAside     = 8
	shownEndpoints = 20
	shownRefused   = 10
	shownDays      = 31
)

// maxPolicy is the size of the largest policy that a report repeats for each tighter limit.
const maxPolicy = 100 << 10

// A folded list has the first of its items in view.
type folded[T any] struct{ Shown, Rest []T }

func fold[T any](all []T, shown int) folded[T] {
	shown = min(shown, len(all))
	return folded[T]{all[:shown], all[shown:]}
}

// A refusedList is those whom some limits refuse. Unlisted are too many to keep.
type refusedList struct {
	folded[calibrate.CallerRefusals]
	Unlisted int
}

func refusedBy(c calibrate.Cost) refusedList {
	return refusedList{fold(c.Most, shownRefused), c.PrincipalsRefused - len(c.Most)}
}

type page struct {
	*calibrate.Result
	Verdict     verdict
	Span        string
	Style       template.CSS
	Sections    []section
	Comparisons []comparison
	Aside       folded[calibrate.AsideCaller]
	// Top and MoreEndpoints are the first of the Endpoints, and the rest.
	Top, MoreEndpoints endpointTable
}

type endpointTable struct {
	Rows  []endpoints.Endpoint
	Timed bool
}

// A section has charts only where there is traffic enough to draw.
type section struct {
	entry
	Traffic     *figure
	Peaks       []*figure
	PriceCharts []priceChart
	Listed      folded[calibrate.Outlier]
	Setters     []setter
	// DayBars are the latest days', and EarlierDays the rest.
	DayBars, EarlierDays []dayBar
	// TighterPolicy is the whole file with the tighter limit, if that can be written.
	TighterPolicy string
}

// HTML writes the report as one document that runs no script and loads nothing.
// policy is what [Policy] has made of r, or nil.
func HTML(w io.Writer, r *calibrate.Result, policy []byte) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"number":    number,
		"count":     count,
		"share":     share,
		"moment":    moment,
		"per":       per,
		"peak":      peakText,
		"setAside":  setAsideText,
		"refusedBy": refusedBy,
		"exclude":   excludeFlag,
		"millis":    millis,
		"fraction":  func(f *float64) string { return share(int(*f*1e6), 1e6) },
		"width":     func(f *float64) chart.Percent { return barWidth(int(*f*1e6), 1e6) },
		"cut":       cut,
		"minus":     func(a, b int) int { return a - b },
		"limits":    func(s string) []string { return strings.SplitAfter(s, ";") },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	all := entries(r)
	p := page{Result: r, Verdict: judge(r, all), Span: span(r), Style: template.CSS(pageStyle), Comparisons: comparisons(r.Published, all)}
	for _, e := range all {
		s := newSection(e)
		if e.Tighter != nil && policy != nil && len(policy) <= maxPolicy {
			if tighter, err := tighterPolicy(policy, r, e.Finding); err == nil {
				s.TighterPolicy = string(tighter)
			}
		}
		p.Sections = append(p.Sections, s)
	}
	p.Aside = fold(r.SetAside.Callers, shownAside)
	busiest := fold(r.Endpoints, shownEndpoints)
	timed := len(r.Endpoints) > 0 && r.Endpoints[0].TimeShare != nil
	p.Top, p.MoreEndpoints = endpointTable{busiest.Shown, timed}, endpointTable{busiest.Rest, timed}
	return t.Execute(w, p)
}

func newSection(e entry) section {
	s := section{entry: e, Listed: fold(e.Outliers, shownOutliers), Setters: setters(e.SetBy)}
	days := dayBars(e.HoldOut)
	earlier := max(len(days)-shownDays, 0)
	s.EarlierDays, s.DayBars = days[:earlier], days[earlier:]
	// A limit that was not measured still needs its evidence if it refuses anyone.
	if !e.Measured() && e.Refused == 0 {
		return s
	}
	s.Traffic = trafficChart(e.Timeline)
	for _, prices := range e.pricesByPeriod() {
		s.PriceCharts = append(s.PriceCharts, newPriceChart(prices))
	}
	for _, period := range []string{"minute", "second"} {
		if c := peakChart(e, period); c != nil {
			s.Peaks = append(s.Peaks, c)
		}
	}
	return s
}

// A setter is a caller, and the counts that it set.
type setter struct {
	calibrate.Caller
	Peaks []calibrate.Episode
}

func setters(episodes []calibrate.Episode) (all []setter) {
	for _, e := range episodes {
		i := slices.IndexFunc(all, func(s setter) bool { return s.Name() == e.Name() })
		if i < 0 {
			i, all = len(all), append(all, setter{Caller: e.Caller})
		}
		all[i].Peaks = append(all[i].Peaks, e)
	}
	return all
}

type dayBar struct {
	calibrate.HeldDay
	Width chart.Percent
}

func dayBars(h *calibrate.HoldOut) (bars []dayBar) {
	if h == nil {
		return nil
	}
	days, most := h.Days, 1
	for _, d := range days {
		most = max(most, d.Count)
	}
	for _, d := range days {
		bars = append(bars, dayBar{d, barWidth(d.Count, most)})
	}
	return bars
}

// IsHTML reports whether file starts as a document from HTML does.
func IsHTML(file io.Reader) bool {
	head, err := io.ReadAll(io.LimitReader(file, 256))
	return err == nil && bytes.Contains(head, []byte(`<meta name="generator" content="weir calibrate">`))
}
