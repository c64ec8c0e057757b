// Package stores is all that one process keeps counts in: its memory and, if it has
// one, a shared store. To its users they are one store, which outlasts an outage.
//
// While the shared store answers, memory mirrors what it says of each key. While
// it does not, the process decides from that mirror, and keeps a backlog of what it
// has let through. Once the shared store is back, the backlog is added to it.
package stores

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine/line"
	"github.com/weir/weir/internal/engine/memstore"
	"github.com/weir/weir/internal/engine/store"
)

// Options configure Stores. Every field is optional.
type Options struct {
	// Principals and LogEntries are as in [memstore.Options].
	Principals, LogEntries int
	// Now replaces the clock of this process.
	Now func() time.Time
	// Simulation replaces it too, and lets requests wait on it.
	Simulation *line.Simulation
	// OnAsk is told how long the shared store took over each decision, and of its failure.
	OnAsk func(took time.Duration, err error)
}

// A Source is what a limiter gets its Stores from: a [Remote], or Stores that are open already.
type Source interface{ open(Options) *Stores }

// A Remote carries a shared store through the public API without showing its
// methods, which can therefore still change.
type Remote struct{ shared store.Shared }

// NewRemote returns a Remote for shared.
func NewRemote(shared store.Shared) Remote { return Remote{shared} }

// Stores are safe for concurrent use.
type Stores struct {
	// Edge has the edge's counts, which are never shared. Local has all others, or their mirror.
	Edge, Local *memstore.Store
	// Clock is this process's own. Local's follows the shared store's.
	Clock *memstore.Clock
	// Tickets are the requests that this process has handed over.
	Tickets Tickets
	// Lines have those that wait.
	Lines line.Room

	shared  store.Shared // nil on one node
	onAsk   func(time.Duration, error)
	backlog backlog
	canWait bool
}

// Open returns the Stores of a source. With none, they are in memory alone.
func Open(source Source, opts Options) *Stores {
	if source == nil {
		source = Remote{}
	}
	return source.open(opts)
}

func (s *Stores) open(Options) *Stores { return s }

func (r Remote) open(opts Options) *Stores {
	canWait := opts.Now == nil
	if simulation := opts.Simulation; simulation != nil {
		opts.Now, canWait = func() time.Time { return time.UnixMilli(simulation.Now) }, true
	}
	memory := memstore.Options{Principals: opts.Principals, LogEntries: opts.LogEntries, Clock: memstore.NewClock(opts.Now)}
	s := &Stores{Edge: memstore.New(memory), Clock: memory.Clock, shared: r.shared, onAsk: opts.OnAsk, canWait: canWait}
	s.Lines.Simulation = opts.Simulation
	if r.shared != nil {
		memory.Clock = memstore.NewClock(opts.Now)
		s.backlog.debts = map[account]*debt{}
	}
	s.Local = memstore.New(memory)
	s.Tickets.Budget, s.Tickets.Receipts = newStubBudget(), newReceiptBudget()
	return s
}

// Shared reports whether there is a shared store.
func (s *Stores) Shared() bool { return s.shared != nil }

// CanWait reports whether time passes for a request that waits, as it does not on a clock that is merely read.
func (s *Stores) CanWait() bool { return s.canWait }

// Slotted is as in [store.Shared].
func (s *Stores) Slotted() bool { return s.shared != nil && s.shared.Slotted() }

// Memory returns the stores that are in this process, in the order in which they are saved.
func (s *Stores) Memory() []*memstore.Store { return []*memstore.Store{s.Edge, s.Local} }

// Now returns the time, by the wall clock of the store that has the last word.
func (s *Stores) Now() int64 {
	if s.shared != nil {
		return s.Local.Now()
	}
	return s.Clock.Wall()
}

// Backlog returns how many keys have one, and how many charges there was no room for.
func (s *Stores) Backlog() (keys, lost int64) { return s.backlog.size.Load(), s.backlog.lost.Load() }

// Decide answers q in one atomic step, and does not keep it. While the shared store
// is away, each item's OnFailure says what happens, and the error may be [ErrUnavailable].
func (s *Stores) Decide(ctx context.Context, q *store.Query) error {
	if s.shared == nil {
		return s.Local.Decide(ctx, q)
	}
	began := time.Now()
	cause := s.ask(ctx, q)
	if cause != nil && ctx.Err() != nil {
		return ctx.Err() // which is no failure of the store
	}
	if s.onAsk != nil {
		s.onAsk(time.Since(began), cause)
	}
	if cause != nil {
		return s.fallBack(ctx, q, cause)
	}
	return nil
}

var queries = sync.Pool{New: func() any { return new(store.Query) }}

// copyOf returns a query like q that is not on the caller's stack.
func copyOf(q *store.Query) *store.Query {
	c := queries.Get().(*store.Query)
	c.Items = append(c.Items[:0], q.Items...)
	c.Keys = append(c.Keys[:0], q.Keys...)
	c.Peek, c.Event = q.Peek, q.Event
	return c
}

// ask has the shared store answer q, after adding what its keys have spent meanwhile.
func (s *Stores) ask(ctx context.Context, q *store.Query) error {
	sent := copyOf(q)
	if err := s.catchUp(ctx, sent); err != nil {
		return err
	}
	if err := s.shared.Decide(ctx, sent); err != nil {
		return err
	}
	for i := range q.Items {
		q.Items[i].Verdict = sent.Items[i].Verdict
	}
	q.Now, q.Seq = sent.Now, sent.Seq
	s.Local.Mirror(sent)
	clear(sent.States)
	queries.Put(sent)
	return nil
}

// maxLookUpItems fit in one decision of a shared store.
const maxLookUpItems = 200

// LookUp answers a peek at any budgets, in one round trip. It never answers from the
// mirror: if the shared store is away, the error is [ErrUnavailable].
func (s *Stores) LookUp(ctx context.Context, q *store.Query) error {
	if s.shared == nil {
		return s.Local.Decide(ctx, q)
	}
	// Slots may hold each budget on another server. The parts are asked for all at once.
	var (
		asking sync.WaitGroup
		errs   = make([]error, len(q.Items))
	)
	for from := 0; from < len(q.Items); {
		to := from + 1
		for to < min(len(q.Items), from+maxLookUpItems) && (!s.Slotted() || q.Items[to].Budget.Name == q.Items[from].Budget.Name) {
			to++
		}
		part := &store.Query{Items: q.Items[from:to], Keys: q.Keys, Peek: true, Event: q.Event}
		err := &errs[from]
		asking.Go(func() {
			*err = s.catchUp(ctx, part)
			if *err == nil {
				*err = s.shared.Decide(ctx, part)
			}
		})
		from = to
	}
	asking.Wait()
	return unavailable(errors.Join(errs...))
}

// Reset forgets what the items' keys have spent in their budgets.
func (s *Stores) Reset(ctx context.Context, q *store.Query) error {
	if s.shared == nil {
		return s.Local.Reset(ctx, q)
	}
	s.backlog.forget(q)
	return errors.Join(s.Local.Reset(ctx, copyOf(q)), unavailable(s.shared.Reset(ctx, q)))
}

// Restore raises the counts that are below their floors. While the shared store is away
// it raises the mirror's, so that the outage forgives nothing, and leaves them Unchecked.
func (s *Stores) Restore(ctx context.Context, floors []store.Floor, readAt int64) error {
	if s.shared == nil {
		return s.Local.Restore(ctx, floors, readAt)
	}
	// A count that lacks only this process's backlog has not been lost.
	s.payAll(ctx)
	err := s.shared.Restore(ctx, floors, readAt)
	if err != nil {
		unchecked := slices.DeleteFunc(slices.Clone(floors), func(f store.Floor) bool { return f.Outcome != store.Unchecked })
		return errors.Join(unavailable(err), s.Local.Restore(ctx, unchecked, readAt))
	}
	return nil
}

// Note is as in [store.Shared]. With no shared store the list is always empty.
func (s *Stores) Note(ctx context.Context, list string, notes map[string]int64) (map[string]int64, error) {
	if s.shared == nil {
		return nil, nil
	}
	return s.shared.Note(ctx, list, notes)
}
