package admin

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/history"
)

// A card is one budget on the overview.
type card struct {
	Series string
	// BudgetInfo is zero for requests with no category, and for a budget that the policy no longer has.
	weir.BudgetInfo
	Timeline *history.Timeline // nil without requests
	// Learning is set under "weir serve --learn", whose budgets are in shadow but have no limits to review.
	Learning bool
}

// A choice is one of some links, of which one may be the current page.
type choice struct {
	Link, Label string
	Current     bool
}

type overviewData struct {
	Spans   []choice
	Counted bool // the history could be read
	Since   time.Time
	Total   history.Counts
	// Categories add up to Total, together with what the edge refuses. Others
	// are the named budgets and the edge, which count the same requests again.
	Categories, Others []card
	// Idle is how many cards with no requests are left out. The link Every has them.
	Idle        int64
	Every       string
	MostRefused shortList
}

func (c *call) overviewPage() (view, error) {
	span, err := c.span()
	if err != nil {
		return view{}, err
	}
	period := history.Listed(span)
	data := &overviewData{Since: period.Since, Every: c.link("every", "true")}
	for _, s := range []struct {
		hours int
		label string
	}{{1, "Hour"}, {24, "Day"}, {7 * 24, "Week"}, {30 * 24, "30 days"}} {
		data.Spans = append(data.Spans, choice{"/?hours=" + strconv.Itoa(s.hours), s.label, s.hours == int(span.Hours())})
	}

	// The page matters most when something is down, so it does without history.
	var (
		traffic map[string]*history.Timeline
		refused history.Refusals
	)
	if c.hasHistory() {
		traffic, err = c.History.Traffic(c.ctx, period)
		if err == nil {
			refused, err = c.History.Refused(c.ctx, period, 1, fitBesideChart)
		}
		data.Counted = err == nil
		if err != nil {
			traffic = nil
			c.logFailure(err)
		}
	}
	c.addCards(data, traffic)
	data.MostRefused = newShortList("Refused", refused.Items, refused.Place.Total, data.Total.Refused, "/refused?hours="+strconv.Itoa(int(span.Hours())))
	return view{Page: "overview", Title: "Overview", Data: data}, nil
}

// addCards adds one for each budget, and for all other traffic, and works out the totals.
func (c *call) addCards(data *overviewData, traffic map[string]*history.Timeline) {
	add := func(series string, b weir.BudgetInfo) {
		t := traffic[series]
		delete(traffic, series)
		if _, budget := history.SplitSeries(series); budget != "" || series == history.Edge {
			data.Others = append(data.Others, card{series, b, t, c.file.Learns})
			if series == history.Edge && t != nil {
				data.Total.Refused += t.Total.Refused // those alone reach no category
			}
			return
		}
		data.Categories = append(data.Categories, card{series, b, t, c.file.Learns})
		if t != nil {
			data.Total = data.Total.Plus(t.Total)
		}
	}
	const mostIdle = 50 // cards, since Envoy's files can have thousands of rules
	shown := c.file.Shown()
	for _, kind := range []weir.BudgetKind{weir.CategoryBudget, weir.NamedBudget, weir.EdgeBudget} {
		for i, b := range shown {
			switch series := history.SeriesOf(&b); {
			case b.Kind != kind:
			case len(data.Categories)+len(data.Others) < mostIdle || traffic[series] != nil || i < len(c.file.Budgets) || c.query("every") != "":
				add(series, b)
			default:
				data.Idle++
			}
		}
	}
	for _, series := range slices.Sorted(maps.Keys(traffic)) {
		add(series, weir.BudgetInfo{})
	}
}

// queuesPage lists everyone who is using a resource, where other pages have the busiest few.
func (c *call) queuesPage() (view, error) {
	return view{Page: "queues", Title: "Queues", Data: c.Node.Status(mostKeys)}, nil
}
