package redisstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/periodic"
)

const (
	// checkEvery is how often failing masters are probed, and how late a change
	// of state can be logged.
	checkEvery = 200 * time.Millisecond
	// idleTicks make a round of a second, after which a master that was not asked is probed.
	idleTicks = 5
	// mapEvery is how often a healthy Cluster is asked which master has which slot.
	mapEvery = 10 * time.Second
	// logFailuresEvery is how often failures that make no outage are logged.
	logFailuresEvery = 10 * time.Second
	// patience bounds the monitor's own commands, reconnection included.
	patience = time.Second
)

// A laneMap says which lane serves each slot. It only groups decisions and
// failures: go-redis still does the routing, so a stale one misroutes nothing.
type laneMap struct {
	lanes  []*lane
	bySlot []uint16 // index in lanes; nil if there is only one
}

func (m *laneMap) lane(slot uint16) *lane {
	if m.bySlot == nil {
		return m.lanes[0]
	}
	return m.lanes[m.bySlot[slot]]
}

// monitor probes idle masters, closes the breakers of those that answer again,
// follows a Cluster's topology, and logs each change of state. No request waits on it.
func (s *Store) monitor(ctx context.Context) {
	s.warmUp(ctx, s.lanes.Load().lanes[0])
	var (
		mapped   time.Time
		failures failureLog
	)
	tick, available := 0, true
	for range periodic.Ticks(ctx, checkEvery) {
		tick++
		if s.cluster != nil && (!available || time.Since(mapped) > mapEvery) && s.mapCluster(ctx) {
			mapped = time.Now()
		}
		cause := s.failure()
		if available != (cause == nil) {
			available = cause == nil
			if available {
				s.log.InfoContext(ctx, "store available")
			} else {
				s.outages.Add(1)
				s.log.WarnContext(ctx, "store unavailable", "error", cause)
			}
		}
		failures.look(ctx, s, available)
		var probes sync.WaitGroup
		for _, l := range s.lanes.Load().lanes {
			// A breaker that has only just opened is logged before it can close.
			if !available && l.failure() != nil {
				probes.Go(func() { s.probe(ctx, l) })
			} else if l.inDoubt(tick%idleTicks == 0) {
				peek := s.newProbe(l.key())
				peek.chargeNothing()
				probes.Go(func() { _ = l.decide(ctx, peek) }) // the breaker takes note
			}
		}
		probes.Wait()
	}
}

// A failureLog logs the decisions that fail while Redis counts as available.
type failureLog struct {
	accounted, seen int64 // of the Store's failures; seen at the last look
	loggedAt        time.Time
}

func (f *failureLog) look(ctx context.Context, s *Store, available bool) {
	// Failures wait one look, in which they may turn out to be the start of an outage.
	switch now := s.failures.Load(); {
	case !available:
		f.accounted, f.seen = now, -1
	case f.seen < 0:
		f.accounted, f.seen = now, now
	case f.seen > f.accounted && time.Since(f.loggedAt) >= logFailuresEvery:
		s.log.WarnContext(ctx, "store failed some decisions, so they fell back", "decisions", now-f.accounted, "error", explain(*s.lastFailure.Load()))
		f.accounted, f.loggedAt = now, time.Now()
	default:
		f.seen = now
	}
}

// inDoubt reports whether l is idle, and its last call has failed or, at the end
// of a round, it has had no answer in that round.
func (l *lane) inDoubt(roundEnds bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	doubt := l.senders == 0 && !l.open && (l.failures > 0 || roundEnds && !l.answered)
	l.answered = l.answered && !roundEnds
	return doubt
}

// failure returns why some breaker is open, or nil.
func (s *Store) failure() error {
	for _, l := range s.lanes.Load().lanes {
		if err := l.failure(); err != nil {
			return err
		}
	}
	return nil
}

// warmUp connects to a new lane's master and loads the script, so that the first
// decisions do not spend their timeout on it. If that fails, the breaker opens.
func (s *Store) warmUp(ctx context.Context, l *lane) {
	err := s.charge(ctx, l)
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		err = s.timedProbe(ctx, l) // this process may have been the slow one
	}
	if err != nil && !concernsOneSlot(err) && ctx.Err() == nil {
		l.trip(err)
	}
}

// timedProbe makes a charge that the watchdog times, even if l's breaker is open.
func (s *Store) timedProbe(ctx context.Context, l *lane) error {
	d := s.newProbe(l.key())
	d.probesBreaker = true
	return l.decide(ctx, d)
}

// probe closes l's breaker if its master takes a charge within the timeout.
// Nothing less would do: a replica answers a ping, so does a Redis that is full,
// and a user who may write may not be allowed the script. The first charge may
// have to reconnect, so the second is the one that is timed.
func (s *Store) probe(ctx context.Context, l *lane) {
	if s.charge(ctx, l) == nil && s.timedProbe(ctx, l) == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.open, l.cause = false, nil
	}
}

// probeBudget has a name that no category can.
var probeBudget = &store.Budget{
	Name: "/probe", Per: store.Principal, Common: store.Principal,
	Rules: []algorithm.Rule{{Kind: algorithm.Fixed, Count: algorithm.MaxCount, Capacity: algorithm.MaxCount, Period: 1000}},
}

func probeKey(n int) []byte { return store.AppendPrincipal(nil, "", strconv.Itoa(n), netip.Addr{}) }

func (s *Store) newProbe(key []byte) *decision {
	q := new(store.Query)
	q.Add(key, store.Item{Budget: probeBudget, Cost: 1})
	return s.newDecision(q)
}

func (s *Store) charge(ctx context.Context, l *lane) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout+patience)
	defer cancel()
	return s.run(ctx, []*decision{s.newProbe(l.key())})
}

// mapCluster gives each master a lane of its own, so that one that fails
// leaves the other masters' principals alone. It reports whether it could.
func (s *Store) mapCluster(ctx context.Context) bool {
	ranges, err := s.slotRanges(ctx)
	if err != nil || len(ranges) == 0 {
		return false
	}
	next := &laneMap{bySlot: make([]uint16, slots)}
	old := s.lanes.Load()
	for _, r := range ranges {
		if len(r.Nodes) == 0 || r.Start < 0 || r.End >= slots {
			return false
		}
		n := next.index(r, old, s)
		for slot := r.Start; slot <= r.End; slot++ {
			next.bySlot[slot] = n
		}
	}
	var connecting sync.WaitGroup
	for _, l := range next.lanes {
		// A lane whose probe key has moved to another master would probe the wrong one.
		l.chooseProbe(next)
		if !slices.Contains(old.lanes, l) {
			connecting.Go(func() { s.warmUp(ctx, l) })
		}
	}
	connecting.Wait()
	s.lanes.Store(next)
	return true
}

// slotRanges asks a master that is not known to be failing, if there is one.
// Left to itself, go-redis would as soon wait for one that is frozen.
func (s *Store) slotRanges(ctx context.Context) ([]redis.ClusterSlot, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s.cluster.ReloadState(ctx)
	var node redis.ClusterCmdable = s.cluster
	healthy := slices.DeleteFunc(slices.Clone(s.lanes.Load().lanes), func(l *lane) bool { return l.failure() != nil })
	if len(healthy) > 0 {
		master, err := s.cluster.MasterForKey(ctx, s.newProbe(healthy[rand.N(len(healthy))].key()).keys[0])
		if err != nil {
			return nil, err
		}
		node = master
	}
	return node.ClusterSlots(ctx).Result()
}

// index returns the number of the lane for r's master, which it carries over
// from old or adds.
func (m *laneMap) index(r redis.ClusterSlot, old *laneMap, s *Store) uint16 {
	named := func(l *lane) bool { return l.name == r.Nodes[0].Addr }
	if i := slices.IndexFunc(m.lanes, named); i >= 0 {
		return uint16(i)
	}
	l := s.newLane(r.Nodes[0].Addr)
	if i := slices.IndexFunc(old.lanes, named); i >= 0 {
		l = old.lanes[i]
	}
	m.lanes = append(m.lanes, l)
	return uint16(len(m.lanes) - 1)
}

// chooseProbe finds l a probe key in one of its own slots, unless it has one.
func (l *lane) chooseProbe(m *laneMap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := 0; m.lane(l.store.newProbe(l.probe).slot) != l && i < 16*slots; i++ {
		l.probe = probeKey(i)
	}
}

func (l *lane) key() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.probe
}

func (l *lane) trip(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failures = failuresToOpen
	l.recordLocked(cause)
}

func (l *lane) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause == nil || l.name == "" {
		return explain(l.cause)
	}
	return fmt.Errorf("%s: %w", l.name, explain(l.cause))
}
