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
}

// A Shared store is one that several processes use, and that can be away. It
// sets the States of the queries that it answers.
type Shared interface {
	Store
	// Up reports, at once, whether q is worth sending.
	Up(q *Query) bool
	// Slotted reports whether the keys of one query must have their budgets' Common parts alike.
	Slotted() bool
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
