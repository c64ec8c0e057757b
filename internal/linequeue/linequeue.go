// Package linequeue keeps requests from waiting for a log that is slow, or that nobody reads.
package linequeue

import (
	"bytes"
	"cmp"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// A Queue writes lines on a goroutine of its own. A line that finds it full, or that
// cannot be written, is dropped and counted. It is safe for concurrent use.
type Queue struct {
	out      io.Writer
	maxBytes int
	dropped  atomic.Int64

	mu      sync.Mutex
	queued  []byte
	writing chan struct{} // closed when the queue is empty; nil while it is
	closed  bool

	// These belong to the goroutine that writes.
	torn bool  // the last write stopped within a line
	err  error // the first
}

// New returns a Queue to out that holds up to maxBytes.
func New(out io.Writer, maxBytes int) *Queue { return &Queue{out: out, maxBytes: maxBytes} }

// Write queues one whole line. It never fails.
func (q *Queue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || len(q.queued) >= q.maxBytes {
		q.dropped.Add(1)
		return len(line), nil
	}
	q.queued = append(q.queued, line...)
	if q.writing == nil {
		q.writing = make(chan struct{})
		go q.drain()
	}
	return len(line), nil
}

func (q *Queue) drain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.queued != nil {
		lines := q.queued
		q.queued = nil
		q.mu.Unlock()
		q.write(lines)
		q.mu.Lock()
	}
	close(q.writing)
	q.writing = nil
}

func (q *Queue) write(lines []byte) {
	if q.torn {
		lines = append([]byte{'\n'}, lines...)
	}
	n, err := q.out.Write(lines)
	if err != nil {
		q.err = cmp.Or(q.err, err)
		q.dropped.Add(int64(bytes.Count(lines[max(n, 1):], []byte{'\n'})))
	}
	if n > 0 {
		q.torn = lines[n-1] != '\n'
	}
}

// Dropped returns how many lines were not written.
func (q *Queue) Dropped() int64 { return q.dropped.Load() }

// Flush waits for what is queued, or until giveUp.
func (q *Queue) Flush(giveUp <-chan time.Time) {
	q.mu.Lock()
	writing := q.writing
	q.mu.Unlock()
	if writing != nil {
		select {
		case <-writing:
		case <-giveUp:
		}
	}
}

// Close waits for what is queued, and returns the first error of any write.
func (q *Queue) Close() error {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.Flush(nil)
	return q.err
}
