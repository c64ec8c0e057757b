package cli

import (
	"encoding/csv"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/control/client"
	"github.com/weir/weir/internal/control/history"
)

type appUsageCmd struct {
	Budget string `required:"" placeholder:"NAME" help:"The category or budget."`
	Period string `placeholder:"2026-12" help:"Or 2026, 2026-W52, 2026-12-26 or 2026-12-26T09. Default: the present one of its longest quota."`
	CSV    bool   `name:"csv" help:"Print CSV, with a column for each part of the key. A ' goes before what a spreadsheet would take for a formula, or change."`
}

func (c *appUsageCmd) Run(s *session) error {
	path, query := client.Path("usage"), url.Values{"budget": {c.Budget}, "period": {c.Period}}
	if !c.CSV {
		return printer[history.Total]{"PERIOD\tUSED\tQUOTA\tKEY", func(t history.Total) []any { return []any{t.Period, t.Used, t.Quota, t.Key} }}.list(s, path, query)
	}
	if s.json {
		return usageError(errors.New("give --csv or --json"))
	}
	var totals []history.Total
	parts := map[string]string{}
	err := client.List(s.ctx, s.Client, path, query, func(t history.Total) {
		totals = append(totals, t)
		maps.Copy(parts, t.Parts)
	})
	if err != nil {
		return err
	}
	// A stand-in comes last, so that it moves no other column.
	_, anyStandIn := parts["principal"]
	delete(parts, "principal")
	names := slices.Sorted(maps.Keys(parts))
	rows := [][]string{slices.Concat([]string{"budget", "period"}, names, []string{"used", "quota", "principal"})}
	for _, t := range totals {
		row := []string{t.Budget, t.Period}
		for _, name := range names {
			row = append(row, spreadsheetText(t.Parts[name]))
		}
		rows = append(rows, append(row, strconv.FormatInt(t.Used, 10), strconv.FormatInt(t.Quota, 10), spreadsheetText(t.Parts["principal"])))
	}
	for i := 0; i < len(rows) && !anyStandIn; i++ {
		rows[i] = rows[i][:len(rows[i])-1]
	}
	return csv.NewWriter(s.env.Stdout).WriteAll(rows)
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
