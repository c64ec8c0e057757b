package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

var (
	errTimeout = errors.New("no response headers within the resource's timeout")
	errStalled = rejection{http.StatusRequestTimeout, "The request body stopped arriving."}
)

// longestPause returns how long an upload may stall before it is cut off.
func (x *exchange) longestPause() time.Duration {
	if x.shadow {
		return max(x.timeout, x.gateway.stallTimeout)
	}
	return cmp.Or(x.timeout, x.gateway.stallTimeout)
}

// watchPause tells guards in shadow if their timeout passes before stop is called.
// It is for a body that is read before there is a countdown.
func (x *exchange) watchPause() (stop func()) {
	if !x.shadow || x.timeout == 0 {
		return func() {}
	}
	told := make(chan struct{})
	timer := time.AfterFunc(x.timeout, func() {
		x.passage.cutOff(errStalled)
		close(told)
	})
	return func() {
		if !timer.Stop() {
			<-told
		}
	}
}

// A countdown cancels an exchange whose upstream has had its timeout and sent
// no response headers, or whose upload has paused for as long. Time spent
// waiting for the upload is not the upstream's. The nil countdown never runs out.
//
// In shadow it tells the guards instead, and goes on as if there were no timeout.
type countdown struct {
	x      *exchange
	start  time.Time
	cancel context.CancelFunc

	mu      sync.Mutex
	timeout time.Duration // 0 for none
	pause   time.Duration // the longest in the upload
	timer   *time.Timer
	stopped bool
	cause   error
}

func (x *exchange) startCountdown(cancel context.CancelFunc) *countdown {
	c := &countdown{x: x, start: time.Now(), cancel: cancel, timeout: x.timeout, pause: cmp.Or(x.timeout, x.gateway.stallTimeout)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer = time.AfterFunc(c.pause, c.check)
	return c
}

func (c *countdown) check() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return
	}
	left, cause := c.leftLocked()
	if cause != nil && c.x.shadow && c.timeout > 0 {
		c.x.passage.cutOff(cause)
		c.timeout = 0
		c.pause = c.x.longestPause()
		left, cause = c.leftLocked()
	}
	if cause == nil {
		c.timer.Reset(max(left, 10*time.Millisecond))
		return
	}
	c.cause = cause
	c.cancel()
}

// leftLocked returns the soonest that the countdown could run out, or else why it has.
func (c *countdown) leftLocked() (time.Duration, error) {
	upload := c.x.body.progress()
	pause := c.pause - upload.waiting
	left := c.timeout - (time.Since(c.start) - upload.waited)
	switch {
	case pause <= 0:
		return 0, errStalled
	case c.timeout == 0:
		return pause, nil
	case left <= 0:
		return 0, errTimeout
	default:
		return min(left, pause), nil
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
