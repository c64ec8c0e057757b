package gateway

import (
	"context"
	"io"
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
}

func (g *Gateway) newLifeline(caller context.Context) *lifeline {
	l := &lifeline{abandoned: &g.abandoned}
	l.ctx, l.cancel = context.WithCancel(g.CutOff)
	l.unwanted, l.tell = context.WithCancel(context.Background())
	l.unwatch = context.AfterFunc(caller, l.outlastCaller)
	return l
}

// outlastCaller runs at most once, from when the caller leaves until the exchange has ended.
func (l *lifeline) outlastCaller() {
	defer l.cancel()
	defer l.abandoned.Add(-1)
	if l.abandoned.Add(1) > maxAbandoned || !l.lasts(hangup.Grace) {
		return
	}
	l.tell()
	if !l.cancelsToTell.Load() {
		l.lasts(hangup.Longest - hangup.Grace)
	}
}

// lasts waits for so long, unless the exchange ends first.
func (l *lifeline) lasts(wait time.Duration) bool {
	select {
	case <-time.After(wait):
		return true
	case <-l.ctx.Done():
		return false
	}
}

// told reports whether the upstream has been told, and so may cut its answer short or fail it.
func (l *lifeline) told() bool { return l != nil && l.unwanted.Err() != nil }

// discard reads the rest of an answer that its caller has stopped taking.
func (l *lifeline) discard(answer io.Reader) {
	if l == nil {
		return
	}
	if l.unwatch() { // or it is running already
		go l.outlastCaller()
	}
	_, _ = io.CopyN(io.Discard, answer, maxDiscarded) // whatever ends it, the meter has what came
}

func (l *lifeline) end() {
	l.unwatch()
	l.cancel()
}
