// Package weirhttp is net/http middleware for a [weir.Limiter]. It uses the
// standard library only, and fits any router that takes a
// func(http.Handler) http.Handler.
//
// Every answer to an enforced request carries X-RateLimit-Limit, -Remaining and
// -Reset. A refusal is a 429 with an exact Retry-After. In shadow the caller
// sees nothing: watch with Options.Logger or Options.OnDecision.
//
// A request holds its places in flight until the handler returns or panics. Its
// reserves are then settled by its status, and by any cost given to [SetCost]. If its
// caller hangs up, its handler learns of that a second later, so most can still say both.
package weirhttp

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/wire/clientaddr"
	"github.com/weir/weir/internal/wire/hangup"
	"github.com/weir/weir/internal/wire/inbound"
	"github.com/weir/weir/internal/wire/reporter"
	"github.com/weir/weir/internal/wire/respond"
	"github.com/weir/weir/internal/wire/usage"
)

// Options configure the middleware. The zero Options count by client address
// and follow the policy's routes.
type Options struct {
	// Identify says whom a request is from. It is called after the edge, so a
	// flood never reaches it. Return only what has been verified; the zero
	// Identity counts the request by its address.
	Identify func(*http.Request) weir.Identity
	// Category names a request's category in place of the policy's routes,
	// unless it returns "".
	Category func(*http.Request) string
	// Cost gives a request's cost in place of the route's, unless it returns 0.
	Cost func(*http.Request) int

	// OnDecision is called once for each request, on its goroutine.
	// [weir.DecisionLog.Record] fits here.
	OnDecision func(weir.Request, weir.Decision)
	// Logger is told of refusals and would-be refusals, once a minute for each
	// principal, and of address headers from peers that are not trusted.
	Logger *slog.Logger

	// NoContext leaves the decision out of the request's context, which saves copying
	// the request. [FromContext] then finds nothing. [SetCost] still works.
	NoContext bool
}

// Limit returns middleware that holds each client address to a limit such as
// "60/minute". It panics if the limit does not parse, so it is for constants.
//
// The address is the peer's. Behind a proxy, use [New] with a policy that has
// TrustedProxies.
func Limit(limit string) func(http.Handler) http.Handler {
	l, err := weir.New(weir.Options{Policy: weir.Policy{Categories: map[string]weir.Category{"default": {Limit: limit}}}})
	if err != nil {
		panic("weirhttp: " + err.Error())
	}
	return New(l, Options{})
}

// New returns middleware that puts every request to l, and calls the next
// handler for those that may go ahead.
func New(l *weir.Limiter, opts Options) func(http.Handler) http.Handler {
	m := newMiddleware(l, opts)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.serve(w, r, next) })
	}
}

// Edge returns middleware that applies l's edge limit alone. Mount it ahead of
// your authentication, and [New] with the same Limiter behind it: the edge is
// charged once. Only OnDecision and Logger are used of opts, for the requests
// that never reach New.
func Edge(l *weir.Limiter, opts Options) func(http.Handler) http.Handler {
	m := newMiddleware(l, opts)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.serveEdge(w, r, next) })
	}
}

// FromContext returns the decision that let a request through.
func FromContext(ctx context.Context) (weir.Decision, bool) {
	if c, ok := ctx.Value(decisionKey{}).(*decisionContext); ok {
		return c.decision, true
	}
	return weir.Decision{}, false
}

// SetCost gives a request's real cost, which its settled budgets are charged in
// place of their reserve. Call it with the request's context before the handler returns.
func SetCost(ctx context.Context, cost int) {
	for {
		c, ok := ctx.Value(decisionKey{}).(*decisionContext)
		if !ok {
			return
		}
		c.pending.SetCost(cost)
		ctx = c.Context // other limiters may be in front
	}
}

type middleware struct {
	limiter *weir.Limiter
	Options
	reporter *reporter.Reporter
}

func newMiddleware(l *weir.Limiter, opts Options) *middleware {
	if l == nil {
		panic("weirhttp: the Limiter is nil")
	}
	return &middleware{l, opts, reporter.New(opts.Logger)}
}

func (m *middleware) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	ctx := r.Context()
	var req weir.Request
	if visit, ok := ctx.Value(edgeKey{m.limiter}).(*edgeVisit); ok {
		visit.followed.Store(true)
		req = inbound.Request(r, visit.address)
		req.EdgeDecision = &visit.decision
	} else {
		req = inbound.Request(r, m.address(r))
	}
	if m.Identify != nil {
		req.Identify = func(context.Context) weir.Identity { return m.Identify(r) }
	}
	if m.Category != nil {
		req.Category = m.Category(r)
	}
	if m.Cost != nil {
		req.Cost = m.Cost(r)
	}

	asksForUsage := usage.Matches(m.limiter, req.Path)
	if asksForUsage {
		req.Category, req.Cost = plan.UsageCategory, 0
	}

	undecided := false
	err := m.limiter.Serve(ctx, req, func(d weir.Decision, pending *weir.Pending) (status int) {
		m.observe(&req, &d)
		switch {
		case !d.Allowed:
			undecided = d.Status() == http.StatusInternalServerError
			m.refuse(w, r, &d)
		case asksForUsage:
			usage.Serve(w, r, m.limiter, req, &d)
		default:
			status = m.callNext(w, r, next, &d, pending)
		}
		return status
	})
	if undecided && m.Logger != nil && ctx.Err() == nil {
		m.Logger.ErrorContext(ctx, "could not decide", "error", err)
	}
}

// callNext returns the status that next answered with, or 0 if that only says that it was stopped.
func (m *middleware) callNext(w http.ResponseWriter, r *http.Request, next http.Handler, d *weir.Decision, pending *weir.Pending) int {
	var x *exchange
	inner, ctx := r, r.Context()
	if pending.AwaitsEnd() {
		var stop func()
		ctx, stop = hangup.Delay(ctx)
		defer stop()
	}
	if m.NoContext && pending == nil {
		x = new(exchange)
	} else {
		both := new(exchangeWithRequest)
		both.request = *r.WithContext(&both.context)
		x, inner = &both.exchange, &both.request
	}
	x.context = decisionContext{ctx, *d, pending}
	x.writer = writer{ResponseWriter: w, context: &x.context, caller: r.Context()}
	// After a panic too, so that an answer written by recovery middleware further out has the headers.
	defer x.writer.answering(0)
	next.ServeHTTP(&x.writer, inner)
	if !errors.Is(ctx.Err(), context.Canceled) {
		x.writer.answering(http.StatusOK)
	}
	return x.writer.status
}

func (m *middleware) refuse(w http.ResponseWriter, r *http.Request, d *weir.Decision) {
	respond.RefuseCaller(w, r, m.limiter.Policy().CORS, d)
	respond.Linger(w, r)
}

func (m *middleware) serveEdge(w http.ResponseWriter, r *http.Request, next http.Handler) {
	req := inbound.Request(r, m.address(r))
	visit := &edgeVisit{decisionContext: decisionContext{r.Context(), m.limiter.DecideEdge(req), nil}, limiter: m.limiter, address: req.Address}
	if !visit.decision.Allowed {
		m.endAtEdge(&req, &visit.decision)
		m.refuse(w, r, &visit.decision)
		return
	}
	defer func() {
		if !visit.followed.Load() {
			m.endAtEdge(&req, &visit.decision)
		}
	}()
	next.ServeHTTP(w, r.WithContext(visit))
}

// endAtEdge is for a request that never reaches New.
func (m *middleware) endAtEdge(req *weir.Request, d *weir.Decision) {
	m.observe(req, d)
	m.limiter.FinishAtEdge(*req, *d)
}

func (m *middleware) address(r *http.Request) netip.Addr {
	policy := m.limiter.Policy()
	return m.reporter.ClientAddress(&policy, clientaddr.Peer(r.RemoteAddr), r.Header)
}

func (m *middleware) observe(req *weir.Request, d *weir.Decision) {
	m.reporter.Decision(req, d)
	if m.OnDecision != nil {
		m.OnDecision(*req, *d)
	}
}
