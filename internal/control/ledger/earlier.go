package ledger

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/engine/algorithm"
)

// Release 285e51a kept a total for each period of each quota, in weir_usage. Those are read
// where they are, since its nodes go on adding to them until the last has been upgraded.

// earlierPeriods returns the periods of weir_usage that count in a span: its own, if there
// is one. Failing that, a total counts on the first day of its period. Periods of different
// lengths have the same requests, so only those of one length count.
func (l *Ledger) earlierPeriods(ctx context.Context, budget string, span Span) ([]Span, error) {
	var some bool
	err := l.DB.Each(ctx, func(database.Scan) error { some = true; return nil }, `SELECT 1 FROM weir_usage WHERE budget = $1 ORDER BY period LIMIT 1`, budget)
	if err != nil || !some {
		return nil, err
	}
	choices := [][]Span{{span}}
	for _, unit := range []time.Duration{algorithm.Day, algorithm.Month, algorithm.Week, algorithm.Year} {
		if span.Unit == 0 || unit*time.Millisecond < span.Unit {
			choices = append(choices, periodsStartingIn(span, unit*time.Millisecond))
		}
	}
	for _, periods := range choices {
		var found []Span
		for _, period := range periods {
			err := l.DB.Each(ctx, func(database.Scan) error { found = append(found, period); return nil },
				`SELECT 1 FROM weir_usage WHERE budget = $1 AND period = $2 ORDER BY key LIMIT 1`, budget, period.Name)
			if err != nil {
				return nil, err
			}
		}
		if found != nil {
			return found, nil
		}
	}
	return nil, nil
}

func periodsStartingIn(span Span, unit time.Duration) (all []Span) {
	day, last := span.Dates()
	for ; !day.After(last); day = day.AddDate(0, 0, 1) {
		if period := PeriodAt(unit, day); period.Since == day.Format(time.DateOnly) {
			all = append(all, period)
		}
	}
	return all
}

// auditedResets are the resets in the audit trail, which alone knows whether a total in
// weir_usage has been forgiven. Its entries have a budget, unless all were reset, and then a key.
type auditedResets struct {
	lastID int64
	byWord map[string][]auditedReset
}

type auditedReset struct {
	day   string
	words []string
}

func (a *auditedResets) follow(ctx context.Context, db *database.DB, zone *time.Location) error {
	var newest int64
	if err := db.Each(ctx, database.Into(&newest), `SELECT COALESCE(MAX(id), 0) FROM weir_audit`); err != nil || newest == a.lastID {
		return err
	}
	err := db.Each(ctx, func(scan database.Scan) error {
		var (
			at     time.Time
			detail string
		)
		err := scan(database.Time(&at), &detail)
		reset := auditedReset{at.In(zone).Format(time.DateOnly), strings.Fields(detail)}
		for _, word := range append(reset.words, "everyone") {
			a.byWord[word] = append(a.byWord[word], reset)
		}
		return err
	}, `SELECT at, detail FROM weir_audit WHERE id > $1 AND id <= $2 AND action = 'budgets.reset'`, a.lastID, newest)
	if err == nil {
		a.lastID = newest
	}
	return err
}

// include reports whether a key may have been reset since a date.
func (a *auditedResets) include(budget string, key weir.Key, since string) bool {
	key.StandIn = false
	words := strings.Fields(key.String())
	return slices.ContainsFunc(a.byWord[words[0]], func(reset auditedReset) bool {
		if reset.day < since {
			return false
		}
		if key == (weir.Key{}) {
			return reset.words[0] == budget
		}
		ofBudget := reset.words[0] == budget || strings.Contains(reset.words[0], "=")
		return ofBudget && !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(reset.words, word) })
	})
}
