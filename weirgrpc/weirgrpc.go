// Package weirgrpc has gRPC server interceptors for a [weir.Limiter].
//
// A call is a POST to its full method name, so a route such as
// "/shop.Orders/Export" or "/shop.Orders/*" matches it. A refusal is
// RESOURCE_EXHAUSTED, with the wait in a RetryInfo and in grpc-retry-pushback-ms,
// which a client's retry policy obeys. The rate limit headers go out as metadata.
//
// A call, or a whole stream, is one request. It holds its places in flight until
// its handler returns. Its reserves are then settled by any cost given to
// [SetCost], and by the HTTP status that stands for its code, such as 401 for
// UNAUTHENTICATED.
package weirgrpc

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/answer"
	"github.com/weir/weir/internal/wire/clientaddr"
	"github.com/weir/weir/internal/wire/grpcstatus"
	"github.com/weir/weir/internal/wire/reporter"
)

// Options configure an interceptor. The zero Options count by client address.
type Options struct {
	// Identify says whom a call is from. It is called after the edge. Return only
	// what has been verified; the zero Identity counts the call by its address.
	Identify func(context.Context) weir.Identity
	// OnDecision is called once for each call, on its goroutine.
	// [weir.DecisionLog.Record] fits here.
	OnDecision func(weir.Request, weir.Decision)
	// Logger is told of refusals and would-be refusals, once a minute for each principal.
	Logger *slog.Logger
}

// UnaryServerInterceptor puts every unary call to l.
func UnaryServerInterceptor(l *weir.Limiter, opts Options) grpc.UnaryServerInterceptor {
	i := newInterceptor(l, opts)
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (res any, err error) {
		err = i.serve(ctx, info.FullMethod, func(ctx context.Context) (err error) {
			res, err = handler(ctx, req)
			return err
		})
		return res, err
	}
}

// StreamServerInterceptor puts every stream to l, as it opens.
func StreamServerInterceptor(l *weir.Limiter, opts Options) grpc.StreamServerInterceptor {
	i := newInterceptor(l, opts)
	return func(server any, s grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return i.serve(s.Context(), info.FullMethod, func(ctx context.Context) error { return handler(server, stream{s, ctx}) })
	}
}

type stream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s stream) Context() context.Context { return s.ctx }

// A call is what a handler's context holds. outer is another limiter's, in front.
type call struct {
	decision weir.Decision
	pending  *weir.Pending
	outer    *call
}

type callKey struct{}

func callIn(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

// FromContext returns the decision that let a call through.
func FromContext(ctx context.Context) (weir.Decision, bool) {
	if c := callIn(ctx); c != nil {
		return c.decision, true
	}
	return weir.Decision{}, false
}

// SetCost gives a call's real cost, which its settled budgets are charged in place
// of their reserve. Call it before the handler returns.
func SetCost(ctx context.Context, cost int) {
	for c := callIn(ctx); c != nil; c = c.outer {
		c.pending.SetCost(cost)
	}
}

type interceptor struct {
	limiter *weir.Limiter
	Options
	reporter *reporter.Reporter
}

func newInterceptor(l *weir.Limiter, opts Options) *interceptor {
	if l == nil {
		panic("weirgrpc: the Limiter is nil")
	}
	return &interceptor{l, opts, reporter.New(opts.Logger)}
}

func (i *interceptor) request(ctx context.Context, method string) weir.Request {
	r := weir.Request{Method: http.MethodPost, Path: method, Identify: i.Identify, Header: http.Header{}, Wait: true}
	sent, _ := metadata.FromIncomingContext(ctx)
	for name, values := range sent {
		r.Header[http.CanonicalHeaderKey(name)] = values
	}
	var from netip.Addr
	if p, ok := peer.FromContext(ctx); ok {
		from = clientaddr.Peer(p.Addr.String())
	}
	policy := i.limiter.Policy()
	r.Address = i.reporter.ClientAddress(&policy, from, r.Header)
	r.Host = r.Header.Get(":authority")
	return r
}

func (i *interceptor) serve(ctx context.Context, method string, handle func(context.Context) error) (err error) {
	r := i.request(ctx, method)
	_ = i.limiter.Serve(ctx, r, func(d weir.Decision, pending *weir.Pending) int {
		i.reporter.Decision(&r, &d)
		if i.OnDecision != nil {
			i.OnDecision(r, d)
		}
		err = (&call{d, pending, callIn(ctx)}).respond(ctx, handle)
		if ctx.Err() != nil && err != nil {
			return 0 // the caller has gone, which is likely what the error says
		}
		return grpcstatus.HTTP(uint32(status.Code(err)))
	}) // the decision says all that the error does
	return err
}

func (c *call) respond(ctx context.Context, handle func(context.Context) error) error {
	h, md := http.Header{}, metadata.MD{}
	c.decision.SetHeaders(h)
	for name, values := range h {
		if name != "Content-Type" && name != "Cache-Control" && name != "Www-Authenticate" && name != answer.ExposeHeaders {
			md.Set(name, values...)
		}
	}
	if !c.decision.Allowed {
		return refuse(ctx, grpcstatus.Of(&c.decision), md)
	}
	_ = grpc.SetHeader(ctx, md) // it fails only once the caller has gone
	return handle(context.WithValue(ctx, callKey{}, c))
}

// refuse puts everything in the trailers, since a client does not retry a call that has had headers.
func refuse(ctx context.Context, refusal grpcstatus.Refusal, md metadata.MD) error {
	if pushback := refusal.Pushback(); pushback != "" {
		md.Set("grpc-retry-pushback-ms", pushback)
	}
	_ = grpc.SetTrailer(ctx, md) // it fails only once the caller has gone
	s := status.New(codes.Code(refusal.Code), refusal.Message)
	if refusal.Wait > 0 {
		s, _ = s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(refusal.Wait)}) // it fails only for OK
	}
	return s.Err()
}
