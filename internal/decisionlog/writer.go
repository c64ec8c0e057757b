package decisionlog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"sync"
	"sync/atomic"
)

const (
	// The queue rides out a writer that stalls for a third of a second at
	// 50,000 decisions a second.
	maxQueued      = 16384
	maxQueuedBytes = 32 << 20
	// flushAt is the size of a write while the queue stays busy.
	flushAt = 64 << 10
)

// A Writer encodes records on a goroutine of its own.
type Writer struct {
	wait    bool
	queue   chan *Record
	bytes   atomic.Int64
	dropped atomic.Int64

	mu     sync.RWMutex // held for writing to close the queue
	closed bool

	done chan struct{}
	err  error // set before done is closed
}

// NewWriter returns a Writer to w. With wait, a full queue holds up Write
// rather than losing the record.
func NewWriter(w io.Writer, wait bool) *Writer {
	lw := &Writer{wait: wait, queue: make(chan *Record, maxQueued), done: make(chan struct{})}
	go lw.run(w)
	return lw
}

// Write queues r, which the caller must not use again.
func (w *Writer) Write(r *Record) {
	size := r.size()
	if !w.enqueue(r, w.bytes.Add(size) <= maxQueuedBytes) {
		w.bytes.Add(-size)
		w.dropped.Add(1)
	}
}

func (w *Writer) enqueue(r *Record, fits bool) bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	switch {
	case w.closed:
		return false
	case w.wait:
		w.queue <- r
		return true
	case !fits:
		return false
	}
	select {
	case w.queue <- r:
		return true
	default:
		return false
	}
}

func (w *Writer) run(out io.Writer) {
	defer close(w.done)
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	torn := false // the last write stopped within a line
	for r := range w.queue {
		if torn && buf.Len() == 0 {
			buf.WriteByte('\n')
		}
		_ = enc.Encode(r) // a Record always encodes, and a Buffer never fails
		w.bytes.Add(-r.size())
		if len(w.queue) > 0 && buf.Len() < flushAt {
			continue
		}
		batch := buf.Bytes()
		n, err := out.Write(batch)
		if err != nil {
			w.err = cmp.Or(w.err, err)
			w.dropped.Add(int64(bytes.Count(batch[max(n, 1):], []byte{'\n'})))
		}
		if n > 0 {
			torn = batch[n-1] != '\n'
		}
		buf.Reset()
	}
}

// Dropped returns how many records were not written.
func (w *Writer) Dropped() int64 { return w.dropped.Load() }

// Close writes what is queued, and returns the first error of any write.
func (w *Writer) Close() error {
	w.mu.Lock()
	if !w.closed {
		w.closed = true
		close(w.queue)
	}
	w.mu.Unlock()
	<-w.done
	return w.err
}
