// Package hangup has the rules for a request whose caller leaves while it holds a place or a
// reserve. It goes on, so that leaving earns neither a cheaper call nor another place.
package hangup

import (
	"context"
	"errors"
	"net/http"
	"time"
)

const (
	// Grace is how long whatever serves the request is not told. Most work ends within it, and
	// so is counted exactly even by a server that drops everything when its caller leaves.
	Grace = time.Second
	// Longest is how long the gateway then waits for the upstream, from the hang-up.
	Longest = 10 * time.Second
)

// StatusOnceTold returns the status that counts for an answer given after its server was told
// of the hang-up. An error then only says that the work was stopped, and must earn no refund.
func StatusOnceTold(status int) int {
	if status >= http.StatusBadRequest {
		return 0
	}
	return status
}

// Delay returns a context like ctx, which is cancelled a Grace later, but has the same deadline.
// Call stop when the work is done.
func Delay(ctx context.Context) (delayed context.Context, stop func()) {
	delayed, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	release := func() {}
	if deadline, ok := ctx.Deadline(); ok {
		delayed, release = context.WithDeadline(delayed, deadline)
	}
	unwatch := context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			time.AfterFunc(Grace, func() { cancel(context.Cause(ctx)) })
		}
	})
	return delayed, func() {
		unwatch()
		release()
		cancel(nil)
	}
}
