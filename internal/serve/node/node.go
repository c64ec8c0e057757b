// Package node is what every listener of one running weir shares: the policy
// in force, its reloading, and the metrics and logs of each decision.
package node

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/lint"
	"github.com/weir/weir/internal/engine/stores"
	"github.com/weir/weir/internal/serve/identity"
	"github.com/weir/weir/internal/traffic/demand"
	"github.com/weir/weir/internal/wire/reporter"
	"github.com/weir/weir/redisstore"
)

// Options configure a Node. It has a PolicyFile or a Policy, or else an EnvoyConfig.
type Options struct {
	// PolicyFile is loaded, and then followed as it changes.
	PolicyFile string
	// Policy is a policy that never changes.
	Policy *config.File

	// EnvoyConfig is a file or a folder of envoyproxy/ratelimit's, which is followed too.
	EnvoyConfig string
	// EnvoyShadow puts all of its rules in shadow.
	EnvoyShadow bool
	// CheckFrom, if set, replaces the policy's.
	CheckFrom []netip.Prefix

	// Store shares budgets with other nodes, if set. The caller closes it.
	Store *redisstore.Store
	// MaxPrincipals caps the memory store. Zero means the library's default.
	MaxPrincipals int
	// DecisionLog is a file to append decisions to, "-" for Stdout, or empty
	// for no log.
	DecisionLog string
	Stdout      io.Writer
	// Name tells this node from others in the decision log.
	Name string
	// Version is published in weir_build_info.
	Version string

	// Registry knows applications' tiers and API keys, if set.
	Registry Registry
	// Observer, if set, is given each policy, with Envoy's files.
	// What it returns reads the record of each request under them, and must not block.
	Observer func(*config.File) func(*weir.Record)
	// Ledger, if set, reads every record, and must not block.
	Ledger func(*weir.Record)
	// OnReceivers, if set, is given those of each policy that comes into force.
	OnReceivers func([]config.Receiver)
	// Demand, if set, is told of each request to the API.
	Demand *demand.Recorder

	// LogLinesDropped, if set, counts the lines that Logger has lost.
	LogLinesDropped func() int64

	Logger *slog.Logger        // default: log nothing
	Getenv func(string) string // where secrets come from; default: os.Getenv
	Now    func() time.Time    // default: the system's clock
}

// A Registry answers from memory, so that no request waits for it.
type Registry interface {
	// Tier returns an application's tier, or "".
	Tier(application string) string
	// KeyHolder returns the application that holds an API key, or "".
	KeyHolder(key string) string
	// Loaded reports whether it has read the applications yet.
	Loaded() bool
}

// A Node decides requests under the current policy. It is safe for concurrent
// use, and must be closed.
type Node struct {
	*reporter.Reporter
	opts    Options
	log     *slog.Logger
	metrics *metrics
	stores  *stores.Stores
	current atomic.Pointer[Snapshot]

	decisions *weir.DecisionLog // nil without a decision log
	logFile   *logFile          // nil unless the decision log is a file

	lastFallback atomic.Int64 // in Unix milliseconds

	readsPolicy bool // false with no policy file, or once a pipe has given its text
	reloadMu    sync.Mutex
	loaded      reading         // what the last load found, whether or not it was good
	overrides   []weir.Override // the registry's
	reloadFault atomic.Pointer[error]

	stopWatching context.CancelFunc
	watcher      sync.WaitGroup
}

// New loads the policy and opens the decision log.
func New(opts Options) (*Node, error) {
	if opts.PolicyFile != "" && opts.Policy != nil || opts.PolicyFile+opts.EnvoyConfig == "" && opts.Policy == nil {
		return nil, errors.New("a node needs either a policy file or a policy")
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	if opts.Getenv == nil {
		opts.Getenv = os.Getenv
	}
	n := &Node{opts: opts, log: opts.Logger, Reporter: reporter.New(opts.Logger)}
	n.metrics = newMetrics(n)
	n.stores = n.openStores()

	n.readsPolicy = opts.PolicyFile != ""
	n.loaded = n.read()
	n.readsPolicy = canReread(opts.PolicyFile)
	file, err := n.parse(n.loaded)
	if err != nil {
		return nil, err
	}
	if err := n.install(file); err != nil {
		return nil, err
	}
	if err := n.openDecisionLog(); err != nil {
		n.Snapshot().Identity.CloseExcept(nil)
		return nil, err
	}

	ctx, cancel := context.WithCancel(context.Background())
	n.stopWatching = cancel
	n.watcher.Go(func() { n.monitor(ctx) })
	if n.readsPolicy || opts.EnvoyConfig != "" {
		n.watcher.Go(func() { n.watch(ctx) })
	}
	return n, nil
}

// Snapshot returns the policy in force. A listener takes one per request and
// uses it throughout, so that a reload never shows it half of each policy.
func (n *Node) Snapshot() *Snapshot { return n.current.Load() }

// Limiter returns the one that is in force.
func (n *Node) Limiter() *weir.Limiter { return n.Snapshot().Limiter }

// AwaitsRegistry reports whether the node has a registry that it has yet to read.
func (n *Node) AwaitsRegistry() bool { return n.opts.Registry != nil && !n.opts.Registry.Loaded() }

// Name tells this node from others.
func (n *Node) Name() string { return n.opts.Name }

// MakeLastRecords waits no longer for tickets to be finished, nor for what would be waiting in shadow.
func (n *Node) MakeLastRecords() {
	n.stores.Tickets.GiveUpAll()
	n.stores.Lines.Stop()
}

// Close makes the last records, stops following the policy file, and flushes the decision
// log, unless that stays blocked for flushTimeout. Call it once, after the last request.
func (n *Node) Close() error {
	n.MakeLastRecords()
	n.awaitBacklog()
	n.stopWatching()
	n.watcher.Wait()
	n.Snapshot().Identity.CloseExcept(nil)
	return n.closeDecisionLog()
}

// SetOverrides puts the registry's overrides in force, after the policy's own.
func (n *Node) SetOverrides(overrides []weir.Override) {
	n.reloadMu.Lock()
	defer n.reloadMu.Unlock()
	n.overrides = overrides
	next := *n.Snapshot()
	if err := n.addLimiter(&next); err != nil {
		n.log.Error("overrides not applied", "error", err)
		return
	}
	n.current.Store(&next)
}

// addLimiter gives s one for its policy and the registry's overrides, which goes
// on from what has been spent.
func (n *Node) addLimiter(s *Snapshot) error {
	opts := weir.Options{Store: n.stores, OnFinish: s.Record}
	if n.opts.Registry != nil {
		opts.TierOf = n.opts.Registry.Tier
	}
	unfit, err := config.AddOverrides(s.File.Policy, n.overrides, func(p weir.Policy) (err error) {
		opts.Policy = p
		s.Limiter, err = weir.New(opts)
		return err
	})
	if err != nil {
		return err
	}
	for _, fault := range unfit {
		n.log.Warn("some of the registry's overrides do not fit the policy, and are not in force", "overrides", len(unfit), "example", fault)
		break
	}
	s.Values = s.File.ValuesInUse(s.Limiter.Policy().Overrides)
	return nil
}

// install makes file the policy in force, or changes nothing.
func (n *Node) install(file *config.File) error {
	headers, err := upstreamHeaders(file, n.opts.Getenv)
	if err != nil {
		return err
	}
	receivers, err := file.Receivers(n.opts.Getenv)
	if err != nil {
		return err
	}
	var previous *identity.Resolver
	if old := n.Snapshot(); old != nil {
		previous = old.Identity
	}
	resolver, err := identity.New(file.Identity, identity.Options{
		Logger:    n.log,
		Getenv:    n.opts.Getenv,
		Previous:  previous,
		Untrusted: n.Untrusted,
		LookupKey: n.lookupKey,
	})
	if err != nil {
		return err
	}
	next := n.newSnapshot(file, resolver)
	next.UpstreamHeaders = headers
	if err := n.addLimiter(next); err != nil {
		resolver.CloseExcept(previous)
		return err
	}
	if n.opts.Observer != nil {
		next.observe = n.opts.Observer(file)
	}
	for i := 0; file.Envoy != nil && i < len(file.Envoy.Warnings); i++ {
		n.log.Warn("policy warning", "warning", file.Envoy.Warnings[i].Error())
	}
	if n.opts.OnReceivers != nil {
		n.opts.OnReceivers(receivers)
	} else if receivers != nil {
		n.log.Warn("no notice is sent, since they wait in the database", "fix", "give --database a SQLite file or a postgres:// URL")
	}
	n.logQuotaChanges(n.Snapshot(), next)
	n.current.Store(next)
	n.reloadFault.Store(nil)
	if previous != nil {
		previous.CloseExcept(resolver)
	}
	if n.opts.Registry == nil && (file.Verification != nil || resolver.KeyHeaders != nil) {
		n.log.Warn("the policy's verification and api_key have no effect without a database")
	}
	for _, b := range file.Budgets {
		if n.opts.Registry == nil && b.Metered {
			n.log.Warn("there is no ledger without a database: what a metered budget serves is not kept, and a quota that is lost starts afresh",
				"budget", b.Name, "fix", "give --database a file or a postgres:// URL")
		}
	}
	for _, w := range lint.Warnings(file) {
		n.log.Warn("policy warning", "warning", w.Error())
	}
	return nil
}
