// Package store says what the limiter asks of a place that keeps state.
package store

import (
	"context"
	"net/netip"

	"github.com/weir/weir/internal/engine/algorithm"
)

// A Principal is whose budget it is. Address is set only when both names are empty.
type Principal struct {
	Application string
	Person      string
	Address     netip.Addr
}

// A Budget is a set of limits that are charged all together or not at all.
//
// State is keyed by Category, Trial, principal, and each rule's kind and
// period. It is never keyed by a count or by Tier, so it survives a change of
// either. A Budget is not modified once a store has seen it.
type Budget struct {
	Category string
	Trial    bool
	Tier     string
	Rules    []algorithm.Rule // of one kind, by rising period
}

// A Query asks for one decision. Live and Trial are judged independently, in
// one atomic step. Either may be nil.
type Query struct {
	Principal   Principal
	Live, Trial *Budget
	Cost        int64
	Peek        bool // charge nothing
}

// An Answer holds the verdict of each budget in a Query.
type Answer struct {
	Live, Trial algorithm.Verdict
	// Time is the store's clock in Unix milliseconds. Time and then Seq order
	// a principal's decisions as the store made them.
	Time int64
	Seq  uint32
}

// A Store keeps state for any number of limiters. It is safe for concurrent use.
type Store interface {
	Decide(ctx context.Context, q Query) (Answer, error)
	// Reset forgets what p has spent in the budgets.
	Reset(ctx context.Context, p Principal, budgets []*Budget) error
}

// Opaque carries a Store through the public API without showing its methods,
// which can therefore still change. A type implements it by embedding a Handle.
type Opaque interface{ unwrap() Store }

// A Handle is an Opaque.
type Handle struct{ store Store }

func (h Handle) unwrap() Store { return h.store }

// Wrap returns a Handle that carries s.
func Wrap(s Store) Handle { return Handle{s} }

// Unwrap returns the Store that o carries.
func Unwrap(o Opaque) Store { return o.unwrap() }
