// Package history adds each node's counts to the database in the background,
// so that they survive restarts and cover the fleet, and reads them back.
package history

import (
	"context"
	"crypto/rand"
	"hash/maphash"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/envoyconf"
	"github.com/weir/weir/internal/control/database"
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

func (c Counts) plus(o Counts) Counts {
	return Counts{c.Allowed + o.Allowed, c.Refused + o.Refused, c.WouldRefuse + o.WouldRefuse}
}

// A History is safe for concurrent use. Counts go from atomic counters, to
// pending minutes, to the database, so that no request waits for it.
type History struct {
	db      *database.DB
	keep    time.Duration
	log     *slog.Logger
	dropped atomic.Int64

	mu      sync.Mutex
	series  map[key]*series
	current map[key]bool // the series of the latest policy
	pending batch

	recent recent

	writing           sync.Mutex
	writer            string // names this process in the database
	batches           int64
	unconfirmed       *batch // the latest, until it is known to have been added
	trimmed, expired  time.Time
	untrimmed         map[slot]bool
	complainedOfWrite bool
}

// New returns a History that keeps counts for that long. Call Run.
func New(db *database.DB, keep time.Duration, log *slog.Logger) *History {
	return &History{
		db: db, keep: keep, log: log, series: map[key]*series{}, pending: newBatch(), untrimmed: map[slot]bool{},
		writer: rand.Text(),
		recent: recent{seed: maphash.MakeSeed(), untimed: callers{}, pending: callers{}},
	}
}

// Dropped returns how many requests' counts were lost to a long outage.
func (h *History) Dropped() int64 { return h.dropped.Load() }

// A series is what has been counted since the last Collect.
type series struct {
	counts [weir.WouldRefuse + 1]atomic.Int64
	listed weir.Outcome // whose principals are listed
	idle   int          // Collects since the policy last had this series

	mu      sync.Mutex
	refused refusals
}

// count does nothing for the nil series, or a check that was not made.
func (s *series) count(outcome weir.Outcome, who *weir.Key) {
	if s == nil || outcome == 0 {
		return
	}
	s.counts[outcome].Add(1)
	if outcome == s.listed {
		s.mu.Lock()
		s.refused.add(*who, tally{n: 1}) // Collect adds the time
		s.mu.Unlock()
	}
}

// A watched budget has a series for its outcomes, and for what is in shadow.
type watched struct{ outcomes, limit, trial *series }

func (w watched) count(outcome, limit, trial weir.Outcome, who *weir.Key) {
	w.outcomes.count(outcome, who)
	w.limit.count(limit, who)
	w.trial.count(trial, who)
}

// Observer returns a function that reads the records of requests under a policy's budgets,
// and under Envoy's domains and rules. It never waits for the database.
func (h *History) Observer(budgets []weir.BudgetInfo) func(*weir.Record) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.current = map[key]bool{}
	all := watchedBudgets{byName: map[string]watched{"": {outcomes: h.seriesLocked(key{}, weir.Refused)}}}
	for i, b := range budgets {
		listed := weir.Refused
		if b.Kind == weir.CategoryBudget && strings.HasPrefix(b.Name, envoyconf.Prefix) {
			listed = 0 // a domain's rules list who was refused
		}
		w := watched{outcomes: h.seriesLocked(key{category: SeriesOf(&b)}, listed)}
		for _, watch := range Watches(budgets[i : i+1]) {
			if s := h.seriesLocked(watch.key(), weir.WouldRefuse); watch.Trial {
				w.trial = s
			} else {
				w.limit = s
			}
		}
		if b.Kind == weir.EdgeBudget {
			all.edge = w
		} else {
			all.byName[b.Name] = w
		}
	}
	return func(r *weir.Record) {
		if r.Kind == weir.Requested || r.Kind == weir.EnvoyCall {
			all.count(r)
		}
		if r.Kind == weir.Requested {
			h.recent.note(r)
		}
	}
}

type watchedBudgets struct {
	edge   watched
	byName map[string]watched
}

func (all *watchedBudgets) count(r *weir.Record) {
	// No identity, an ambiguous path and too long a key never reach the limits, but enforcing those refuses them.
	d := &r.Decision
	for i := range r.Budgets {
		switch b := &r.Budgets[i]; {
		case b.Kind == weir.EdgeBudget:
			all.edge.count(b.Limit, b.Limit, b.Trial, &b.Key)
		case b.Kind == weir.CategoryBudget:
		case d.Outcome == weir.WouldRefuse && d.By == weir.ByKey && d.Budget == b.Budget:
			all.byName[b.Budget].count(weir.WouldRefuse, weir.WouldRefuse, b.Trial, &b.Key)
		default:
			all.byName[b.Budget].count(b.Limit, b.Limit, b.Trial, &b.Key)
		}
	}
	limit := d.Checks.Limit
	if d.Outcome == weir.WouldRefuse && (d.By == weir.ByPath || d.By == weir.ByIdentity) {
		limit = weir.WouldRefuse
	} else if r.Kind == weir.EnvoyCall {
		limit = d.Outcome
	}
	if d.Checks.Edge != weir.Refused {
		all.byName[d.Category].count(d.Outcome, limit, d.Checks.Trial, new(KeyOf(d.Principal)))
	}
}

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
		if s.idle++; h.current[k] {
			s.idle = 0
		} else if s.idle > 60 {
			delete(h.series, k)
		}
	}
}

// Run collects and writes until ctx ends, and then once more.
func (h *History) Run(ctx context.Context) {
	var writer sync.WaitGroup
	// A write that is under way may finish.
	writes, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	writer.Go(func() {
		for sleep(ctx, writeInterval) {
			h.writeAndLog(writes)
		}
	})
	for {
		now := time.Now()
		running := sleep(ctx, now.Truncate(time.Second).Add(time.Second).Sub(now))
		if h.Collect(now); !running {
			break
		}
	}
	defer time.AfterFunc(3*time.Second, abandon).Stop()
	writer.Wait()
	h.writeAndLog(writes)
}

func (h *History) writeAndLog(ctx context.Context) {
	err := h.Write(ctx)
	if err != nil && !h.complainedOfWrite {
		h.log.Warn("history not written; it waits in memory", "error", err)
	}
	h.complainedOfWrite = err != nil
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// seriesLocked returns a series of the latest policy. listed is the outcome whose principals it lists.
func (h *History) seriesLocked(k key, listed weir.Outcome) *series {
	if h.current[k] = true; h.series[k] == nil {
		h.series[k] = &series{listed: listed, refused: refusals{}}
	}
	return h.series[k]
}
