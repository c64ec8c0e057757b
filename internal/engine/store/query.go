package store

import "github.com/weir/weir/internal/engine/algorithm"

// A Query is a list of items that are judged together, and then holds their
// verdicts. It has no pointers into itself, so it can be built on the stack.
//
// One rule says what is charged: an item is, unless an item in one of the groups
// that it needs has failed. That gives
//
//	all or nothing  every item needs every group
//	shadow          it needs the enforced groups, and they do not need it
//	a trial         it needs what its budget does, with itself in that one's place
//	a debt          it does not need its own group
//
// Except in a peek, no two items have the same key in budgets of the same stored name.
type Query struct {
	Items []Item
	// Keys holds the items' keys, end to end.
	Keys []byte
	// Peek charges nothing.
	Peek bool

	// Event.Now goes in as this process's time, and comes out as the store's.
	// Now and then Seq order the decisions on a key as the store made them.
	algorithm.Event
	Seq uint32
	// Fallback comes out set if the shared store did not answer.
	Fallback bool
	// States has what each rule of each item was left with, end to end.
	States []algorithm.State
}

// Lease is how long a shared store keeps a place in flight that its holder has
// stopped renewing, in milliseconds.
const Lease = 20_000

// An Item is a cost to one key of one budget.
type Item struct {
	Budget *Budget
	Key    Span
	// Cost is negative for a refund. For a place in flight it is 1 or -1.
	Cost  int64
	Needs Groups
	Group uint8
	// Peek has this item judged like any other, and never charged.
	Peek      bool
	OnFailure OnFailure

	// Overflowed is set if the memory store had no room for the key, and used
	// the one that the budget's newcomers share. Set it to reach that one again.
	Overflowed bool
	Verdict    algorithm.Verdict

	// These are the store's, to keep its place between its steps.
	Digest [2]uint64
	Slot   int
}

// OnFailure says what becomes of an item while the shared store does not answer.
type OnFailure uint8

// The choices. An item that passes unjudged is left with the zero Result.
const (
	JudgeHere      OnFailure = iota // from what this node last heard
	PassAndCharge                   // unjudged; the store is told of as much as the limit holds
	PassUncharged                   // unjudged, for a request whose finish will charge it
	FailQuery                       // whatever the other items say
	FailUnlessHeld                  // for giving back a place, which only the store may know of
)

// A Span is the place of a key in [Query.Keys].
type Span struct{ From, To uint32 }

// Groups is a set of groups, which are numbered from 0 to 31.
type Groups uint32

// Key returns an item's key.
func (q *Query) Key(it *Item) []byte { return q.Keys[it.Key.From:it.Key.To] }

// Add appends an item with its key, for a query that is not on the stack.
func (q *Query) Add(key []byte, it Item) {
	it.Key = Span{uint32(len(q.Keys)), uint32(len(q.Keys) + len(key))}
	q.Items = append(q.Items, it)
	q.Keys = append(q.Keys, key...)
}

// Groups returns those that have an item.
func (q *Query) Groups() (all Groups) {
	for i := range q.Items {
		all |= 1 << q.Items[i].Group
	}
	return all
}

// Failed returns the groups in which an item of an answered query has failed.
func (q *Query) Failed() (failed Groups) {
	for i := range q.Items {
		if it := &q.Items[i]; it.Verdict.Fails() {
			failed |= 1 << it.Group
		}
	}
	return failed
}

// Run judges every item and charges those that are to be, through a function
// that sets an item's verdict. The first item is judged last, and so can be
// charged in the same step.
func (q *Query) Run(decide func(item int, charging algorithm.Charging)) {
	var failed Groups
	for i := len(q.Items) - 1; i >= 0; i-- {
		it, charging := &q.Items[i], algorithm.Never
		if i == 0 && !q.Peek && !it.Peek && it.Needs&failed == 0 {
			charging = algorithm.IfItFits
			if it.Needs&(1<<it.Group) == 0 {
				charging = algorithm.Always
			}
		}
		decide(i, charging)
		if it.Verdict.Fails() {
			failed |= 1 << it.Group
		}
	}
	for i := 1; i < len(q.Items) && !q.Peek; i++ {
		if it := &q.Items[i]; it.Needs&failed == 0 && !it.Peek {
			decide(i, algorithm.Always)
		}
	}
}
