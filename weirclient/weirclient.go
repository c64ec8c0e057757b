// Package weirclient is an [http.RoundTripper] that waits as long as a
// rate-limited API tells it to, and then tries again. It works against any API,
// and uses the standard library only.
//
// A write is never applied twice by surprise: after a 5xx or a broken
// connection, a POST or PATCH is sent again only if it has an Idempotency-Key.
package weirclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

// Options configure a [Transport].
type Options struct {
	// Base sends the requests. The default is [http.DefaultTransport].
	Base http.RoundTripper

	// Retries is how many times a request is sent again. The default is 3, and
	// new(0) turns retrying off.
	Retries *int
	// MaxWait is the longest single wait, before a retry or in the queue. The
	// default is 65 seconds, which outlasts a limit per minute.
	MaxWait time.Duration
	// AttemptTimeout ends an attempt that has no response headers by then. The
	// default is 30 seconds.
	AttemptTimeout time.Duration
	// RetryAll sends any method again after a 5xx or a broken connection. Set it
	// only if the API's writes are safe to repeat.
	RetryAll bool

	// Pace makes concurrent calls share what the headers say, and queue in order
	// rather than send what would be refused.
	Pace bool
	// PaceKey says which calls share a budget. The default is the URL's origin.
	PaceKey func(*http.Request) string
	// OnPace is called after every answer that has rate limit headers, unless it
	// came from a cache. Calls can be concurrent.
	OnPace func(Pace)
}

// Pace is what an answer's rate limit headers said. A Limit or Reset that they
// left out is zero.
type Pace struct {
	Limit, Remaining int
	Reset            time.Duration
}

// RateLimited is the error of a request that was refused, or would be, and
// could not wait. Find it with [errors.As].
type RateLimited struct {
	// RetryAfter is how long until it is worth trying again.
	RetryAfter time.Duration
	// Limit and Remaining are zero if the API did not give them.
	Limit, Remaining int
	// Response is the last refusal, or nil if the request never left the queue.
	// Its body holds the first 64 KiB, and needs no closing.
	Response *http.Response
}

func (e *RateLimited) Error() string {
	return fmt.Sprintf("rate limited: retry after %v", e.RetryAfter.Round(time.Millisecond))
}

// A Transport retries and paces requests. It is safe for concurrent use, and
// paces only the calls that share it.
type Transport struct {
	opts    Options
	retries int
	queues  queues
}

// New returns a Transport, for [http.Client]'s field of that name. The client's
// Timeout covers all attempts and waits together.
func New(opts Options) *Transport {
	opts.MaxWait = cmp.Or(opts.MaxWait, 65*time.Second)
	opts.AttemptTimeout = cmp.Or(opts.AttemptTimeout, 30*time.Second)
	if opts.Base == nil {
		opts.Base = http.DefaultTransport
	}
	if opts.PaceKey == nil {
		opts.PaceKey = func(r *http.Request) string { return r.URL.Scheme + "://" + r.URL.Host }
	}
	return &Transport{opts: opts, retries: *cmp.Or(opts.Retries, new(3))}
}

// CloseIdleConnections passes the call on to the base.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.opts.Base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

// RoundTrip sends r until it has an answer that is not worth retrying. A
// refusal that cannot be waited out is a [*RateLimited] error. After any other
// failure, the last answer or error is the caller's.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	var place *ticket
	if t.opts.Pace {
		place = t.queues.join(t.opts.PaceKey(r))
		defer place.leave()
	}

	var refusal *http.Response
	for n := 0; ; n++ {
		if err := place.await(ctx, t.patience(ctx)); err != nil {
			if n == 0 && r.Body != nil {
				_ = r.Body.Close() // a RoundTripper always does
			}
			if limited, ok := errors.AsType[*RateLimited](err); ok {
				limited.Response = refusal
			}
			return nil, err
		}

		a := t.attempt(r, n)
		wait := a.wait
		if wait <= 0 {
			wait = min(backoff(n), max(t.opts.MaxWait, 0))
		}
		place.report(&a.reading, wait)
		if a.paced && t.opts.OnPace != nil {
			t.opts.OnPace(a.Pace)
		}

		again := n < t.retries && wait <= t.patience(ctx) && rewindable(r) && ctx.Err() == nil && a.shouldRetry != "false"
		switch {
		case a.refused:
			refusal = a.buffer()
			if !again || a.closed {
				return nil, &RateLimited{RetryAfter: wait, Limit: a.Limit, Remaining: a.Remaining, Response: refusal}
			}
			if place != nil {
				continue // the queue does the waiting, and keeps the order
			}
		case again && a.worthRetrying(t.opts.RetryAll || repeatable(r)):
			a.buffer()
		default:
			return a.response, a.err
		}
		if err := sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
}

// patience is the longest that a call can wait from now.
func (t *Transport) patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(t.opts.MaxWait, time.Until(deadline)-1)
	}
	return t.opts.MaxWait
}

// backoff is between half and all of 0.5 s, 1 s, 2 s and so on up to 8 s.
func backoff(attempt int) time.Duration {
	half := 250 * time.Millisecond << min(attempt, 4)
	return half + rand.N(half)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
