package ledger

import (
	"cmp"
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strconv"

	"github.com/weir/weir"
)

// A CSV writes totals a page at a time, for a program or a spreadsheet.
type CSV struct {
	out     *csv.Writer
	by      string
	columns []column // nil until the header has been written
}

// NewCSV returns one for totals that are split ByDay, ByModel or not at all.
func NewCSV(w io.Writer, by string) *CSV { return &CSV{out: csv.NewWriter(w), by: by} }

// Write writes some totals. The first call also writes the header, with a column for each of
// the parts of the budget's keys, and for a language model's tokens if it counts those.
func (w *CSV) Write(parts []string, tokens bool, totals []Total) error {
	var rows [][]string
	if w.columns == nil {
		w.columns = columnsOf(w.by, parts, tokens)
		rows = append(rows, cells(w.columns, func(c column) string { return c.name }))
	}
	for _, t := range totals {
		t.Tokens = cmp.Or(t.Tokens, new(weir.Tokens))
		rows = append(rows, cells(w.columns, func(c column) string { return c.of(t) }))
	}
	return w.out.WriteAll(rows)
}

// QuotaText returns the Quota, or "" for none.
func (t Total) QuotaText() string {
	if t.Quota == nil {
		return ""
	}
	return strconv.FormatInt(*t.Quota, 10)
}

type column struct {
	name string
	of   func(Total) string
}

func cells(columns []column, cell func(column) string) (row []string) {
	for _, c := range columns {
		row = append(row, cell(c))
	}
	return row
}

// columnsOf never goes by what has been served, so that a program can rely on them.
func columnsOf(by string, parts []string, tokens bool) []column {
	number := func(name string, of func(Total) int64) column {
		return column{name, func(t Total) string { return strconv.FormatInt(of(t), 10) }}
	}
	all := []column{{"budget", func(t Total) string { return t.Budget }}, {"period", func(t Total) string { return t.Period }}}
	switch by {
	case ByDay:
		all = append(all, column{"day", func(t Total) string { return t.Day }})
	case ByModel:
		all = append(all, column{"model", func(t Total) string { return spreadsheetText(t.Model) }})
	}
	for _, part := range parts {
		all = append(all, column{part, func(t Total) string { return spreadsheetText(t.Parts[part]) }})
	}
	all = append(all, number("used", func(t Total) int64 { return t.Used }), column{"quota", Total.QuotaText})
	if tokens || by == ByModel {
		all = append(all,
			number("input", func(t Total) int64 { return t.Input }), number("cached", func(t Total) int64 { return t.Cached }),
			number("output", func(t Total) int64 { return t.Output }), number("estimated", func(t Total) int64 { return t.Estimated }))
	}
	// It has a stand-in, and the whole of any other key that the columns cannot hold, such as a keyless caller's.
	return append(all, column{"principal", func(t Total) string {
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
