// Package learning keeps each node's demand in the database, and calibrates from all of it.
//
// A node adds a row each minute. Once an hour is over, any node merges its rows into one,
// which is thinned if it has to be. So the space that a week takes has a bound, whatever the traffic.
package learning

import (
	"context"
	"crypto/rand"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/periodic"
	"github.com/weir/weir/internal/traffic/demand"
)

const (
	// keep is a day over a week, so that there is always a whole one.
	keep = 8 * 24 * time.Hour
	// maxUnwritten minutes wait for a database that is down.
	maxUnwritten = 60
	// mergeLock is "dmnd" in ASCII.
	mergeLock = 0x646d6e64
)

// A Learner is safe for concurrent use. Give its Recorder the requests, and call Run.
type Learner struct {
	*demand.Recorder
	db  *database.DB
	log *slog.Logger

	writing   sync.Mutex
	unwritten []row

	calibrating chan struct{} // holds a token while latest is in use
	latest      remembered
}

type row struct {
	hour, at int64
	id       string // random, so that writing it twice adds it once
	data     []byte
}

// New returns a Learner that has recorded nothing.
func New(db *database.DB, log *slog.Logger) *Learner {
	return &Learner{Recorder: demand.NewRecorder(), db: db, log: log, calibrating: make(chan struct{}, 1)}
}

// Run writes at the turn of each minute until ctx ends, and then once more.
func (l *Learner) Run(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute))):
	}
	periodic.Run(ctx, time.Minute, func(ctx context.Context) error {
		if err := l.Write(ctx); err != nil {
			return err
		}
		return l.Tidy(ctx, time.Now())
	}, l.log, "demand not written; an hour of it waits in memory")
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	if err := l.Write(last); err != nil {
		l.log.Warn("the latest demand was not written, and calibration will lack it", "error", err)
	}
}

// Write adds what has been recorded to the database.
func (l *Learner) Write(ctx context.Context) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	for _, span := range l.Take() {
		l.unwritten = append(l.unwritten, newRow(span))
	}
	l.unwritten = slices.Delete(l.unwritten, 0, max(len(l.unwritten)-maxUnwritten, 0))
	for len(l.unwritten) > 0 {
		if err := l.db.Write(ctx, l.unwritten[0].insert); err != nil {
			return err
		}
		l.unwritten = slices.Delete(l.unwritten, 0, 1)
	}
	return nil
}

func newRow(span *demand.Span) row { return row{span.Hour(), span.From, rand.Text(), span.Encode()} }

func (r row) insert(ctx context.Context, tx *database.Tx) error {
	return tx.Exec(ctx, `INSERT INTO weir_demand VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, r.hour, r.at, r.id, r.data)
}

// Tidy removes what is too old, and merges each hour that is over into one row.
func (l *Learner) Tidy(ctx context.Context, now time.Time) error {
	if err := l.db.Exec(ctx, `DELETE FROM weir_demand WHERE hour < $1`, now.Add(-keep).UnixMilli()); err != nil {
		return err
	}
	// The last minute of an hour is written after its end.
	hours, err := l.listHours(ctx, `WHERE hour < $1 GROUP BY hour HAVING COUNT(*) > 1`, now.Add(-time.Hour-90*time.Second).UnixMilli())
	for i := 0; i < len(hours) && err == nil; i++ {
		err = l.merge(ctx, hours[i])
	}
	return err
}

func (l *Learner) listHours(ctx context.Context, clauses string, args ...any) ([]int64, error) {
	return database.All(ctx, l.db, func(scan database.Scan, hour *int64) error { return scan(hour) }, `SELECT hour FROM weir_demand `+clauses+` ORDER BY hour`, args...)
}

// merge does its work outside the transaction, and so gives way if the hour has changed meanwhile.
func (l *Learner) merge(ctx context.Context, hour int64) error {
	span, read, err := l.readHour(ctx, hour)
	if err != nil {
		return err
	}
	merged := newRow(span)
	merged.hour = hour
	return l.db.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
		if err := tx.Lock(ctx, mergeLock); err != nil {
			return err
		}
		present, err := database.All(ctx, tx, func(scan database.Scan, id *string) error { return scan(id) }, `SELECT id FROM weir_demand WHERE hour = $1 ORDER BY at, id`, hour)
		if err != nil || !slices.Equal(present, read) {
			return err
		}
		for _, id := range read {
			if err := tx.Exec(ctx, `DELETE FROM weir_demand WHERE hour = $1 AND id = $2`, hour, id); err != nil {
				return err
			}
		}
		return merged.insert(ctx, tx)
	})
}

// readHour also returns the ids of its rows.
func (l *Learner) readHour(ctx context.Context, hour int64) (all *demand.Span, ids []string, err error) {
	all = new(demand.Span)
	err = l.db.Each(ctx, func(scan database.Scan) error {
		var r row
		if err := scan(&r.id, &r.data); err != nil {
			return err
		}
		ids = append(ids, r.id)
		if span, err := demand.Decode(r.data); err == nil {
			all.Merge(span)
		} else {
			l.log.Warn("some demand is damaged, and is left out", "error", err)
		}
		return nil
	}, `SELECT id, data FROM weir_demand WHERE hour = $1 ORDER BY at, id`, hour)
	all.Thin()
	return all, ids, err
}

func (l *Learner) hours(ctx context.Context) iter.Seq2[*demand.Span, error] {
	return func(yield func(*demand.Span, error) bool) {
		hours, err := l.listHours(ctx, `GROUP BY hour`)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, hour := range hours {
			if span, _, err := l.readHour(ctx, hour); (err != nil || span.From != 0) && !yield(span, err) {
				return
			}
		}
	}
}
