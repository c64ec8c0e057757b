package redisstore

import (
	"context"
	"sync/atomic"
	"time"
)

// A batch is decisions that travel together. They belong to the lane's lock until
// it is sent, then to its sender, and to their callers once done is closed with
// no error.
//
// It is also the context of its call, which so needs no timer of its own.
type batch struct {
	decisions []*decision
	items     int
	deadline  time.Time // when its callers go on, however busy this process is

	// These belong to the lane's lock.
	sent    bool
	watched time.Time     // when the watchdog last looked
	waited  time.Duration // as far as the watchdog can vouch
	err     error

	state    atomic.Int32
	done     chan struct{} // closed when its callers may go on
	returned chan struct{} // closed when its sender has
}

// The states of a batch. One that has been given up is never written.
const (
	unwritten = iota
	written
	givenUp
)

func (s *Store) newBatch() *batch {
	return &batch{
		decisions: make([]*decision, 0, maxBatch/4), deadline: time.Now().Add(s.longestWait()),
		done: make(chan struct{}), returned: make(chan struct{}),
	}
}

func (b *batch) full() bool { return len(b.decisions) >= maxBatch || b.items >= maxBatchItems }

func (b *batch) Deadline() (time.Time, bool) { return b.deadline.Add(lingerFor), true }
func (b *batch) Done() <-chan struct{}       { return b.done }
func (b *batch) Value(any) any               { return nil }

func (b *batch) Err() error {
	select {
	case <-b.done:
		return context.Canceled
	default:
		return nil
	}
}

// mayWrite is called as a call is written to its connection.
func (b *batch) mayWrite() bool {
	return b.state.CompareAndSwap(unwritten, written) || b.state.Load() == written
}

// giveUp reports whether b was never written, and sees to it that it will not be.
func (b *batch) giveUp() bool {
	return b.state.CompareAndSwap(unwritten, givenUp) || b.state.Load() == givenUp
}
