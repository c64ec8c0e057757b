// Package instance puts one running weir together: a node and its listeners,
// with the registry, the history and the admin handler beside them.
package instance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/client"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/owner"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/control/saved"
	"github.com/weir/weir/internal/serve"
	"github.com/weir/weir/internal/serve/node"
)

// Options configure an Instance.
type Options struct {
	Node node.Options
	// Database is a SQLite file or a postgres:// URL, or empty for none.
	Database string
	// History is how long counts are kept.
	History time.Duration
	// SavedAs names the node's budgets in the database, where it has no Redis.
	SavedAs    string
	AdminToken string
	Logger     *slog.Logger
}

// An Instance is one weir. Call Listen, then its Server's Serve, and then Close.
type Instance struct {
	// Registry and History are nil without a database.
	Registry *registry.Registry
	History  *history.History

	opts   Options
	db     *database.DB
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
	if opts.Database != "" {
		if in.db, err = database.Open(ctx, opts.Database); err != nil {
			return nil, fmt.Errorf("--database: %w", err)
		}
		in.Registry, in.History = registry.New(ctx, in.db, opts.Logger), history.New(in.db, opts.History, opts.Logger)
		opts.Node.Registry, opts.Node.Observer = in.Registry, in.History.Observer
	}
	if in.node, err = node.New(opts.Node); err != nil {
		return nil, errors.Join(err, in.closeDatabase())
	}

	var saver *saved.Saver
	if in.db != nil && opts.Node.Store == nil {
		saver = saved.Restore(ctx, in.db, opts.SavedAs, in.node.Stores().Memory(), opts.Logger)
	}

	// These outlast ctx, since requests are served until the drain has ended.
	ctx, in.stop = context.WithCancel(context.WithoutCancel(ctx))
	if saver != nil {
		in.saveBudgets = func() { in.background.Go(func() { saver.Run(ctx) }) }
	}
	if in.db != nil {
		in.Registry.FollowOverrides(in.node.SetOverrides)
		in.background.Go(func() { in.Registry.Follow(ctx) })
		in.background.Go(func() { in.History.Run(ctx) })
		in.node.WatchDatabase(in.Registry.Available, in.History.Dropped)
	}
	return in, nil
}

// Listen binds the listeners, or none. After an error it may be called again.
func (in *Instance) Listen(opts serve.Options) (*serve.Server, error) {
	opts.Logger = in.opts.Logger
	handler, err := admin.New(admin.Options{
		Token: in.opts.AdminToken, Node: administered{in}, Registry: in.Registry, History: in.History, Logger: opts.Logger,
	})
	if err != nil {
		return nil, err
	}
	opts.Admin = client.Marked(handler)
	if in.db != nil {
		opts.Owners, opts.Ready = owner.Routes{Registry: in.Registry, Log: opts.Logger}, in.ready
		opts.OnShadow = in.History.CountGuarded
	}
	// A start that fails here must not take over the budgets of the node that has the port.
	if in.server, err = serve.Listen(in.node, opts); err == nil && in.saveBudgets != nil {
		in.saveBudgets()
	}
	return in.server, err
}

// ready keeps traffic away from a node that would give verified applications
// the ordinary limits.
func (in *Instance) ready() error {
	if !in.Registry.Loaded() {
		return errors.New("the registry has not been loaded: the database is unavailable")
	}
	return nil
}

// Close writes what is left of the budgets, the history and the decision log.
func (in *Instance) Close() error {
	in.node.Stores().Tickets.GiveUpAll() // while the history still takes their records
	in.stop()
	in.background.Wait()
	return errors.Join(in.node.Close(), in.closeDatabase())
}

func (in *Instance) closeDatabase() error {
	if in.db == nil {
		return nil
	}
	return in.db.Close()
}
