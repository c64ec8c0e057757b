// Package store says what the limiter asks of a place that keeps state.
package store

import "context"

// A Store keeps state for any number of limiters. It is safe for concurrent use.
// After an error it may still be using the query, so the caller must not.
type Store interface {
	// Decide answers q in one atomic step. After any error but an [*Unanswered],
	// it has charged nothing and never will.
	Decide(ctx context.Context, q *Query) error
	// Reset forgets what the items' keys have spent in their budgets.
	Reset(ctx context.Context, q *Query) error
	// Restore raises the counts that are below their floors, which were read at a time
	// on the store's clock. It sets the Outcome of each that it has got to.
	Restore(ctx context.Context, floors []Floor, readAt int64) error
}

// A Floor is what one key is known to have spent in the open window of one quota.
type Floor struct {
	Budget *Budget // with that one rule
	Key    []byte
	// A count that is below Least has been lost, and is set to Total.
	Least, Total int64
	Outcome      FloorOutcome
}

// A FloorOutcome is what a store has made of a Floor. The values are restore.lua's.
type FloorOutcome uint8

// The outcomes.
const (
	Unchecked FloorOutcome = iota // the store is away, or the count has been reset since the floor was read
	Whole
	Restored
)

// A Shared store is one that several processes use, and that can be away. It
// sets the States of the queries that it answers.
type Shared interface {
	Store
	// Up reports, at once, whether q is worth sending.
	Up(q *Query) bool
	// Slotted reports whether the keys of one query must have their budgets' Common parts alike.
	Slotted() bool
	// Note adds to a list that all processes share, for so many milliseconds each. It
	// returns all that the list has, each with the time at which it lapses.
	Note(ctx context.Context, list string, notes map[string]int64) (map[string]int64, error)
}

// Unanswered is the error for a query that was sent, and so may be charged yet.
type Unanswered struct {
	Cause error
	// Ended is closed once nothing waits for the answer any more. Then call Fate.
	Ended <-chan struct{}
	Fate  func() Fate
	// Query has its verdicts if the Fate is Answered.
	Query *Query
}

// A Fate is what became of a query that was not answered in time.
type Fate uint8

// The fates.
const (
	Unknown Fate = iota
	NeverRan
	Answered
)

// Lost returns the error for a query whose answer will never come.
func Lost(cause error) *Unanswered {
	ended := make(chan struct{})
	close(ended)
	return &Unanswered{Cause: cause, Ended: ended, Fate: func() Fate { return Unknown }}
}

func (u *Unanswered) Error() string { return u.Cause.Error() }
func (u *Unanswered) Unwrap() error { return u.Cause }
