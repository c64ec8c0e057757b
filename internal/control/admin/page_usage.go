package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/chart"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/ledger"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/keypart"
)

const month, year = algorithm.Month * time.Millisecond, algorithm.Year * time.Millisecond

// usageData is one budget's ledger over a span: all of its keys, or else one.
type usageData struct {
	ledger.Question
	// Of is nil for a budget that the policy no longer meters.
	Of               *weir.BudgetInfo
	Zone             string
	Budgets, Periods []choice
	Before, After    choice
	// Downloads are links to the CSV, in each of its forms.
	Downloads []choice
	// Partial says why the totals lack something, if they do.
	Partial string

	ledger.Ranking
	Rows  []usageRow
	Pager pager
	// HasQuotas is set if any of the rows is in the open period of one.
	HasQuotas bool

	// These are for one key.
	Name, All, Left string
	Days            *chart.Chart
	Models          []ledger.Total
}

type usageRow struct {
	ledger.Ranked
	Link string
}

// Allowed returns the row's quota, or 0.
func (r usageRow) Allowed() int64 { return *cmp.Or(r.Quota, new(int64)) }

// pageQuestion is usageQuestion with what only the page and its CSV take.
func (c *call) pageQuestion(budget string) (ledger.Question, error) {
	q, err := c.usageQuestion(budget)
	q.Search, q.Key = c.search(), c.query("key")
	switch {
	case len(q.Search) > keypart.MaxValue:
		return q, invalid("a search has at most %d bytes", keypart.MaxValue)
	case strings.ContainsFunc(q.Key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return q, invalid("that is not a key of the ledger")
	}
	return q, err
}

func (c *call) usagePage() (view, error) {
	names, err := c.ledgerNames()
	if err != nil || len(names) == 0 {
		return view{Page: "usage", Title: "Usage"}, err
	}
	data := &usageData{Zone: c.file.Zone().String()}
	v := view{Page: "usage", Title: "Usage", Data: data}
	data.Question, err = c.pageQuestion(cmp.Or(c.query("budget"), names[0]))
	data.Of = c.metered(data.Budget)
	for _, name := range names {
		data.Budgets = append(data.Budgets, choice{c.link("budget", name, "key", "", "page", ""), name, name == data.Budget})
	}
	if err != nil {
		data.Span = ledger.Span{Since: c.query("since"), Until: c.query("until")} // what was typed stays in its form
		return v, err
	}
	if data.Ranking, err = c.Ledger.Rank(c.ctx, data.Question); err != nil {
		return v, err
	}
	if data.Keys == 0 && !slices.Contains(names, data.Budget) {
		return v, c.notMetered(data.Budget)
	}
	if partial, ok := errors.AsType[*ledger.PartialError](c.Ledger.CheckWhole(c.ctx, data.Budget, data.Span)); ok {
		data.Partial = partial.Error()
	}
	c.addUsageLinks(data)
	place := database.PlaceOf(c.pageNumber("page"), pageSize, int64(len(data.Top)))
	data.Pager = c.pager("page", "key", place)
	from, to := place.Bounds()
	for _, r := range data.Top[from:to] {
		data.Rows = append(data.Rows, usageRow{r, c.link("budget", data.Budget, "key", cmp.Or(r.Stored, ledger.Everyone), "search", "", "page", "")})
		data.HasQuotas = data.HasQuotas || r.Open.Name != ""
	}
	if data.Key != "" {
		err = c.addKeyUsage(data)
	}
	return v, err
}

// ledgerNames returns the policy's metered budgets, and then the others that the ledger has.
func (c *call) ledgerNames() (names []string, err error) {
	names = c.meteredNames()
	kept, err := c.Ledger.Budgets(c.ctx)
	for _, name := range kept {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, err
}

func (c *call) addUsageLinks(data *usageData) {
	zone := c.file.Zone()
	now := time.Now().In(zone)
	to := func(span ledger.Span, label string) choice {
		return choice{c.link("period", span.Name, "since", "", "until", "", "page", ""), label, span == data.Span}
	}
	labels := map[time.Duration]string{time.Hour: "This hour", 24 * time.Hour: "Today", week: "This week"}
	if data.Of != nil {
		for _, unit := range slices.Backward(data.Of.QuotaPeriods) {
			if labels[unit] != "" {
				data.Periods = append(data.Periods, to(ledger.PeriodAt(unit, now), labels[unit]))
			}
		}
	}
	thisMonth := ledger.PeriodAt(month, now)
	data.Periods = append(data.Periods, to(thisMonth, "This month"), to(thisMonth.Beside(-1, zone), "Last month"), to(ledger.PeriodAt(year, now), "This year"))
	before, after := data.Span.Beside(-1, zone), data.Span.Beside(1, zone)
	data.Before, data.After = to(before, spanName(before)), to(after, spanName(after))

	download := func(by, label string) {
		link := linkTo("/usage.csv", url.Values{}, "budget", data.Budget, "period", data.Span.Name, "search", data.Search, "key", data.Key, "by", by)
		data.Downloads = append(data.Downloads, choice{Link: link, Label: label})
	}
	download("", "Download CSV")
	download(ledger.ByDay, "CSV by day")
	if data.Of != nil && data.Of.ReadsTokens {
		download(ledger.ByModel, "CSV by model")
	}
}

// spanName is such as "December 2026".
func spanName(s ledger.Span) string {
	const day = "2 Jan 2006"
	switch first, last := s.Dates(); {
	case s.Unit == month:
		return first.Format("January 2006")
	case s.Unit == year || s.Unit == time.Hour:
		return s.Name
	case first.Equal(last):
		return first.Format(day)
	default:
		return first.Format(day) + " to " + last.Format(day)
	}
}

// addKeyUsage adds one key's days, and its models.
func (c *call) addKeyUsage(data *usageData) (err error) {
	key := database.ParseKey(data.Key)
	data.Name, data.All = key.String(), c.link("key", "")
	if data.Of != nil {
		data.Left = keyLink(data.Budget, key) + "&raise=quota"
	}
	q := data.Question
	if data.Of != nil && data.Of.ReadsTokens {
		q.By = ledger.ByModel
		if data.Models, _, err = c.Ledger.Totals(c.ctx, q); err != nil {
			return err
		}
	}
	if first, _ := q.Span.Dates(); q.Span.Days() == 1 {
		q.Span = ledger.PeriodAt(month, first) // one day makes no chart
	}
	q.By = ledger.ByDay
	days, _, err := c.Ledger.Totals(c.ctx, q)
	if len(days) > 0 {
		data.Days = daysChart(q.Span, days)
	}
	return err
}

func daysChart(span ledger.Span, totals []ledger.Total) *chart.Chart {
	used, most := map[string]int64{}, int64(0)
	for _, t := range totals {
		used[t.Day], most = t.Used, max(most, t.Used)
	}
	first, _ := span.Dates()
	c := &chart.Chart{XTicks: chart.TimeTicks(first, time.Duration(span.Days())*24*time.Hour, min(5, span.Days())), ColumnWidth: 100 / chart.Percent(span.Days()), Shapes: []chart.Shape{{Class: "allowed"}}}
	for i := range c.XTicks {
		c.XTicks[i].At += c.ColumnWidth / 2 // under the day's bar
	}
	c.ScaleY(int(most), 4)
	for i := range span.Days() {
		day := first.AddDate(0, 0, i)
		n := used[day.Format(time.DateOnly)]
		c.AddBar(day.Format("2 Jan 2006")+": "+number(n), n)
	}
	return c
}

// csvName keeps a file with some of the keys from being taken for one with all.
func csvName(q ledger.Question) string {
	words := strings.Fields("usage " + q.Budget + " " + q.Span.Name + " " + q.By)
	switch {
	case q.Key != "":
		words = append(words, "one-key")
	case q.Search != "":
		words = append(words, "search")
	}
	return strings.Join(words, "-") + ".csv"
}

// usageCSV has what weir app usage --csv prints.
func (c *call) usageCSV() (view, error) {
	q, err := c.pageQuestion(c.query("budget"))
	if err != nil {
		return view{}, err
	}
	q.Size = 1000
	page, err := c.totals(q)
	if err != nil {
		return view{}, err
	}
	c.startFile(csvName(q), "text/csv")
	fmt.Fprint(c.w, "\ufeff") // without a byte order mark, Excel does not read the names as UTF-8
	out := ledger.NewCSV(c.w, q.By)
	err = out.Write(page.Parts, page.Tokens, page.Items)
	for err == nil && page.Next != "" {
		q.After = page.Next
		page.Items, page.Next, err = c.Ledger.Totals(c.ctx, q)
		if err == nil {
			err = out.Write(page.Parts, page.Tokens, page.Items)
		}
	}
	if err != nil {
		c.logFailure(err)
		panic(http.ErrAbortHandler) // the connection is cut, so that part of a file cannot pass for all of it
	}
	return view{}, nil
}
