package redisstore

import (
	"runtime"
	"slices"
	"time"
)

// The watchdog is the one thing that times Redis. A plain timer could not tell a
// silent Redis from a process that is too busy to read its answer, so the watchdog
// looks often, and counts only the intervals after which it was on time itself.

const (
	// maxLateness is how much longer than the timeout a decision can wait, in a
	// process that is too busy to send it or to read its answer.
	maxLateness = 5 * time.Second
	// looksPerTimeout is how finely the watchdog counts.
	looksPerTimeout = 10
	// lingerFor is how much longer a call that was given up on waits for its
	// answer, which says what Redis has charged.
	lingerFor = 10 * time.Second
)

func (s *Store) longestWait() time.Duration { return s.timeout + maxLateness }

func (s *Store) lookEvery() time.Duration { return max(s.timeout/looksPerTimeout, time.Millisecond) }

func (l *lane) watchLocked() {
	if !l.watching {
		l.watching = true
		time.AfterFunc(l.store.lookEvery(), l.watch)
	}
}

func (l *lane) watch() {
	runtime.Gosched() // to be as late as any other goroutine is
	l.mu.Lock()
	defer l.mu.Unlock()
	s, now := l.store, time.Now()
	for _, b := range slices.Clone(l.flying) {
		if passed := now.Sub(b.watched); passed < 2*s.lookEvery()+time.Millisecond {
			b.waited += passed
		}
		b.watched = now
		switch {
		case b.waited >= s.timeout:
			l.endLocked(b, errTimeout)
			l.recordLocked(errTimeout)
		case now.After(b.deadline):
			l.endLocked(b, errLate)
		default:
			continue
		}
		go l.work() // in the place of its sender, who goes on waiting
	}
	for len(l.waiting) > 0 && now.After(l.waiting[0].deadline) {
		l.endLocked(l.waiting[0], errLate)
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
	l.watching = false
	if len(l.flying)+len(l.waiting) > 0 {
		l.watchLocked()
	}
}
