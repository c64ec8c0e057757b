package report

import (
	"bytes"
	_ "embed" // for the page and its style
	"html/template"
	"io"
	"strings"

	"github.com/weir/weir/internal/traffic/calibrate"
)

var (
	//go:embed report.html
	pageSource string
	//go:embed report.css
	pageStyle string
)

// maxListedOutliers keeps a section readable; --json has them all.
const maxListedOutliers = 25

type page struct {
	*calibrate.Result
	Verdict     verdict
	Span        string
	Style       template.CSS
	Sections    []section
	Comparisons []comparison
}

// A section has charts only where there is traffic enough to draw.
type section struct {
	entry
	Traffic      *chart
	Peaks        []*chart
	PriceCharts  []priceChart
	Listed       []calibrate.Outlier
	MoreOutliers int
}

// HTML writes the report as one document that runs no script and loads nothing.
func HTML(w io.Writer, r *calibrate.Result) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"number": number,
		"count":  count,
		"share":  share,
		"moment": moment,
		"limits": func(s string) []string { return strings.SplitAfter(s, ";") },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	all := entries(r)
	p := page{Result: r, Verdict: judge(r, all), Span: span(r), Style: template.CSS(pageStyle), Comparisons: comparisons(r.Published, all)}
	for _, e := range all {
		p.Sections = append(p.Sections, newSection(e))
	}
	return t.Execute(w, p)
}

func newSection(e entry) section {
	s := section{entry: e, Listed: e.Outliers[:min(len(e.Outliers), maxListedOutliers)]}
	s.MoreOutliers = len(e.Outliers) - len(s.Listed)
	// A limit that was not measured still needs its evidence if it refuses anyone.
	if !e.Measured() && e.Refused == 0 {
		return s
	}
	s.Traffic, s.PriceCharts = trafficChart(e.Timeline), priceCharts(e)
	for _, period := range periods {
		if c := peakChart(e, period); c != nil {
			s.Peaks = append(s.Peaks, c)
		}
	}
	return s
}

// IsHTML reports whether file starts as a document from HTML does.
func IsHTML(file io.Reader) bool {
	head, err := io.ReadAll(io.LimitReader(file, 256))
	return err == nil && bytes.Contains(head, []byte(`<meta name="generator" content="weir calibrate">`))
}
