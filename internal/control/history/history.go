// Package history adds each node's counts to the database in the background,
// so that they survive restarts and cover the fleet, and reads them back.
package history

import (
	"context"
	"crypto/rand"
	"hash/maphash"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/periodic"
)

const (
	writeInterval = 2 * time.Second // what kill -9 can lose
	// maxPending is the minutes of all series that wait for a database that is
	// down: a week of ten series, in about 10 MB.
	maxPending = 100_000
)

// Counts are requests by outcome.
type Counts struct {
	Allowed     int64 `json:"allowed"`
	Refused     int64 `json:"refused"`
	WouldRefuse int64 `json:"would_refuse"`
}

// Total returns the number of requests.
func (c Counts) Total() int64 { return c.Allowed + c.Refused + c.WouldRefuse }

// Plus returns the sum of the two.
func (c Counts) Plus(o Counts) Counts {
	return Counts{c.Allowed + o.Allowed, c.Refused + o.Refused, c.WouldRefuse + o.WouldRefuse}
}

// A History is safe for concurrent use. Counts go from atomic counters, to
// pending minutes, to the database, so that no request waits for it.
type History struct {
	db      *database.DB
	keep    time.Duration
	log     *slog.Logger
	dropped atomic.Int64

	mu        sync.Mutex
	series    map[key]*series
	current   map[key]bool        // the series of the latest policy
	resources map[guarded]*series // likewise
	pending   batch

	recent recent

	writing          sync.Mutex
	writer           string // names this process in the database
	batches          int64
	unconfirmed      *batch // the latest, until it is known to have been added
	trimmed, expired time.Time
	untrimmed        map[slot]bool
}

// New returns a History that keeps counts for that long. Call Run.
func New(db *database.DB, keep time.Duration, log *slog.Logger) *History {
	return &History{
		db: db, keep: keep, log: log, series: map[key]*series{}, pending: newBatch(), untrimmed: map[slot]bool{},
		writer: rand.Text(),
		recent: recent{seed: maphash.MakeSeed(), untimed: callers{}, pending: callers{}},
	}
}

// Keep returns how long counts are kept.
func (h *History) Keep() time.Duration { return h.keep }

// Dropped returns how many requests' counts were lost to a long outage.
func (h *History) Dropped() int64 { return h.dropped.Load() }

// Collect files what has been counted since the last call under the minute of at.
func (h *History) Collect(at time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.recent.collect(at)
	for k, s := range h.series {
		counts := Counts{s.counts[weir.Allowed].Swap(0), s.counts[weir.Refused].Swap(0), s.counts[weir.WouldRefuse].Swap(0)}
		if counts.Total() > 0 {
			h.dropped.Add(h.pending.addCounts(slot{k, at.Truncate(time.Minute).UnixMilli()}, counts))
		}
		s.mu.Lock()
		for who, t := range s.refused {
			s.refused[who] = tally{t.n, at.UnixMilli()}
		}
		h.pending.addRefusals(slot{k, at.Truncate(day).UnixMilli()}, s.refused)
		if k.watch == "" {
			h.pending.addRefusals(slot{key{k.category, byHour}, at.Truncate(time.Hour).UnixMilli()}, s.refused)
			h.pending.addRefusals(slot{key{k.category, byMinute}, at.Truncate(time.Minute).UnixMilli()}, s.refused)
		}
		clear(s.refused)
		s.mu.Unlock()

		// Requests under an older policy may go on for a while.
		s.idle++
		if h.current[k] {
			s.idle = 0
		} else if s.idle > 60 {
			delete(h.series, k)
		}
	}
}

// Run collects and writes until ctx ends, and then once more.
func (h *History) Run(ctx context.Context) {
	// A write that is under way may finish.
	writes, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var writer sync.WaitGroup
	writer.Go(func() {
		periodic.Run(ctx, writeInterval, func(context.Context) error { return h.Write(writes) }, h.log, "history not written; it waits in memory")
	})
	for ctx.Err() == nil {
		now := time.Now()
		select {
		case <-ctx.Done():
		case <-time.After(now.Truncate(time.Second).Add(time.Second).Sub(now)):
		}
		h.Collect(now)
	}
	h.Collect(time.Now())
	defer time.AfterFunc(3*time.Second, abandon).Stop()
	writer.Wait()
	if err := h.Write(writes); err != nil {
		h.log.Warn("the last of the history was not written", "error", err)
	}
}
