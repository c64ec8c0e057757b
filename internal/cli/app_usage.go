package cli

import (
	"cmp"
	"encoding/csv"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/client"
	"github.com/weir/weir/internal/control/ledger"
)

type appUsageCmd struct {
	Budget  string `required:"" placeholder:"NAME" help:"The category or budget."`
	Period  string `placeholder:"2026-12" help:"Or 2026, 2026-W52, 2026-12-26 or 2026-12-26T09. Default: the present one of its longest quota, or this month."`
	Since   string `placeholder:"DATE" help:"The first day, in place of a period."`
	Until   string `placeholder:"DATE" help:"The last day (default: today)."`
	By      string `placeholder:"day|model" help:"Split each key's total."`
	Partial bool   `help:"List what this database has, even if it is known to lack some of the ledger."`
	CSV     bool   `name:"csv" help:"Print CSV, with a column for each part of the key. A ' goes before what a spreadsheet would take for a formula, or change."`
}

func (c *appUsageCmd) Run(s *session) error {
	c.By = strings.ToLower(strings.TrimSpace(c.By))
	path := client.Path("usage")
	query := url.Values{"budget": {c.Budget}, "period": {c.Period}, "since": {c.Since}, "until": {c.Until}, "by": {c.By}, "partial": {strconv.FormatBool(c.Partial)}}
	switch {
	case c.CSV && s.json:
		return usageError(errors.New("give --csv or --json"))
	case c.CSV:
		return c.printCSV(s, path, query)
	case c.By == ledger.ByModel:
		return printer[ledger.Total]{"PERIOD\tMODEL\tUSED\tINPUT\tCACHED\tOUTPUT\tESTIMATED\tKEY", func(t ledger.Total) []any {
			return []any{t.Period, t.Model, t.Used, t.Input, t.Cached, t.Output, t.Estimated, t.Key}
		}}.list(s, path, query)
	default:
		return printer[ledger.Total]{"PERIOD\tUSED\tQUOTA\tKEY", func(t ledger.Total) []any {
			return []any{cmp.Or(t.Day, t.Period), t.Used, quotaText(t), t.Key}
		}}.list(s, path, query)
	}
}

func quotaText(t ledger.Total) string {
	if t.Quota == nil {
		return ""
	}
	return strconv.FormatInt(*t.Quota, 10)
}

// printCSV holds one page at a time.
func (c *appUsageCmd) printCSV(s *session, path string, query url.Values) error {
	out := csv.NewWriter(s.env.Stdout)
	var columns []usageColumn
	for query.Set("limit", "1000"); ; {
		var page admin.Usage
		if err := s.do(http.MethodGet, path+"?"+query.Encode(), nil, &page); err != nil {
			return err
		}
		var rows [][]string
		if columns == nil {
			columns = c.columns(&page)
			rows = append(rows, cells(columns, func(column usageColumn) string { return column.name }))
		}
		for _, t := range page.Items {
			t.Tokens = cmp.Or(t.Tokens, new(weir.Tokens))
			rows = append(rows, cells(columns, func(column usageColumn) string { return column.of(t) }))
		}
		if err := out.WriteAll(rows); err != nil || page.Next == "" {
			return err
		}
		query.Set("after", page.Next)
	}
}

type usageColumn struct {
	name string
	of   func(ledger.Total) string
}

func cells(columns []usageColumn, cell func(usageColumn) string) (row []string) {
	for _, column := range columns {
		row = append(row, cell(column))
	}
	return row
}

// columns never depend on what has been served, so that a program can rely on them.
func (c *appUsageCmd) columns(page *admin.Usage) []usageColumn {
	number := func(name string, of func(ledger.Total) int64) usageColumn {
		return usageColumn{name, func(t ledger.Total) string { return strconv.FormatInt(of(t), 10) }}
	}
	all := []usageColumn{{"budget", func(t ledger.Total) string { return t.Budget }}, {"period", func(t ledger.Total) string { return t.Period }}}
	switch c.By {
	case ledger.ByDay:
		all = append(all, usageColumn{"day", func(t ledger.Total) string { return t.Day }})
	case ledger.ByModel:
		all = append(all, usageColumn{"model", func(t ledger.Total) string { return spreadsheetText(t.Model) }})
	}
	parts := page.Parts
	for _, part := range parts {
		all = append(all, usageColumn{part, func(t ledger.Total) string { return spreadsheetText(t.Parts[part]) }})
	}
	all = append(all, number("used", func(t ledger.Total) int64 { return t.Used }), usageColumn{"quota", quotaText})
	if page.Tokens || c.By == ledger.ByModel {
		all = append(all,
			number("input", func(t ledger.Total) int64 { return t.Input }), number("cached", func(t ledger.Total) int64 { return t.Cached }),
			number("output", func(t ledger.Total) int64 { return t.Output }), number("estimated", func(t ledger.Total) int64 { return t.Estimated }))
	}
	// It has a stand-in, and the whole of any other key that the columns cannot hold, such as a keyless caller's.
	return append(all, usageColumn{"principal", func(t ledger.Total) string {
		for part := range t.Parts {
			if !slices.Contains(parts, part) {
				return spreadsheetText(cmp.Or(t.Parts["principal"], t.Key))
			}
		}
		return ""
	}})
}

var (
	// notText matches the start of a formula, the mark itself, and what looks like a number or a date.
	notText = regexp.MustCompile(`^[\t\r\n]|^[\s\p{Z}]*[-=+@'＝＋－＠]|^[\d\s.,:/eE%+-]*\d[\d\s.,:/eE%+-]*$`)
	// unchanged matches those among them that a spreadsheet shows as they are written.
	unchanged = regexp.MustCompile(`^(?:[1-9]\d{0,10}|\d+(?:\.\d+){3})$`)
)

// spreadsheetText marks a caller's text that a spreadsheet would run or alter.
func spreadsheetText(text string) string {
	if notText.MatchString(text) && !unchanged.MatchString(text) {
		return "'" + text
	}
	return text
}
