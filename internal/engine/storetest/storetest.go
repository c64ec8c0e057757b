// Package storetest is the conformance suite that every store passes, and the
// model that it holds them to.
package storetest

import (
	"context"
	"crypto/rand"
	"flag"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// Start is where timelines begin, in Unix milliseconds. Every period that
// divides a week has a window that begins there.
const Start = 2930 * 7 * 24 * 60 * minute

const (
	second int64 = 1000
	minute       = 60 * second
)

// Kinds are the algorithms, by the names that a policy gives them.
var Kinds = map[string]algorithm.Kind{
	"sliding-window-counter": algorithm.Counter,
	"fixed-window":           algorithm.Fixed,
	"sliding-log":            algorithm.Log,
	"token-bucket":           algorithm.Bucket,
}

// A Clock holds Unix milliseconds, and moves only when it is set. It is safe
// for concurrent use.
type Clock struct{ atomic.Int64 }

// Now returns the time.
func (c *Clock) Now() time.Time { return time.UnixMilli(c.Load()) }

// A Factory returns a store that takes its time from clock. It need not be
// empty: each case uses categories of its own.
type Factory func(t *testing.T, clock *Clock) store.Store

// Run runs the conformance suite.
func Run(t *testing.T, open Factory) {
	start := func(t *testing.T) subject {
		clock := new(Clock)
		clock.Store(Start)
		return subject{open(t, clock), clock}
	}
	t.Run("worked examples", func(t *testing.T) { workedExamples(t, start(t)) })
	t.Run("distinct principals", func(t *testing.T) { distinctPrincipals(t, start(t)) })
	for name, kind := range Kinds {
		t.Run(name+"/model", func(t *testing.T) { matchesModel(t, start(t), kind) })
		t.Run(name+"/clock steps back", func(t *testing.T) { clockStepsBack(t, start(t), kind) })
		t.Run(name+"/contention", func(t *testing.T) { contention(t, start(t), kind) })
	}
	t.Run("changing algorithms", func(t *testing.T) {
		matchesModel(t, start(t), algorithm.Counter, algorithm.Fixed, algorithm.Log, algorithm.Bucket)
	})
}

// Name returns a category's name that no other case has used.
func Name() string { return rand.Text() }

var fixSeed = sync.OnceFunc(func() {
	if f := flag.Lookup("rapid.seed"); f.Value.String() == "0" {
		_ = f.Value.Set("1") // a number always parses
	}
})

// Check is [rapid.Check] with a fixed seed, unless -rapid.seed gives another.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	fixSeed()
	rapid.Check(t, property)
}

// A subject is the store under test.
type subject struct {
	store store.Store
	clock *Clock
}

func (s subject) decide(t rapid.TB, q store.Query) store.Answer {
	t.Helper()
	a, err := s.store.Decide(context.Background(), q)
	if err != nil {
		t.Fatalf("Decide: %v", err)
	}
	return a
}

func (s subject) reset(t rapid.TB, p store.Principal, budgets ...*store.Budget) {
	t.Helper()
	if err := s.store.Reset(context.Background(), p, budgets); err != nil {
		t.Fatalf("Reset: %v", err)
	}
}

// Rule returns the rule of count per period, with no burst.
func Rule(kind algorithm.Kind, count, period int64) algorithm.Rule {
	return algorithm.Rule{Kind: kind, Count: count, Capacity: count, Period: period}
}
