// Package instance puts one running weir together: a node and its listeners,
// with the registry, the history, the ledger and the admin handler beside them.
package instance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/learning"
	"github.com/weir/weir/internal/control/ledger"
	"github.com/weir/weir/internal/control/notice"
	"github.com/weir/weir/internal/control/owner"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/control/saved"
	"github.com/weir/weir/internal/serve"
	"github.com/weir/weir/internal/serve/node"
	"github.com/weir/weir/internal/traffic/calibrate"
)

// Options configure an Instance.
type Options struct {
	Node node.Options
	// Database is a SQLite file or a postgres:// URL, or empty for none.
	Database string
	// LedgerFolder is where the ledger waits for the database, or empty for memory.
	LedgerFolder string
	// History is how long counts are kept.
	History time.Duration
	// SavedAs names the node's budgets in the database, where it has no Redis.
	SavedAs    string
	AdminToken string
	Logger     *slog.Logger
}

// An Instance is one weir. Call Listen, then its Server's Serve, and then Close.
type Instance struct {
	// These are nil without a database.
	Registry *registry.Registry
	History  *history.History
	Ledger   *ledger.Ledger
	Learner  *learning.Learner

	opts   Options
	db     *database.DB
	outbox *notice.Outbox // nil without a database
	node   *node.Node
	server *serve.Server

	stop        context.CancelFunc
	background  sync.WaitGroup
	saveBudgets func() // nil if they are not saved
}

// New opens the database and loads the policy.
func New(ctx context.Context, opts Options) (in *Instance, err error) {
	in = &Instance{opts: opts}
	opts.Node.Logger = opts.Logger
	var absence *ledger.Absence
	if opts.Database != "" {
		if in.db, err = database.Open(ctx, opts.Database); err != nil {
			return nil, fmt.Errorf("--database: %w", err)
		}
		in.Registry, in.History = registry.New(ctx, in.db, opts.Logger), history.New(in.db, opts.History, opts.Logger)
		in.outbox = notice.New(in.db, opts.Logger)
		in.Ledger = ledger.New(ledger.Options{DB: in.db, Folder: opts.LedgerFolder, KeepHours: opts.History, Logger: opts.Logger, OnQuota: in.outbox.Quota})
		opts.Node.Registry, opts.Node.Observer, opts.Node.OnReceivers = in.Registry, in.History.Observer, in.outbox.SetReceivers
		opts.Node.Ledger = func(r *weir.Record) {
			in.Ledger.Record(r)
			in.outbox.Record(r)
		}
		in.Learner = learning.New(in.db, opts.Logger)
		opts.Node.Demand = in.Learner.Recorder
	} else if opts.Node.Store != nil {
		absence = new(ledger.Absence)
		opts.Node.Ledger = absence.Record
	}
	if in.node, err = node.New(opts.Node); err != nil {
		return nil, errors.Join(err, in.closeDatabase())
	}

	// These outlast ctx, since requests are served until the drain has ended.
	ctx, in.stop = context.WithCancel(context.WithoutCancel(ctx))
	if in.db != nil && opts.Node.Store == nil {
		saver := saved.Restore(ctx, in.db, opts.SavedAs, in.node.Stores().Memory(), opts.Logger)
		in.saveBudgets = func() { in.background.Go(func() { saver.Run(ctx) }) }
	}
	if in.db != nil {
		in.Registry.FollowOverrides(in.node.SetOverrides)
		in.background.Go(func() { in.Registry.Follow(ctx) })
		in.background.Go(func() { in.History.Run(ctx) })
		in.background.Go(func() { in.Learner.Run(ctx) })
		in.background.Go(func() { in.outbox.Run(ctx) })
		in.background.Go(func() { in.outbox.WatchVerifications(ctx, in.Registry) })
		in.background.Go(func() { in.outbox.WatchLimits(ctx, in.calibrate) })
		in.node.Report(in.reportDatabase)
		in.Ledger.Start(in.node)
	}
	if absence != nil {
		in.background.Go(func() { absence.Run(ctx, in.node) })
	}
	return in, nil
}

func (in *Instance) calibrate(ctx context.Context) (*calibrate.Result, error) {
	s := in.node.Snapshot()
	found, err := in.Learner.Calibrate(ctx, s.File, s.Limiter, calibrate.DefaultHeadroom)
	if err != nil {
		return nil, err
	}
	return found.Result, nil
}

func (in *Instance) reportDatabase(report node.ReportFunc) {
	s := in.Ledger.Stats()
	report(node.Gauge, "weir_database_available", node.OneIf(in.Registry.Available()), "0 while the database is failing, and otherwise 1.")
	report(node.Counter, "weir_history_dropped_total", in.History.Dropped(), "Counts left out of the history because the database was down for too long.")
	report(node.Counter, "weir_ledger_lost_total", s.Lost, "Requests that were served and will never be in the ledger.")
	report(node.Gauge, "weir_ledger_waiting_bytes", s.Waiting, "Bytes of the ledger that wait on disk for the database.")
	report(node.Gauge, "weir_ledger_unsaved", s.Unsaved, "Totals of the ledger that are in memory alone.")
	report(node.Counter, "weir_quotas_restored_total", s.Restored, "Counts of quotas that a store had lost, and that were raised to the ledger.")
}

// Listen binds the listeners, or none. After an error it may be called again.
func (in *Instance) Listen(opts serve.Options) (*serve.Server, error) {
	opts.Logger = in.opts.Logger
	handler, err := admin.New(admin.Options{
		Token: in.opts.AdminToken, Node: administered{in}, Registry: in.Registry, History: in.History, Ledger: in.Ledger,
		Learner: in.Learner, Logger: opts.Logger,
	})
	if err != nil {
		return nil, err
	}
	opts.Admin = handler
	if in.db != nil {
		opts.Gateway.Owners = owner.Routes{Registry: in.Registry, Log: opts.Logger}
		opts.Gateway.OnShadow, opts.Gateway.OnBreakerOpen = in.History.CountGuarded, in.outbox.BreakerOpened
	}
	// A start that fails here must not take over the budgets of the node that has the port.
	in.server, err = serve.Listen(in.node, opts)
	if err == nil && in.saveBudgets != nil {
		in.saveBudgets()
	}
	return in.server, err
}

// Close writes what is left of the ledger, the budgets, the history and the decision log.
// The error says so if the ledger has lost anything.
func (in *Instance) Close() (err error) {
	in.node.MakeLastRecords() // while they are still read
	in.stop()
	if in.Ledger != nil {
		err = in.Ledger.Close()
	}
	in.background.Wait()
	return errors.Join(err, in.node.Close(), in.closeDatabase())
}

func (in *Instance) closeDatabase() error {
	if in.db == nil {
		return nil
	}
	return in.db.Close()
}
