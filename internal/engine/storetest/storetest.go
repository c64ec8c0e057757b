// Package storetest is the conformance suite that every store passes, and the
// model that it holds them to.
package storetest

import (
	"context"
	"crypto/rand"
	"flag"
	"net/netip"
	"strconv"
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
	"sliding-window":         algorithm.Window,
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
// empty: each case uses budgets of its own.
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
	t.Run("quota/model", func(t *testing.T) { matchesModel(t, start(t), algorithm.Quota) })
	t.Run("places in flight/model", func(t *testing.T) { matchesModel(t, start(t), algorithm.InFlight) })
	t.Run("absurd debts", func(t *testing.T) { absurdDebts(t, start(t)) })
	t.Run("changing algorithms", func(t *testing.T) {
		matchesModel(t, start(t), algorithm.Counter, algorithm.Fixed, algorithm.Log, algorithm.Bucket)
		matchesModel(t, start(t), algorithm.Window, algorithm.Fixed, algorithm.Log, algorithm.Bucket)
	})
	t.Run("a counter carries over", func(t *testing.T) { counterCarriesOver(t, start(t)) })
}

// Name returns a budget's name that no other case has used.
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

func (s subject) decide(t rapid.TB, q *store.Query) *store.Query {
	t.Helper()
	q.Now = s.clock.Load()
	if err := s.store.Decide(context.Background(), q); err != nil {
		t.Fatalf("Decide: %v", err)
	}
	return q
}

// spend charges a cost if it fits, and peek does not.
func (s subject) spend(t rapid.TB, b *store.Budget, cost int64) algorithm.Verdict {
	return s.decide(t, Charge(Person(""), cost, b)).Items[0].Verdict
}

func (s subject) peek(t rapid.TB, b *store.Budget) algorithm.Verdict {
	return s.decide(t, Peek(Person(""), 1, b)).Items[0].Verdict
}

// Budget returns a budget per principal.
func Budget(name string, rules ...algorithm.Rule) *store.Budget {
	return &store.Budget{Name: name, Rules: rules, Per: store.Principal, Common: store.Principal}
}

// Trial returns the trial of a budget per principal.
func Trial(name string, rules ...algorithm.Rule) *store.Budget {
	b := Budget(name, rules...)
	b.Trial = true
	return b
}

// Person returns the key of a principal who is a person.
func Person(name string) []byte { return store.AppendPrincipal(nil, "", name, netip.Addr{}) }

// Charge returns a query that charges a key in each of the budgets that the cost fits.
func Charge(key []byte, cost int64, budgets ...*store.Budget) *store.Query {
	q := new(store.Query)
	for i, b := range budgets {
		q.Add(key, store.Item{Budget: b, Cost: cost, Group: uint8(i), Needs: 1 << i})
	}
	return q
}

// Peek returns a query like Charge's that charges nothing.
func Peek(key []byte, cost int64, budgets ...*store.Budget) *store.Query {
	q := Charge(key, cost, budgets...)
	q.Peek = true
	return q
}

// Verdicts returns those of q's items.
func Verdicts(q *store.Query) (all []algorithm.Verdict) {
	for _, it := range q.Items {
		all = append(all, it.Verdict)
	}
	return all
}

// Rule returns the rule of count per period, with no burst.
func Rule(kind algorithm.Kind, count, period int64) algorithm.Rule {
	return algorithm.Rule{Kind: kind, Count: count, Capacity: count, Period: period}
}

// SetCases sets how many cases each property tries, unless -rapid.checks does.
func SetCases(t *testing.T, n int) {
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "rapid.checks" })
	if !given {
		f := flag.Lookup("rapid.checks")
		_ = f.Value.Set(strconv.Itoa(n)) // a number always parses
		t.Cleanup(func() { _ = f.Value.Set(f.DefValue) })
	}
}
