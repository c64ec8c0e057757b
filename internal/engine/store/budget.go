package store

import (
	"sync/atomic"

	"github.com/weir/weir/internal/engine/algorithm"
)

// A Budget is a set of rules of one kind, which are charged all together or not
// at all. It is not modified once a store has seen it.
//
// State is kept by [Budget.StoredName], by Per and the key, and by each rule's
// kind and period. It is never kept by a count or by Tier, so it survives a
// change of either.
type Budget struct {
	Name  string
	Trial bool
	Tier  string
	Rules []algorithm.Rule // by rising period

	// Per is what the keys are made of. Common is the part of Per that every
	// budget has which is ever in a query with this one, so a store that spreads
	// keys over servers can place them by it.
	Per, Common Parts

	// Refunds is set if charges can be given back: see [algorithm.ResetMark].
	Refunds bool
	// NoMirror keeps a node from going on from what the shared store last said of it.
	NoMirror bool
	// Uncapped keeps its keys out of the memory store's cap. Its user bounds them.
	Uncapped bool

	// Owner is whatever the caller knows this budget by.
	Owner any
	// Cache is where the memory store keeps what it has worked out about it.
	// So a Budget is only ever given to one of them.
	Cache atomic.Value
}

// PlacesSuffix ends the stored name of a limit in flight.
const PlacesSuffix = "/places"

// StoredName returns the name that b's state is kept under. The algorithms
// share one, so that each keeps its state while another is in use.
func (b *Budget) StoredName() string {
	name := b.Name
	if b.Trial {
		name += "/trial"
	}
	switch b.Rules[0].Kind {
	case algorithm.Quota:
		name += "/quota"
	case algorithm.InFlight:
		name += PlacesSuffix
	}
	return name
}

// With returns a budget that shares b's state, and has other rules of its kind.
func (b *Budget) With(rules ...algorithm.Rule) *Budget {
	return &Budget{
		Name: b.Name, Trial: b.Trial, Tier: b.Tier, Rules: rules, Per: b.Per, Common: b.Common,
		Refunds: b.Refunds, NoMirror: b.NoMirror, Uncapped: b.Uncapped, Owner: b.Owner,
	}
}

// Only returns a budget that shares b's state, and has one of its rules.
func (b *Budget) Only(rule int) *Budget {
	if len(b.Rules) == 1 {
		return b
	}
	return b.With(b.Rules[rule])
}
