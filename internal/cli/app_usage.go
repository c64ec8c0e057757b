package cli

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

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
			return []any{cmp.Or(t.Day, t.Period), t.Used, t.QuotaText(), t.Key}
		}}.list(s, path, query)
	}
}

// printCSV holds one page at a time.
func (c *appUsageCmd) printCSV(s *session, path string, query url.Values) error {
	out := ledger.NewCSV(s.env.Stdout, c.By)
	for query.Set("limit", "1000"); ; {
		var page admin.Usage
		if err := s.do(http.MethodGet, path+"?"+query.Encode(), nil, &page); err != nil {
			return err
		}
		if err := out.Write(page.Parts, page.Tokens, page.Items); err != nil || page.Next == "" {
			return err
		}
		query.Set("after", page.Next)
	}
}
