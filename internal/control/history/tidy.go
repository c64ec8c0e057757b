package history

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/weir/weir/internal/control/database"
)

// tidy cuts the lists of principals to size once a minute, and removes what is
// too old once an hour.
func (h *History) tidy(ctx context.Context) error {
	now := time.Now()
	if now.Sub(h.trimmed) >= time.Minute {
		h.trimmed = now
		if err := errors.Join(h.trim(ctx), h.trimCallers(ctx, now)); err != nil {
			return err
		}
	}
	if now.Sub(h.expired) < time.Hour {
		return nil
	}
	if err := h.expire(ctx, now.Add(-h.keep).Truncate(day).UnixMilli()); err != nil {
		return err
	}
	err := h.db.Exec(ctx, `DELETE FROM weir_refusals WHERE watch = $1 AND day < $2 OR watch = $3 AND day < $4`,
		byMinute, now.Add(-minutesKept).UnixMilli(), byHour, now.Add(-hoursKept).UnixMilli())
	if err == nil {
		h.expired = now
	}
	return err
}

func (h *History) trim(ctx context.Context) error {
	const ofList = ` FROM weir_refusals WHERE category = $1 AND watch = $2 AND day = $3 `
	for s := range h.untrimmed {
		err := h.db.Exec(ctx, `DELETE`+ofList+`AND principal NOT IN (SELECT principal`+ofList+`ORDER BY requests DESC, last_at DESC LIMIT $4)`,
			s.category, s.watch, s.at, principalsPerList)
		if err != nil {
			return err
		}
		delete(h.untrimmed, s)
	}
	return nil
}

// expire removes what is before oldest, a day to a transaction: after keep has
// been shortened, all of it in one could time out every time.
func (h *History) expire(ctx context.Context, oldest int64) error {
	for before := int64(0); before < oldest; {
		var first int64
		err := h.db.Each(ctx, database.Into(&first), `SELECT COALESCE(MIN(at), $1) FROM weir_counts WHERE step = $2`, oldest, time.Hour.Milliseconds())
		if err != nil {
			return err
		}
		before = min(first+day.Milliseconds(), oldest)
		err = h.db.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
			return cmp.Or(
				tx.Exec(ctx, `DELETE FROM weir_counts WHERE step IN ($1, $2) AND at < $3`, time.Minute.Milliseconds(), time.Hour.Milliseconds(), before),
				tx.Exec(ctx, `DELETE FROM weir_batches WHERE at < $1`, before-(7*day).Milliseconds()),
				tx.Exec(ctx, `DELETE FROM weir_refusals WHERE day < $1`, before))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
