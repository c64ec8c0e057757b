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

// These keep the report readable; --json has them all.
const (
	maxListedOutliers  = 25
	maxListedAside     = 8
	maxListedEndpoints = 20
)

type page struct {
	*calibrate.Result
	Verdict     verdict
	Span        string
	Style       template.CSS
	Sections    []section
	Comparisons []comparison
	// Shown have their evidence in view, and Folded are behind a click.
	Shown, Folded []calibrate.AsideCaller
	Top           []endpoints.Endpoint
	Timed         bool
}

// A section has charts only where there is traffic enough to draw.
type section struct {
	entry
	Traffic      *figure
	Peaks        []*figure
	PriceCharts  []priceChart
	Listed       []calibrate.Outlier
	MoreOutliers int
	Setters      []setter
	DayBars      []dayBar
}

// Entry is for the functions that take one.
func (s section) Entry() entry { return s.entry }

// HTML writes the report as one document that runs no script and loads nothing.
func HTML(w io.Writer, r *calibrate.Result) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"number":   number,
		"count":    count,
		"share":    share,
		"moment":   moment,
		"per":      per,
		"peak":     peakText,
		"setAside": func(a calibrate.SetAside) string { return setAsideText(&a) },
		"holdOut":  holdOutText,
		"madeUpBy": madeUpByText,
		"tighter":  tighterText,
		"quota":    quotaText,
		"inForce":  inForceText,
		"exclude":  excludeFlag,
		"millis":   millis,
		"fraction": func(f *float64) string { return share(int(*f*1e6), 1e6) },
		"width":    func(f *float64) chart.Percent { return barWidth(int(*f*1e6), 1e6) },
		"cut":      cut,
		"minus":    func(a, b int) int { return a - b },
		"limits":   func(s string) []string { return strings.SplitAfter(s, ";") },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	all := entries(r)
	p := page{Result: r, Verdict: judge(r, all), Span: span(r), Style: template.CSS(pageStyle), Comparisons: comparisons(r.Published, all)}
	for _, e := range all {
		p.Sections = append(p.Sections, newSection(e))
	}
	shown := min(len(r.SetAside.Callers), maxListedAside)
	p.Shown, p.Folded = r.SetAside.Callers[:shown], r.SetAside.Callers[shown:min(len(r.SetAside.Callers), 500)]
	p.Top = r.Endpoints[:min(len(r.Endpoints), maxListedEndpoints)]
	p.Timed = len(p.Top) > 0 && p.Top[0].TimeShare != nil
	return t.Execute(w, p)
}

func newSection(e entry) section {
	s := section{entry: e, Listed: e.Outliers[:min(len(e.Outliers), maxListedOutliers)]}
	s.MoreOutliers = len(e.Outliers) - len(s.Listed)
	s.Setters, s.DayBars = setters(e.SetBy), dayBars(e.HoldOut)
	// A limit that was not measured still needs its evidence if it refuses anyone.
	if !e.Measured() && e.Refused == 0 {
		return s
	}
	s.Traffic, s.PriceCharts = trafficChart(e.Timeline), priceCharts(e)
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

// dayBars has the last month's.
func dayBars(h *calibrate.HoldOut) (bars []dayBar) {
	if h == nil {
		return nil
	}
	days, most := h.Days[max(len(h.Days)-31, 0):], 1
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
