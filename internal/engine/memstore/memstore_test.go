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

func TestConformance(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, clock *storetest.Clock) store.Store {
		return memstore.New(memstore.Options{Clock: memstore.NewClock(clock.Now)})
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

func budget(name string, kind algorithm.Kind, count, period int64) *store.Budget {
	return storetest.Budget(name, storetest.Rule(kind, count, period))
}

// together puts budgets in one policy.
func (f *fixture) together(budgets ...*store.Budget) { f.KeepRoomFor(budgets) }

func (f *fixture) ask(b *store.Budget, person int, cost int64, peek bool) algorithm.Verdict {
	key := strconv.AppendInt(make([]byte, 0, 8), int64(person), 10)
	q := store.Query{Items: []store.Item{{Budget: b, Key: store.Span{To: uint32(len(key))}, Cost: cost, Needs: 1}}, Keys: key, Peek: peek}
	q.Now = f.clock.Load()
	if err := f.Decide(context.Background(), &q); err != nil {
		panic(err)
	}
	return q.Items[0].Verdict
}

func (f *fixture) spend(b *store.Budget, person int, cost int64) (passed bool) {
	return f.ask(b, person, cost, false).Result == algorithm.Pass
}

func (f *fixture) remaining(b *store.Budget, person int) int64 {
	return f.ask(b, person, 1, true).Remaining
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
		brief, long := budget("brief", kind, 1, second), budget("long", kind, 100, 60*minute)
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
		small, large := budget("small", kind, 10, minute), budget("large", kind, 1000, minute)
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
	other := budget("other", algorithm.Fixed, 10, minute)
	f.spend(budget("lowered", algorithm.Fixed, 1000, minute), 1, 5)
	f.spend(other, 2, 5)
	lowered := budget("lowered", algorithm.Fixed, 5, minute)
	newcomer := other.With(other.Rules...)
	f.together(newcomer, lowered)
	f.spend(newcomer, 3, 1)
	expect(t, "remaining under the lowered count", f.remaining(lowered, 1), 0)
}

func TestNewcomersShareAnOverflowBudget(t *testing.T) {
	eachKind(t, func(t *testing.T, kind algorithm.Kind) {
		f := open(memstore.Options{Principals: 4})
		a, b := budget("a", kind, 2, minute), budget("b", kind, 2, minute)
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

func TestFullStoreKeepsWhoeverWasJustRefused(t *testing.T) {
	eachKind(t, func(t *testing.T, kind algorithm.Kind) {
		f := open(memstore.Options{Principals: 2})
		b := budget("a", kind, 100, 60*minute)
		expect(t, "60 and 60 more pass", [2]bool{f.spend(b, 0, 60), f.spend(b, 0, 60)}, [2]bool{true, false})
		for p := range 10 {
			f.spend(b, 1+p, 90)
		}
		expect(t, "60 more pass", f.spend(b, 0, 60), false)
	})
}

func TestOneBudgetsFloodLeavesRoomForAnother(t *testing.T) {
	f := open(memstore.Options{Principals: 5000})
	flooded, other := budget("flooded", algorithm.Fixed, 1, 60*minute), budget("other", algorithm.Fixed, 1000, 60*minute)
	f.together(flooded, other)
	for p := range 6000 {
		f.spend(flooded, p, 1)
	}
	overflowed := f.Stats().Overflowed
	for p := range 3000 {
		expect(t, "a newcomer to the other has its own count", f.ask(other, p, 1, false).Remaining, 999)
		expect(t, "the exhausted pass", f.spend(flooded, p, 1), false)
	}
	s := f.Stats()
	expect(t, "the flood overflowed, the other did not, and the cap held", [3]bool{overflowed > 0, s.Overflowed == overflowed, s.Principals <= 5000}, [3]bool{true, true, true})
}

func TestRefusedRequestTakesNoRoom(t *testing.T) {
	f := open(memstore.Options{})
	own, chosen := budget("own", algorithm.Fixed, 1, minute), budget("chosen", algorithm.Fixed, 5, minute)
	for i := range 100 {
		q := storetest.Charge(storetest.Person("u1"), 1, own)
		q.Add([]byte(strconv.Itoa(i)), store.Item{Budget: chosen, Cost: 1, Needs: 1})
		q.Now = f.clock.Load()
		expect(t, "error", f.Decide(t.Context(), q), nil)
	}
	expect(t, "entries", f.Stats().Principals, 2)
}

func TestQueryLargerThanTheStoreOverflows(t *testing.T) {
	f := open(memstore.Options{Principals: 2})
	q := storetest.Charge(storetest.Person("u1"), 1, budget("a", algorithm.Fixed, 5, minute), budget("b", algorithm.Fixed, 5, minute), budget("c", algorithm.Fixed, 5, minute))
	q.Now = f.clock.Load()
	expect(t, "error", f.Decide(t.Context(), q), nil)
	expect(t, "stats", f.Stats(), memstore.Stats{Principals: 2, Overflowed: 1})
}

func TestPeekTakesNoRoom(t *testing.T) {
	f := open(memstore.Options{})
	expect(t, "remaining", f.remaining(budget("a", algorithm.Log, 5, minute), 1), 5)
	expect(t, "stats", f.Stats(), memstore.Stats{})
}

func TestLogEntriesAreCappedAndGrantNothing(t *testing.T) {
	f := open(memstore.Options{LogEntries: 10})
	b := budget("a", algorithm.Log, 50, minute)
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
	f.spend(budget("a", algorithm.Log, 5, minute), 1, 1)
	expect(t, "entries", f.Stats().LogEntries, 1)
	expect(t, "error", f.Reset(t.Context(), storetest.Charge([]byte("1"), 0, budget("a", algorithm.Fixed, 1, second))), nil)
	expect(t, "entries after a reset", f.Stats().LogEntries, 0)
}

func TestIdleStoreEmptiesItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{Store: memstore.New(memstore.Options{Clock: memstore.NewClock(nil)})}
		b := budget("a", algorithm.Log, 5, minute)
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
		b := budget("a", kind, 3, minute)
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
