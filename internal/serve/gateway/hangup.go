package gateway

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/wire/hangup"
)

const (
	// maxAbandoned is how many of a node's requests go on without their callers. Each holds a connection.
	maxAbandoned = 10_000
	// maxDiscarded is how much of an answer is read once its caller has left.
	maxDiscarded = 64 << 20
)

// A lifeline keeps an exchange with the upstream going when its caller has left: see package
// hangup. The nil lifeline is for a request that holds nothing, and ends with its caller.
type lifeline struct {
	// ctx ends the exchange, and unwanted tells the upstream that nobody wants it.
	ctx, unwanted context.Context
	cancel, tell  context.CancelFunc
	unwatch       func() bool
	abandoned     *atomic.Int64
	// cancelsToTell is set for an HTTP/2 answer that has begun, and has no cost to be read.
	// Only ending it can tell its upstream, and nothing more is needed from that.
	cancelsToTell atomic.Bool

	mu     sync.Mutex
	timers []*time.Timer // nil unless it counts as abandoned
	ended  bool
}

func (g *Gateway) newLifeline(caller context.Context) *lifeline {
	l := &lifeline{abandoned: &g.abandoned}
	l.ctx, l.cancel = context.WithCancel(g.CutOff)
	l.unwanted, l.tell = context.WithCancel(context.Background())
	l.unwatch = context.AfterFunc(caller, l.callerLeft)
	return l
}

func (l *lifeline) callerLeft() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended || l.timers != nil {
		return
	}
	l.timers = []*time.Timer{time.AfterFunc(hangup.Longest, l.cancel), time.AfterFunc(hangup.Grace, func() {
		l.tell()
		if l.cancelsToTell.Load() {
			l.cancel()
		}
	})}
	if l.abandoned.Add(1) > maxAbandoned {
		l.cancel()
	}
}

// told reports whether the upstream has been told, and so may cut its answer short or fail it.
func (l *lifeline) told() bool { return l != nil && l.unwanted.Err() != nil }

// discard reads the rest of an answer that its caller has stopped taking.
func (l *lifeline) discard(answer io.Reader) {
	if l != nil {
		l.callerLeft()
		_, _ = io.CopyN(io.Discard, answer, maxDiscarded) // whatever ends it, the meter has what came
	}
}

func (l *lifeline) end() {
	l.unwatch()
	l.cancel()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	for _, timer := range l.timers {
		timer.Stop()
	}
	if l.timers != nil {
		l.abandoned.Add(-1)
	}
}
