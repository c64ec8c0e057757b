// Package ledger keeps what each key was served under each metered budget. It reads the
// records of finished requests, and no request waits for it.
//
//	Record ── tally ──────── journal ─────────── database ── Totals, for bills
//	          in memory      on disk, in 50 ms   in 1 s   └─ restorer, for quotas that a store has lost
//
// The database notes how far it has each of the journal's files, in the transaction that
// adds from them, so whatever fails and whoever tries again, nothing is added twice.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/engine/stores"
	"github.com/weir/weir/internal/periodic"
)

const (
	// saveEvery leaves a write half of the 100 ms that kill -9 may lose.
	saveEvery = 50 * time.Millisecond
	// addEvery is how far the database is behind, and syncEvery what a power cut can lose.
	addEvery, syncEvery = time.Second, time.Second
	// stopPatience is how long a node that stops adds to the database. The rest waits on disk.
	stopPatience = 8 * time.Second
	// logLossEvery is how often a loss is logged while it goes on.
	logLossEvery = 10 * time.Second
)

// Options configure a Ledger.
type Options struct {
	DB *database.DB
	// Folder has the journal. With "", what waits for the database is in memory alone.
	Folder string
	// KeepHours is how long totals by the hour are kept.
	KeepHours time.Duration
	Logger    *slog.Logger
	// OnQuota, if set, is told of each quota of the keys that have just been served.
	OnQuota func(QuotaUse)
}

// A QuotaUse is what a key has been served of a quota, since any reset, in the period that Ends.
type QuotaUse struct {
	Budget string
	Key    weir.Key
	Limit  weir.Limit
	Used   int64
	Ends   time.Time
}

// A Node is what a Ledger restores quotas for.
type Node interface {
	Name() string
	Stores() *stores.Stores
	// Limiter returns the one that is in force.
	Limiter() *weir.Limiter
}

// A Ledger is safe for concurrent use. Call Start before anything but Record, and then Close.
type Ledger struct {
	Options
	node     Node
	tally    tally
	journal  journal
	restorer restorer
	fleet    fleet
	id       atomic.Pointer[string] // the database's; nil until it has answered
	torn     atomic.Int64

	adding      chan struct{} // a lock that a context can give up on
	unconfirmed *segment      // taken from the tally past a failing disk, until it is known to be added
	batchKeys   int           // the most in the next transaction
	expiredAt   time.Time

	// These are of the latest line about losses.
	loggedLost int64
	loggedAt   time.Time

	stop       context.CancelFunc
	background sync.WaitGroup
}

// New returns a Ledger that takes records.
func New(opts Options) *Ledger {
	l := &Ledger{Options: opts, adding: make(chan struct{}, 1), batchKeys: entriesAtOnce, stop: func() {}}
	l.tally = tally{mostKeys: maxKeys, entries: map[tallyKey]*entry{}}
	l.journal = journal{folder: opts.Folder, databaseNames: l.databaseNames, log: opts.Logger, foreign: map[string]bool{}}
	l.restorer = restorer{Ledger: l, active: map[budgetKey]string{}, cursors: map[string]string{}, resets: auditedResets{byWord: map[string][]auditedReset{}}}
	return l
}

// Record takes what a request was served.
func (l *Ledger) Record(r *weir.Record) {
	if len(r.Ledger) > 0 {
		l.tally.add(r)
	}
}

// Start adds what an earlier run has left on disk, restores the node's quotas, and goes on
// doing so. It gives a database that answers a moment, so that a restart forgives nothing.
func (l *Ledger) Start(node Node) {
	l.node = node
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	metered := HasMetered(node.Limiter())
	if metered {
		l.journal.check()
	}
	l.every(ctx, saveEvery, func() { l.save(false) })
	l.every(ctx, syncEvery, l.journal.sync)
	l.every(ctx, time.Second, l.logLosses)
	l.background.Go(func() {
		add := func(ctx context.Context) error { return errors.Join(l.Flush(ctx), l.compareDatabases(ctx)) }
		periodic.Run(ctx, addEvery, add, l.Logger, "the ledger is not being added to the database; it waits on this node")
	})
	first := make(chan struct{})
	l.background.Go(func() { l.restorer.run(ctx, first) })
	if metered && l.DB.Ready() {
		select {
		case <-first:
		case <-time.After(2 * time.Second):
		}
	}
}

// HasMetered reports whether any of a limiter's budgets is.
func HasMetered(limiter *weir.Limiter) bool { return len(Metered(limiter)) > 0 }

// Metered returns the budgets that have a ledger.
func Metered(limiter *weir.Limiter) []weir.BudgetInfo {
	return slices.DeleteFunc(limiter.Budgets(), func(b weir.BudgetInfo) bool { return !b.Metered })
}

func (l *Ledger) every(ctx context.Context, interval time.Duration, work func()) {
	l.background.Go(func() {
		for range periodic.Ticks(ctx, interval) {
			work()
		}
	})
}

// logLosses logs what has been lost, if that has grown and was not logged lately.
func (l *Ledger) logLosses() {
	if requests := l.tally.lostRequests.Load(); requests > l.loggedLost && time.Since(l.loggedAt) >= logLossEvery {
		l.Logger.Error("the ledger has lost part of what was served", "requests", requests, "cost", l.tally.lostCost.Load())
		l.loggedLost, l.loggedAt = requests, time.Now()
	}
}

// save moves the tally to the journal, as far as the disk takes it.
func (l *Ledger) save(stopping bool) {
	l.journal.saving.Lock()
	defer l.journal.saving.Unlock()
	for more := l.tally.size() > 0; more && l.journal.worthTrying(stopping); {
		var entries []*entry
		entries, more = l.tally.take(entriesAtOnce)
		if l.journal.append(encode(entries)) != nil {
			l.tally.putBack(entries)
			return
		}
	}
}

// Stats describe a Ledger, since its process started.
type Stats struct {
	// Lost counts requests that were served and will never be in the ledger. A line
	// of the journal that cannot be read counts as one.
	Lost int64
	// Waiting is the bytes on disk that the database lacks, and Unsaved the totals that are in memory alone.
	Waiting, Unsaved int64
	// Restored counts the quotas that were raised to the ledger.
	Restored int64
}

// Stats returns the Ledger's Stats.
func (l *Ledger) Stats() Stats {
	return Stats{Lost: l.tally.lostRequests.Load() + l.torn.Load(), Waiting: l.journal.waitingBytes(), Unsaved: int64(l.tally.size()), Restored: l.restorer.restored.Load()}
}

// Close puts all that is left in the database, or else on disk. Call it after the
// last record. The error says how much this run has lost, if anything.
func (l *Ledger) Close() error {
	l.stop()
	l.background.Wait()
	l.save(true)
	ctx, cancel := context.WithTimeout(context.Background(), stopPatience)
	defer cancel()
	err := l.Flush(ctx)
	if err == nil {
		_ = l.compareDatabases(ctx) // other nodes learn of this one's last day, if Redis is there
	}

	if s := l.unconfirmed; s != nil && l.journal.adopt(s.name, encode(s.entries)) != nil {
		l.tally.lose(s.entries...)
	}
	unsaved, _ := l.tally.take(l.tally.size())
	l.tally.lose(unsaved...)
	if waiting := l.journal.waitingBytes(); waiting > 0 {
		l.Logger.Warn("part of the ledger waits on disk, until weir next starts with this folder", "folder", l.Folder, "bytes", waiting, "error", err)
	}
	l.journal.close()

	if requests, cost := l.tally.lostRequests.Load(), l.tally.lostCost.Load(); requests > 0 {
		l.Logger.Error("the ledger has lost part of what was served", "requests", requests, "cost", cost)
		return fmt.Errorf("the ledger has lost %d requests that were served, with a cost of %d", requests, cost)
	}
	return nil
}
