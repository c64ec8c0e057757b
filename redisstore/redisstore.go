// Package redisstore keeps a [weir.Limiter]'s budgets in Redis 7 or Valkey, so
// that any number of processes share them exactly.
//
// A decision is one atomic step on Redis's clock, however many limits it has.
// Decisions that arrive while others are in flight travel together. When Redis
// is slow or down, the policy's OnStoreFailure decides until it is back.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/stores"
)

// Options configure a [Store].
type Options struct {
	// Prefix starts every key, and keeps apart the APIs that share a Redis. It
	// has up to 64 letters, digits and _ . : - characters. The default is "weir".
	Prefix string
	// Timeout is how long Redis may be silent before a decision goes on without
	// it. The default is 50 ms. Time that this process loses to being busy does
	// not count, up to 5 seconds.
	Timeout time.Duration
	// Logger gets one line when Redis becomes unavailable, and one when it is
	// back. It is also told, now and then, of decisions that fail short of that.
	Logger *slog.Logger
}

// A Store is a [weir.Store] in Redis, for weir.Options.Store. It is safe for
// concurrent use, and must be closed.
type Store struct {
	handle
	client     redis.UniversalClient
	cluster    *redis.ClusterClient // nil unless client is one
	ownsClient bool
	prefix     string // up to the tag
	timeout    time.Duration
	log        *slog.Logger

	// Tests change these.
	maxInFlight int
	testClock   atomic.Pointer[func() (microseconds int64)]

	lanes             atomic.Pointer[laneMap]
	failures, outages atomic.Int64
	clockAhead        atomic.Int64 // Redis's less this machine's, in milliseconds
	homes             *homes
	lastFailure       atomic.Pointer[error]

	// slotted is set for a Cluster, and for one that hides behind a single address.
	slotted       atomic.Bool
	becameSlotted chan struct{}

	closed atomic.Bool
	life   context.Context
	stop   context.CancelFunc
	done   sync.WaitGroup
}

type handle = stores.Remote

var (
	_            weir.Store = (*Store)(nil)
	prefixSyntax            = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,64}$`)
	errClosed               = errors.New("the store is closed")
)

// Open returns a Store on the Redis that url names. It does not wait for Redis,
// and succeeds while that is down.
//
//	redis://user:password@host:6379/0
//	redis+sentinel://user:password@host1:26379,host2:26379/master/0
//	redis+cluster://user:password@host1:6379,host2:6379
//
// Start with rediss for TLS, which takes ca_file, cert_file and key_file as
// query parameters. Sentinels take sentinel_username and sentinel_password.
// Any other parameter is go-redis's, except those that read from replicas.
func Open(url string, opts Options) (*Store, error) {
	s, err := newStore(opts)
	if err != nil {
		return nil, err
	}
	client, err := s.connect(url)
	if err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	s.ownsClient = true
	s.start(client)
	return s, nil
}

// New returns a Store on a client of your own: a single server's, a failover
// client or a Cluster's. Whatever its options, a decision waits no longer than
// the timeout and a charge is never sent twice. Set its ContextTimeoutEnabled,
// or recovery and Close can take as long as its ReadTimeout.
//
// Prefer [Open]. Over TLS, a client of your own does not notice that the server
// has closed an idle connection, and the call that finds out is a store failure.
func New(client redis.UniversalClient, opts Options) (*Store, error) {
	if _, ring := client.(*redis.Ring); client == nil || ring {
		return nil, errors.New("redisstore: give a client for one server, for Sentinel or for a Cluster")
	}
	s, err := newStore(opts)
	if err == nil {
		s.start(client)
	}
	return s, err
}

func newStore(opts Options) (*Store, error) {
	prefix := cmp.Or(opts.Prefix, "weir")
	switch {
	case !prefixSyntax.MatchString(prefix):
		return nil, fmt.Errorf("redisstore: %.80q is not a usable prefix: use up to 64 letters, digits and _ . : -", prefix)
	case opts.Timeout < 0:
		return nil, errors.New("redisstore: the timeout is negative")
	}
	s := &Store{
		homes:         newHomes(),
		becameSlotted: make(chan struct{}),
		maxInFlight:   maxInFlight,
		prefix:        prefix + ":" + formatVersion + ":{",
		timeout:       cmp.Or(opts.Timeout, 50*time.Millisecond),
		log:           cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
	}
	s.handle = stores.NewRemote(backend{s})
	s.lanes.Store(&laneMap{lanes: []*lane{s.newLane("")}})
	return s, nil
}

func (s *Store) start(client redis.UniversalClient) {
	s.client = client
	s.cluster, _ = client.(*redis.ClusterClient)
	if s.cluster != nil {
		s.useSlots()
	}
	s.life, s.stop = context.WithCancel(context.Background())
	s.done.Go(func() { s.monitor(s.life) })
	s.done.Go(func() { s.followHomes(s.life) })
}

func (s *Store) useSlots() {
	if !s.slotted.Swap(true) {
		close(s.becameSlotted)
	}
}

// Stats describe a Store's health.
type Stats struct {
	// Available is false while Redis, or any master of a Cluster, is failing
	// and is left alone.
	Available bool
	// Outages counts the times that it has become unavailable.
	Outages int64
	// Failures counts the decisions that Redis did not make.
	Failures int64
}

// Stats returns the Store's Stats.
func (s *Store) Stats() Stats {
	return Stats{Available: s.failure() == nil, Outages: s.outages.Load(), Failures: s.failures.Load()}
}

// Close stops the Store, and closes the client if Open made it. Later
// decisions follow the policy's OnStoreFailure.
func (s *Store) Close() (err error) {
	if s.closed.Swap(true) {
		return nil
	}
	s.stop()
	if s.ownsClient {
		err = s.client.Close()
	}
	s.done.Wait()
	return err
}

// backend has the methods that a Limiter calls, which are not public.
type backend struct{ *Store }

func (s backend) Decide(ctx context.Context, q *store.Query) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.closed.Load() {
		return errClosed
	}
	err := s.decide(ctx, q)
	// A slot that is moving takes no call whose keys are partly on each side.
	for pause, waited := time.Millisecond, time.Duration(0); concernsOneSlot(err) && waited < s.timeout && ctx.Err() == nil; pause *= 2 {
		pause = min(pause, s.timeout-waited)
		time.Sleep(pause)
		waited, err = waited+pause, s.decide(ctx, q)
	}
	if err != nil && ctx.Err() == nil {
		s.lastFailure.Store(new(err))
		s.failures.Add(1)
	}
	return err
}

func (s *Store) decide(ctx context.Context, q *store.Query) error {
	d := s.newDecision(q)
	if d.slotted {
		s.carryOver(ctx, d)
	}
	err := s.submit(ctx, d)
	if err == nil {
		spareDecisions.Put(d)
	}
	return err
}

// submit has d made by its master, and answers its query.
func (s *Store) submit(ctx context.Context, d *decision) error {
	return s.lanes.Load().lane(d.slot).decide(ctx, d)
}

func (s backend) Slotted() bool { return s.slotted.Load() }

func (s backend) Up(q *store.Query) bool {
	tag := tagOf(q.Items[0].Budget, q.Key(&q.Items[0]), q.Items[0].Budget.Common)
	return !s.closed.Load() && s.lanes.Load().lane(tag.slot()).failure() == nil
}
