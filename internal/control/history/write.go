package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/control/database"
)

const (
	day = 24 * time.Hour

	// A write adds at most principalsPerWrite of a series, and principalsPerDay
	// of them are kept.
	principalsPerWrite = 100
	principalsPerDay   = 500
	maxPendingLists    = 256  // of maxTracked principals each
	maxPrincipalBytes  = 2000 // PostgreSQL indexes 2,700
	// minutesPerWrite keeps a transaction short when catching up after an outage.
	minutesPerWrite = 2000
)

// A slot is one minute, hour or day of a series.
type slot struct {
	key
	at int64
}

func compareSlots(a, b slot) int {
	return cmp.Or(cmp.Compare(a.at, b.at), strings.Compare(a.category, b.category), strings.Compare(a.watch, b.watch))
}

// A batch is what has yet to be written.
type batch struct {
	minutes map[slot]Counts
	days    map[slot]*list
}

type list struct {
	refusals
	last time.Time
}

func newBatch() batch { return batch{map[slot]Counts{}, map[slot]*list{}} }

func (b batch) addCounts(s slot, c Counts) (dropped int64) {
	if _, ok := b.minutes[s]; !ok && len(b.minutes) >= maxPending {
		return c.Total()
	}
	b.minutes[s] = b.minutes[s].plus(c)
	return 0
}

func (b batch) addRefusals(s slot, r refusals, at time.Time) {
	if len(r) == 0 || b.days[s] == nil && len(b.days) >= maxPendingLists {
		return
	}
	if b.days[s] == nil {
		b.days[s] = &list{refusals: refusals{}}
	}
	l := b.days[s]
	if at.After(l.last) {
		l.last = at
	}
	for who, n := range r {
		l.add(who, n)
	}
}

// Write adds what has been collected to the database, and removes what is too
// old. After an error, it is still there for the next call.
func (h *History) Write(ctx context.Context) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	h.mu.Lock()
	b := batch{map[slot]Counts{}, h.pending.days}
	h.pending.days = map[slot]*list{}
	for s, c := range h.pending.minutes {
		if len(b.minutes) == minutesPerWrite {
			break
		}
		b.minutes[s] = c
		delete(h.pending.minutes, s)
	}
	h.mu.Unlock()

	if len(b.minutes)+len(b.days) > 0 {
		if err := h.db.Write(ctx, b.write); err != nil {
			h.mu.Lock()
			defer h.mu.Unlock()
			for s, c := range b.minutes {
				h.dropped.Add(h.pending.addCounts(s, c))
			}
			for s, l := range b.days {
				h.pending.addRefusals(s, l.refusals, l.last)
			}
			return err
		}
	}
	for s := range b.days {
		h.untrimmed[s] = true
	}
	return h.tidy(ctx)
}

// write takes rows in one order, so that nodes do not deadlock on them.
func (b batch) write(ctx context.Context, tx *database.Tx) error {
	for _, step := range []int64{time.Minute.Milliseconds(), time.Hour.Milliseconds()} {
		sums := map[slot]Counts{}
		for s, c := range b.minutes {
			s.at -= s.at % step
			sums[s] = sums[s].plus(c)
		}
		for _, s := range slices.SortedFunc(maps.Keys(sums), compareSlots) {
			c := sums[s]
			err := tx.Exec(ctx, `INSERT INTO weir_counts (step, category, watch, at, allowed, refused, would_refuse) VALUES ($1, $2, $3, $4, $5, $6, $7)
				ON CONFLICT (step, category, watch, at) DO UPDATE
				SET allowed = weir_counts.allowed + $5, refused = weir_counts.refused + $6, would_refuse = weir_counts.would_refuse + $7`,
				step, s.category, s.watch, s.at, c.Allowed, c.Refused, c.WouldRefuse)
			if err != nil {
				return err
			}
		}
	}
	for _, s := range slices.SortedFunc(maps.Keys(b.days), compareSlots) {
		l := b.days[s]
		most := l.most(principalsPerWrite)
		for _, principal := range slices.Sorted(maps.Keys(most)) {
			if len(principal) > maxPrincipalBytes {
				continue
			}
			err := tx.Exec(ctx, `INSERT INTO weir_refusals (category, watch, day, principal, requests, last_at) VALUES ($1, $2, $3, $4, $5, $6)
				ON CONFLICT (category, watch, day, principal) DO UPDATE SET requests = weir_refusals.requests + $5, last_at = $6`,
				s.category, s.watch, s.at, principal, most[principal], l.last.UnixMilli())
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// tidy cuts the lists of principals to size once a minute, and removes what is
// too old once an hour.
func (h *History) tidy(ctx context.Context) error {
	now := time.Now()
	if now.Sub(h.trimmed) >= time.Minute && len(h.untrimmed) > 0 {
		h.trimmed = now
		for s := range h.untrimmed {
			err := h.db.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
				const ofDay = ` FROM weir_refusals WHERE category = $1 AND watch = $2 AND day = $3 `
				return tx.Exec(ctx, `DELETE`+ofDay+`AND principal NOT IN (SELECT principal`+ofDay+`ORDER BY requests DESC, last_at DESC LIMIT $4)`,
					s.category, s.watch, s.at, principalsPerDay)
			})
			if err != nil {
				return err
			}
			delete(h.untrimmed, s)
		}
	}
	if now.Sub(h.expired) < time.Hour {
		return nil
	}
	h.expired = now
	oldest := now.Add(-h.keep).Truncate(day).UnixMilli()
	return h.db.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
		return cmp.Or(
			tx.Exec(ctx, `DELETE FROM weir_counts WHERE step IN ($1, $2) AND at < $3`, time.Minute.Milliseconds(), time.Hour.Milliseconds(), oldest),
			tx.Exec(ctx, `DELETE FROM weir_refusals WHERE day < $1`, oldest))
	})
}
