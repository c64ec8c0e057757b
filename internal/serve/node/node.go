// Package node is what every listener of one running weir shares: the policy
// in force, its reloading, and the metrics and logs of each decision.
package node

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/identity"
	"github.com/weir/weir/internal/wire"
	"github.com/weir/weir/redisstore"
)

// Options configure a Node. Exactly one of PolicyFile and Policy is set.
type Options struct {
	// PolicyFile is loaded, and then followed as it changes.
	PolicyFile string
	// Policy is a policy that never changes.
	Policy *config.File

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

	Logger *slog.Logger        // default: log nothing
	Getenv func(string) string // where secrets come from; default: os.Getenv
	Now    func() time.Time    // default: the system's clock
}

// A Node decides requests under the current policy. It is safe for concurrent
// use, and must be closed.
type Node struct {
	opts     Options
	log      *slog.Logger
	reporter *wire.Reporter
	metrics  *metrics
	current  atomic.Pointer[Snapshot]

	decisions *weir.DecisionLog // nil without a decision log
	logFile   *logFile          // nil unless the decision log is a file

	reloadMu sync.Mutex
	loaded   reading // what the last load found, whether or not it was good

	stopWatching context.CancelFunc
	watcher      sync.WaitGroup
}

// New loads the policy and opens the decision log.
func New(opts Options) (*Node, error) {
	if (opts.PolicyFile == "") == (opts.Policy == nil) {
		return nil, errors.New("a node needs either a policy file or a policy")
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	n := &Node{opts: opts, log: opts.Logger, reporter: wire.NewReporter(opts.Logger)}
	n.metrics = newMetrics(n)

	file := opts.Policy
	if file == nil {
		n.loaded = read(opts.PolicyFile)
		var err error
		if file, err = n.loaded.parse(opts.PolicyFile); err != nil {
			return nil, err
		}
	}
	if err := n.install(file); err != nil {
		return nil, err
	}
	if err := n.openDecisionLog(); err != nil {
		n.Snapshot().identity.Close()
		return nil, err
	}

	ctx, cancel := context.WithCancel(context.Background())
	n.stopWatching = cancel
	if canReread(opts.PolicyFile) {
		n.watcher.Go(func() { n.watch(ctx) })
	}
	return n, nil
}

// Snapshot returns the policy in force. A listener takes one per request and
// uses it throughout, so that a reload never shows it half of each policy.
func (n *Node) Snapshot() *Snapshot { return n.current.Load() }

// StoreStats returns the shared store's health, and whether there is one.
// Memory is always available.
func (n *Node) StoreStats() (stats redisstore.Stats, shared bool) {
	if n.opts.Store == nil {
		return redisstore.Stats{Available: true}, false
	}
	return n.opts.Store.Stats(), true
}

// ClientAddress returns the address that a request from peer is counted
// under, and warns when an untrusted peer claims another.
func (n *Node) ClientAddress(s *Snapshot, peer netip.Addr, h http.Header) netip.Addr {
	addr, ignored := wire.ClientAddress(&s.File.Policy, peer, h)
	if ignored {
		n.reporter.Untrusted(peer, s.AddressHeader, "trusted_proxies")
	}
	return addr
}

// Decide decides req under s, and records the decision in the metrics and the
// logs. Unless req says whom it is from, the policy's identity sources read h,
// as sent by peer, once the edge has let the request in.
//
// A request that could not be decided is not Allowed, and its Decision renders
// the right answer.
func (n *Node) Decide(ctx context.Context, s *Snapshot, req weir.Request, peer netip.Addr, h http.Header) weir.Decision {
	if req.Application == "" && req.Person == "" {
		req.Identify = func(ctx context.Context) weir.Identity { return n.identify(ctx, s, peer, h) }
	}
	d, _ := s.Limiter.Decide(ctx, req) // d says all that the error does
	if d.By == weir.ByStore && !d.Fallback {
		return d // the caller hung up while Redis decided: nobody was refused
	}
	s.counters.count(&d)
	n.reporter.Decision(&req, &d)
	if n.decisions != nil {
		n.decisions.Record(req, d)
	}
	return d
}

// Peek is Decide without the edge, the charge or the record.
func (n *Node) Peek(ctx context.Context, s *Snapshot, req weir.Request, peer netip.Addr, h http.Header) weir.Decision {
	if req.Application == "" && req.Person == "" {
		req.Identify = func(ctx context.Context) weir.Identity { return n.identify(ctx, s, peer, h) }
	}
	d, _ := s.Limiter.Peek(ctx, req) // d says all that the error does
	return d
}

func (n *Node) identify(ctx context.Context, s *Snapshot, peer netip.Addr, h http.Header) weir.Identity {
	id, source := s.identity.Identify(ctx, peer, h)
	n.metrics.identities[source].Inc()
	return id
}

// Close stops following the policy file and flushes the decision log, unless
// that stays blocked for flushTimeout. Call it once, after the last Decide.
func (n *Node) Close() error {
	n.stopWatching()
	n.watcher.Wait()
	n.Snapshot().identity.Close()
	return n.closeDecisionLog()
}

// install makes file the policy in force, or changes nothing.
func (n *Node) install(file *config.File) error {
	var (
		old      = n.Snapshot()
		limiter  *weir.Limiter
		previous *identity.Resolver
		err      error
	)
	if old == nil {
		opts := weir.Options{Policy: file.Policy, MaxPrincipals: n.opts.MaxPrincipals, Now: n.opts.Now}
		if n.opts.Store != nil {
			opts.Store = n.opts.Store
		}
		limiter, err = weir.New(opts)
	} else {
		limiter, err = old.Limiter.WithPolicy(file.Policy)
		previous = old.identity
	}
	if err != nil {
		return err
	}
	resolver, err := identity.New(file.Identity, identity.Options{
		Logger:    n.log,
		Getenv:    n.opts.Getenv,
		Previous:  previous,
		Untrusted: n.reporter.Untrusted,
	})
	if err != nil {
		return err
	}
	n.current.Store(newSnapshot(file, limiter, resolver, n.metrics))
	if previous != nil {
		previous.Close()
	}
	n.metrics.lastReloadOK.Set(1)
	n.metrics.loadedAt.SetToCurrentTime()
	for _, w := range file.Warnings() {
		n.log.Warn("policy warning", "warning", w.String())
	}
	return nil
}
