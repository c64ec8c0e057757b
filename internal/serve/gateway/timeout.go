package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

var (
	errTimeout = errors.New("no response headers within the resource's timeout")
	errStalled = errors.New("the caller's upload stalled")
)

// A countdown cancels an exchange whose upstream has had its timeout and sent
// no response headers. Time spent waiting for the caller's upload is not the
// upstream's, and does not count. The nil countdown never runs out.
type countdown struct {
	x      *exchange
	start  time.Time
	cancel context.CancelFunc

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
	cause   error
}

func (x *exchange) startCountdown(cancel context.CancelFunc) *countdown {
	c := &countdown{x: x, start: time.Now(), cancel: cancel}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer = time.AfterFunc(x.timeout, c.check)
	return c
}

func (c *countdown) check() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return
	}
	x := c.x
	waited, waiting := x.body.waits()
	switch left := x.timeout - (time.Since(c.start) - waited); {
	case waiting >= x.timeout:
		c.cause = errStalled
	case left > 0:
		c.timer.Reset(max(min(left, x.timeout-waiting), 10*time.Millisecond))
		return
	default:
		c.cause = errTimeout
	}
	c.cancel()
	if x.body != nil && !x.body.finished.Load() {
		// The transport does not return while it is reading the body.
		_ = http.NewResponseController(x.w).SetReadDeadline(time.Now())
	}
}

// stop ends the countdown, and returns why it ran out if it had.
func (c *countdown) stop() error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	c.timer.Stop()
	return c.cause
}
