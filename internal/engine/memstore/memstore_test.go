package memstore_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/memstore"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/storetest"
)

const (
	second = 1000
	minute = 60 * second
)

// An adapter makes a Store a [store.Store].
type adapter struct {
	store *memstore.Store
	clock *storetest.Clock
}

func (s adapter) Decide(_ context.Context, q store.Query) (a store.Answer, err error) {
	bound := memstore.Query{Now: s.clock.Load(), Cost: q.Cost, Peek: q.Peek}
	if q.Live != nil {
		bound.Live, err = s.store.Bind(q.Live)
	}
	if q.Trial != nil && err == nil {
		bound.Trial, err = s.store.Bind(q.Trial)
	}
	if err == nil {
		s.store.Decide(&q.Principal, &bound, &a)
	}
	return a, err
}

func (s adapter) Reset(_ context.Context, p store.Principal, budgets []*store.Budget) error {
	s.store.Reset(&p, budgets)
	return nil
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, clock *storetest.Clock) store.Store {
		return adapter{memstore.New(memstore.Options{Clock: memstore.NewClock(clock.Now)}), clock}
	})
}

type fixture struct {
	*memstore.Store
	clock storetest.Clock
}

func open(opts memstore.Options) *fixture {
	f := new(fixture)
	f.clock.Store(storetest.Start)
	opts.Clock = memstore.NewClock(f.clock.Now)
	f.Store = memstore.New(opts)
	return f
}

func (f *fixture) budget(category string, kind algorithm.Kind, count, period int64) *memstore.Budget {
	return f.bind(category, storetest.Rule(kind, count, period))
}

func (f *fixture) bind(category string, rules ...algorithm.Rule) *memstore.Budget {
	b, err := f.Bind(&store.Budget{Category: category, Rules: rules})
	if err != nil {
		panic(err)
	}
	return b
}

func (f *fixture) ask(person int, q memstore.Query) algorithm.Verdict {
	var a store.Answer
	q.Now = f.clock.Load()
	f.Decide(&store.Principal{Person: strconv.Itoa(person)}, &q, &a)
	return a.Live
}

func (f *fixture) spend(b *memstore.Budget, person int, cost int64) (passed bool) {
	return f.ask(person, memstore.Query{Live: b, Cost: cost}).Result == algorithm.Pass
}

func (f *fixture) remaining(b *memstore.Budget, person int) int64 {
	return f.ask(person, memstore.Query{Live: b, Cost: 1, Peek: true}).Remaining
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func eachKind(t *testing.T, test func(*testing.T, algorithm.Kind)) {
	for name, kind := range storetest.Kinds {
		t.Run(name, func(t *testing.T) { test(t, kind) })
	}
}

func TestFullStoreForgetsTheExpiredFirst(t *testing.T) {
	eachKind(t, func(t *testing.T, kind algorithm.Kind) {
		f := open(memstore.Options{Principals: 4096})
		brief, long := f.budget("brief", kind, 1, second), f.budget("long", kind, 100, 60*minute)
		for p := range 2048 {
			f.spend(brief, p, 1)
			f.spend(long, p, 1)
		}
		f.clock.Add(2 * second)
		for p := range 2048 {
			f.spend(long, 2048+p, 1)
		}
		for p := range 4096 {
			expect(t, "remaining", f.remaining(long, p), 99)
		}
		expect(t, "forgotten or overflowed", f.Stats().Forgotten+f.Stats().Overflowed, 0)
	})
}

func TestFullStoreForgetsTheSmallestShare(t *testing.T) {
	eachKind(t, func(t *testing.T, kind algorithm.Kind) {
		f := open(memstore.Options{Principals: 3})
		small, large := f.budget("small", kind, 10, minute), f.budget("large", kind, 1000, minute)
		f.spend(small, 1, 2)
		f.spend(large, 2, 100) // the most spent, and the smallest share
		f.spend(small, 3, 9)
		f.spend(small, 4, 5)
		expect(t, "remaining", [4]int64{f.remaining(small, 1), f.remaining(large, 2), f.remaining(small, 3), f.remaining(small, 4)}, [4]int64{8, 1000, 1, 5})
		expect(t, "forgotten", f.Stats().Forgotten, 1)
	})
}

func TestFullStoreWeighsAgainstTheNewestCount(t *testing.T) {
	f := open(memstore.Options{Principals: 2})
	other := f.budget("other", algorithm.Fixed, 10, minute)
	f.spend(f.budget("lowered", algorithm.Fixed, 1000, minute), 1, 5)
	f.spend(other, 2, 5)
	lowered := f.budget("lowered", algorithm.Fixed, 5, minute)
	f.spend(other, 3, 1)
	expect(t, "remaining under the lowered count", f.remaining(lowered, 1), 0)
}

func TestNewcomersShareAnOverflowBudget(t *testing.T) {
	eachKind(t, func(t *testing.T, kind algorithm.Kind) {
		f := open(memstore.Options{Principals: 4})
		a, b := f.budget("a", kind, 2, minute), f.budget("b", kind, 2, minute)
		for p := range 4 {
			f.spend(a, p, 2)
		}
		expect(t, "newcomers pass", [4]bool{f.spend(a, 10, 1), f.spend(a, 11, 1), f.spend(a, 12, 1), f.spend(b, 13, 1)}, [4]bool{true, true, false, true})
		for p := range 4 {
			expect(t, "an exhausted principal passes", f.spend(a, p, 1), false)
		}
		s := f.Stats()
		expect(t, "principals, forgotten, overflowed", [3]int64{s.Principals, s.Forgotten, s.Overflowed}, [3]int64{4, 0, 4})

		f.clock.Add(2 * minute)
		expect(t, "newcomers pass once there is room", f.spend(a, 10, 2) && f.spend(a, 11, 2), true)
		expect(t, "overflowed", f.Stats().Overflowed, 4)
	})
}

func TestPeekTakesNoRoom(t *testing.T) {
	f := open(memstore.Options{})
	expect(t, "remaining", f.remaining(f.budget("a", algorithm.Log, 5, minute), 1), 5)
	expect(t, "stats", f.Stats(), memstore.Stats{})
}

func TestLogEntriesAreCappedAndGrantNothing(t *testing.T) {
	f := open(memstore.Options{LogEntries: 10})
	b := f.budget("a", algorithm.Log, 50, minute)
	for range 50 {
		expect(t, "passes", f.spend(b, 1, 1), true)
		f.clock.Add(second)
	}
	expect(t, "stats", f.Stats(), memstore.Stats{Principals: 1, LogEntries: 10, Merged: 40})
	for at := int64(50); at < 109; at++ {
		f.clock.Store(storetest.Start + at*second)
		if got, exact := f.remaining(b, 1), max(at-59, 0); got > exact {
			t.Fatalf("at %d s, %d remain, and an exact log leaves %d", at, got, exact)
		}
	}
	f.clock.Add(second)
	expect(t, "remaining a period after the last charge", f.remaining(b, 1), 50)
	f.Sweep()
	expect(t, "stats after a sweep", f.Stats(), memstore.Stats{Merged: 40})
}

func TestResetGivesLogEntriesBack(t *testing.T) {
	f := open(memstore.Options{})
	f.spend(f.budget("a", algorithm.Log, 5, minute), 1, 1)
	expect(t, "entries", f.Stats().LogEntries, 1)
	f.Reset(&store.Principal{Person: "1"}, []*store.Budget{{Category: "a"}})
	expect(t, "entries after a reset", f.Stats().LogEntries, 0)
}

func TestIdleStoreEmptiesItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{Store: memstore.New(memstore.Options{Clock: memstore.NewClock(nil)})}
		b := f.budget("a", algorithm.Log, 5, minute)
		for range 2 { // sweeping starts again after it has stopped
			f.clock.Store(time.Now().UnixMilli())
			for p := range 1000 {
				f.spend(b, p, 1)
			}
			time.Sleep(59 * time.Second)
			expect(t, "within the period", f.Stats(), memstore.Stats{Principals: 1000, LogEntries: 1000})
			time.Sleep(12 * time.Second)
			expect(t, "after it", f.Stats(), memstore.Stats{})
		}
	})
}

func TestContentionAtTheCap(t *testing.T) {
	eachKind(t, func(t *testing.T, kind algorithm.Kind) {
		const room, callers, each, exhausted = 2048, 4, 3000, 100
		f := open(memstore.Options{Principals: room})
		b := f.budget("a", kind, 3, minute)
		for p := range exhausted {
			f.spend(b, p, 3)
		}
		var wg sync.WaitGroup
		var wrong atomic.Int64
		for c := range callers {
			wg.Go(func() {
				for i := range each {
					if !f.spend(b, exhausted+c*each+i, 1) || f.spend(b, i%exhausted, 1) || f.Stats().Principals > room {
						wrong.Add(1)
					}
					if i%1000 == 0 {
						f.Sweep()
					}
				}
			})
		}
		wg.Wait()
		expect(t, "newcomers refused, exhausted let in or cap passed", wrong.Load(), 0)
		expect(t, "held and forgotten", f.Stats().Principals+f.Stats().Forgotten, exhausted+callers*each)
		f.clock.Add(2 * minute)
		f.Sweep()
		expect(t, "left after expiry", f.Stats().Principals+f.Stats().LogEntries, 0)
	})
}
