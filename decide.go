package weir

import (
	"context"
	"net/netip"
	"time"

	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
)

// Allow is [Limiter.Decide] for one request by the Person key, when all that you
// need is whether it may go ahead, and if not how long to wait. It is the quickest call.
func (l *Limiter) Allow(ctx context.Context, key string) (allowed bool, retryAfter time.Duration, err error) {
	if sole := l.plan.Load().Sole; sole != nil && key != "" && l.onFinish == nil && !l.stores.Shared() {
		var room [96]byte
		if l.stores.Local.ChargeInPlace(sole.Stored, store.AppendPrincipal(room[:0], "", key, netip.Addr{})) {
			return true, 0, nil
		}
	}
	d, err := l.Decide(ctx, Request{Person: key})
	return d.Allowed, d.RetryAfter, err
}

// Decide checks r against the edge and then against every budget that it
// meets, and charges it if it may go ahead.
//
// A refusal is a result, not an error. An error means that weir could not
// decide: the Decision is then not Allowed, and still renders an answer.
// Limits in shadow cause none. On one node Decide neither blocks nor allocates.
//
// Decide never learns how the request ends, so a settled budget keeps its
// reserve, and limits in flight do not apply. For those, use [Limiter.Serve].
func (l *Limiter) Decide(ctx context.Context, r Request) (d Decision, err error) {
	err = l.admit(ctx, &r, &d, toDecide)
	return d, err
}

// Serve is [Limiter.Decide] for a request whose work is a function. It also takes a
// place under each limit in flight. It calls serve with the decision, allowed or not,
// and finishes the request with the status that serve returns, or with 0 if it panics.
// See [Pending.Finish].
func (l *Limiter) Serve(ctx context.Context, r Request, serve func(Decision, *Pending) (status int)) (err error) {
	var (
		d      Decision
		status int
	)
	err = l.admit(ctx, &r, &d, toBegin)
	if d.pending != nil {
		defer func() { err = d.pending.Finish(ctx, status) }()
	}
	status = serve(d, d.pending)
	return err
}

// Begin is [Limiter.Serve] for work that is no one function. Finish the Pending on every way out:
//
//	d, pending, err := limiter.Begin(ctx, request)
//	defer pending.Finish(ctx, 0)
//
// The Pending is nil when there is nothing to finish, as after any refusal, and its
// methods then do nothing.
func (l *Limiter) Begin(ctx context.Context, r Request) (d Decision, pending *Pending, err error) {
	err = l.admit(ctx, &r, &d, toBegin)
	return d, d.pending, err
}

// Peek says what the budgets would make of r now. It charges nothing, skips
// the edge and has no Record, so Remaining is what is left before r.
func (l *Limiter) Peek(ctx context.Context, r Request) (d Decision, err error) {
	err = l.decide(ctx, &r, &d, toPeek, nil)
	return d, err
}

// DecideEdge checks r against the edge alone, and the overrides that name only
// an address, so that it can stand ahead of your authentication. Pass the
// result on to Decide as Request.EdgeDecision. If the request gets no
// further, pass it to FinishAtEdge.
func (l *Limiter) DecideEdge(r Request) Decision {
	d := Decision{Allowed: true, Outcome: Allowed}
	var c plan.Caller
	_, _, _ = l.route(&r, &d, &c) // Decide reports an unknown category
	l.decideEdge(&c, &d)
	return d
}

// FinishAtEdge makes the [Record] of a request that has met nothing but [Limiter.DecideEdge].
func (l *Limiter) FinishAtEdge(r Request, d Decision) {
	if l.onFinish != nil {
		l.onFinish(NewRecord(r, d))
	}
}
