package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
)

// keysPerLookUp keeps a statement's arguments few.
const keysPerLookUp = 500

// A sum is rows of weir_ledger added up, for one key of a budget over a span.
type sum struct {
	budget, key, caller string
	span                Span
	// group is the day or the model, if the rows are split by one.
	group                  string
	used, unreset, counted int64
	tokens                 weir.Tokens
	// earlier is from weir_usage. earlierQuota is the one that it has, if that is for this very span.
	earlier      int64
	earlierQuota sql.NullInt64
}

// bound returns the after or upTo of a selection that starts or ends at s. The empty key
// would be no bound, so "0" stands for it: every other starts with a letter.
func (s *sum) bound() string { return cmp.Or(s.key, "0") }

// A statement gathers the arguments of some SQL.
type statement struct{ args []any }

func (s *statement) arg(value any) string {
	s.args = append(s.args, value)
	return "$" + strconv.Itoa(len(s.args))
}

func (s *statement) list(values []string) string {
	marks := make([]string, len(values))
	for i, value := range values {
		marks[i] = s.arg(value)
	}
	return "(" + strings.Join(marks, ", ") + ")"
}

// A selection says which sums are wanted. They are in the order of their keys, unless those are listed.
type selection struct {
	budget string
	span   Span
	// after and upTo bound the keys, unless they are empty. keys lists them, unless it is nil.
	after, upTo string
	keys        []string
	// by is "day", "model" or empty.
	by string
	// limit is the most keys, or 0. It is for sums that are not split.
	limit int
}

// sums finds which periods have the rows of a selection, and reads those.
func (l *Ledger) sums(ctx context.Context, want selection) (all []sum, err error) {
	periods := []string{want.span.Name}
	if want.span.Unit != time.Hour {
		const month = len(monthLayout)
		periods, err = database.All(ctx, l.DB, func(scan database.Scan, period *string) error { return scan(period) },
			`SELECT period FROM weir_ledger_periods WHERE budget = $1 AND LENGTH(period) = $2 AND period BETWEEN $3 AND $4`,
			want.budget, month, want.span.Since[:month], want.span.Until[:month])
		if err != nil {
			return nil, err
		}
	}
	earlier, err := l.earlierPeriods(ctx, want.budget, want.span)
	if err != nil || len(periods)+len(earlier) == 0 {
		return nil, err
	}
	if want.keys == nil {
		return l.readSums(ctx, want, periods, earlier)
	}
	for keys := range slices.Chunk(want.keys, keysPerLookUp) {
		want.keys = keys
		found, err := l.readSums(ctx, want, periods, earlier)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// readSums reads each period of weir_ledger, and each earlier one of weir_usage, along
// its index as far as the limit, and then merges those.
func (l *Ledger) readSums(ctx context.Context, want selection, periods []string, earlier []Span) ([]sum, error) {
	var q statement
	where := ` WHERE budget = ` + q.arg(want.budget)
	if want.after != "" {
		where += ` AND key > ` + q.arg(want.after)
	}
	if want.upTo != "" {
		where += ` AND key <= ` + q.arg(want.upTo)
	}
	if want.keys != nil {
		where += ` AND key IN ` + q.list(want.keys)
	}
	group, groupBy := `''`, ` GROUP BY key`
	if want.by != "" {
		group, groupBy = want.by, groupBy+`, `+want.by
	}
	var limit string
	if want.limit > 0 {
		limit = ` LIMIT ` + strconv.Itoa(want.limit)
	}

	var parts []string
	for _, period := range periods {
		parts = append(parts, `SELECT key, `+group+` AS grp, MAX(day || caller) AS caller, SUM(used) AS used, SUM(unreset) AS unreset, SUM(counted) AS counted,
			SUM(input) AS input, SUM(cached) AS cached, SUM(output) AS output, SUM(estimated) AS estimated, 0 AS earlier, 0 AS quota
			FROM weir_ledger`+where+` AND period = `+q.arg(period)+` AND day BETWEEN `+q.arg(want.span.Since)+` AND `+q.arg(want.span.Until)+groupBy)
	}
	for _, period := range earlier {
		group := `''`
		if want.by == ByDay {
			group = `CAST(` + q.arg(period.Since) + ` AS TEXT)`
		}
		parts = append(parts, `SELECT key, `+group+` AS grp, '' AS caller, 0 AS used, 0 AS unreset, 0 AS counted,
			0 AS input, 0 AS cached, 0 AS output, 0 AS estimated, used AS earlier, quota FROM weir_usage`+where+` AND period = `+q.arg(period.Name))
	}
	for i, part := range parts {
		parts[i] = `SELECT * FROM (` + part + ` ORDER BY key` + limit + `) AS part`
	}
	return database.All(ctx, l.DB, func(scan database.Scan, s *sum) error {
		t := &s.tokens
		err := scan(&s.key, &s.group, &s.caller, &s.used, &s.unreset, &s.counted, &t.Input, &t.Cached, &t.Output, &t.Estimated, &s.earlier, &s.earlierQuota.Int64)
		s.caller = s.caller[min(len(s.caller), len(time.DateOnly)):] // the day was there to find the latest
		s.budget, s.span = want.budget, want.span
		s.earlierQuota.Valid = s.earlier != 0 && earlier[0] == want.span
		return err
	}, `SELECT key, grp, MAX(caller), SUM(used), SUM(unreset), SUM(counted), SUM(input), SUM(cached), SUM(output), SUM(estimated), SUM(earlier), MAX(quota)
		FROM (`+strings.Join(parts, ` UNION ALL `)+`) AS parts GROUP BY key, grp ORDER BY key, grp`+limit, q.args...)
}
