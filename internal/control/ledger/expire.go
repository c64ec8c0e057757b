package ledger

import (
	"cmp"
	"context"
	"time"

	"github.com/weir/weir/internal/control/database"
)

// keepAfterYear is how long totals are kept once their year has ended, since they are bills.
const keepAfterYear = 400 * 24 * time.Hour

// expire removes what is too old, once an hour. It takes one step at a time, so that it never holds up adding.
func (l *Ledger) expire(ctx context.Context) error {
	now := time.Now()
	if now.Sub(l.expiredAt) < time.Hour {
		return nil
	}
	var budget, period string
	err := l.DB.Each(ctx, database.Into(&budget, &period), `SELECT budget, period FROM weir_ledger_periods WHERE keep_to < $1 LIMIT 1`, now.UnixMilli())
	if err != nil {
		return err
	}
	if budget != "" {
		return l.DB.Write(ctx, func(ctx context.Context, tx *database.Tx) error { return removeSomeOf(ctx, tx, budget, period) })
	}
	l.expiredAt = now
	old := now.AddDate(-1, 0, 0).Add(-keepAfterYear)
	return l.DB.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
		return cmp.Or(
			tx.Exec(ctx, `DELETE FROM weir_usage WHERE keep_to < $1`, now.UnixMilli()),
			tx.Exec(ctx, `DELETE FROM weir_ledger_files WHERE at < $1`, old.UnixMilli()),
			tx.Exec(ctx, `DELETE FROM weir_ledger_resets WHERE at < $1`, old.UnixMilli()),
			tx.Exec(ctx, `DELETE FROM weir_ledger_gaps WHERE day < $1`, old.Format(time.DateOnly)))
	})
}

func removeSomeOf(ctx context.Context, tx *database.Tx, budget, period string) error {
	const ofPeriod = ` FROM weir_ledger WHERE budget = $1 AND period = $2 `
	return cmp.Or(
		tx.Exec(ctx, `DELETE`+ofPeriod+`AND key IN (SELECT key`+ofPeriod+`ORDER BY key LIMIT $3)`, budget, period, entriesAtOnce),
		tx.Exec(ctx, `DELETE FROM weir_ledger_periods WHERE budget = $1 AND period = $2 AND NOT EXISTS (SELECT 1`+ofPeriod+`)`, budget, period))
}
