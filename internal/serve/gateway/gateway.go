// Package gateway is the reverse proxy: it asks the node about each request,
// and passes the allowed ones to the upstream.
package gateway

import (
	"cmp"
	"context"
	"crypto/x509"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/time/rate"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/serve/gateway/meter"
	"github.com/weir/weir/internal/serve/gateway/transport"
	"github.com/weir/weir/internal/serve/node"
	"github.com/weir/weir/internal/wire/clientaddr"
	"github.com/weir/weir/internal/wire/grpcstatus"
	"github.com/weir/weir/internal/wire/hangup"
	"github.com/weir/weir/internal/wire/inbound"
	"github.com/weir/weir/internal/wire/respond"
	"github.com/weir/weir/internal/wire/usage"
)

// stallTimeout is how long a caller may pause in an upload or a download. It is
// nginx's default for both.
const stallTimeout = 60 * time.Second

// A Gateway is an [http.Handler] that limits requests and proxies the rest.
type Gateway struct {
	Options
	node         *node.Node
	log          *slog.Logger
	roots        *x509.CertPool // nil for the system's
	transports   sync.Map       // of *transport.Transport, by config.Upstream
	resources    sync.Map       // of *resource, by name, which a reload keeps
	stallTimeout time.Duration
	metrics      metrics
	// failureLines thins out the log, since a dead upstream fails every request for one reason.
	failureLines rate.Sometimes
	// abandoned counts the requests that go on without their callers, and heldBytes the bodies in memory.
	abandoned, heldBytes atomic.Int64

	// CutOff, if set before the first request, ends those that go on without their callers.
	CutOff context.Context
}

// Options configure a Gateway. Each may be zero.
type Options struct {
	// Upstream gets the allowed requests whose resource names no other.
	Upstream config.Upstream
	// UpstreamHost gives every upstream its own Host, in place of the caller's.
	UpstreamHost bool
	// TLS says that callers connect by it. The listener speaks it, so no request shows that.
	TLS bool
	// Owners serves the verification routes.
	Owners Owners
	// OnShadow is told of each request to a resource in shadow.
	OnShadow ShadowObserver
	// OnBreakerOpen is told when an enforced one opens for everybody. It must not block.
	OnBreakerOpen func(resource string, cooldown time.Duration)
}

// Owners serves the routes at which an application's owner asks for verification.
type Owners interface {
	// Matches reports whether a path, as sent, is one of them.
	Matches(path string) bool
	// Serve answers a request that d has allowed.
	Serve(w http.ResponseWriter, r *http.Request, file *config.File, d *weir.Decision)
}

// New returns a Gateway, and adds its metrics to n's. A node has at most one.
func New(n *node.Node, opts Options, log *slog.Logger) *Gateway {
	g := &Gateway{
		Options: opts, node: n, log: log, stallTimeout: stallTimeout, CutOff: context.Background(),
		metrics: newMetrics(n.Metrics()), failureLines: rate.Sometimes{Interval: 5 * time.Second},
	}
	n.Report(g.reportResources)
	return g
}

// Close closes the idle connections to upstreams.
func (g *Gateway) Close() {
	for _, t := range g.transports.Range {
		t.(*transport.Transport).CloseIdle()
	}
}

// An exchange is one request and what is known of it so far.
type exchange struct {
	w          http.ResponseWriter
	r          *http.Request
	gateway    *Gateway
	snapshot   *node.Snapshot
	peer       netip.Addr
	path       string // as sent: what was matched, and what the upstream gets
	request    weir.Request
	decision   weir.Decision
	pending    *weir.Pending // nil if there is nothing to finish
	status     int           // of the answer, once there is one
	unserved   bool          // the upstream never got it, or weir has answered in its place
	sources    []plan.Source // where the answer has the real costs of its budgets
	meter      *meter.Meter  // nil unless the answer is read for a cost
	body       *streamedBody // nil unless the request's is streamed
	held       int64         // the bytes of one that is read into memory
	hidesUsage bool          // weir has asked for it, and the caller has not
	begun      bool          // the answer's headers have been written
	whole      bool          // and so has the rest of it

	target          config.Upstream
	ownHost         bool        // the upstream gets its own Host, and not the caller's
	upstreamHeaders http.Header // its headers_env, or nil
	lifeline        *lifeline
	timeout         time.Duration // the upstream's; 0 for none
	shadow          bool          // the timeout is only watched
	passage         *passage      // nil unless a resource's guards have let it in
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{w: w, r: r, gateway: g, snapshot: g.node.Snapshot(), peer: clientaddr.Peer(r.RemoteAddr)}
	defer x.releaseBody()
	defer x.endUpload() // last, as it may wait for the caller
	x.request = inbound.Request(r, g.node.ClientAddress(x.snapshot, x.peer, r.Header))
	req := &x.request
	x.path = cmp.Or(req.Path, "/")
	switch {
	case g.Owners != nil && x.snapshot.File.Verification != nil && g.Owners.Matches(x.path):
		req.Category = plan.OwnCategory
	case usage.Matches(x.snapshot.Limiter, x.path):
		req.Category = plan.UsageCategory
	}
	g.node.Serve(r.Context(), x.snapshot, *req, x.peer, r.Header, func(d weir.Decision, pending *weir.Pending) int {
		x.decision, x.pending = d, pending
		defer x.finish() // with its status and its cost, even if the answer is cut off
		x.answer()
		return x.status
	})
	x.whole = x.status != http.StatusSwitchingProtocols
}

// answer refuses a request that has been decided, serves it, or forwards it.
func (x *exchange) answer() {
	w, r, req := x.w, x.r, &x.request
	switch {
	case !x.decision.Allowed:
		x.abandonBody()
		respond.RefuseCaller(w, r, x.snapshot.File.Policy.CORS, &x.decision)
	case req.Category == plan.UsageCategory:
		x.abandonBody()
		usage.Serve(w, r, x.snapshot.Limiter, *req, &x.decision)
	case req.Category == plan.OwnCategory:
		x.abandonBody() // the time limit suits a note too
		x.gateway.Owners.Serve(w, r, x.snapshot.File, &x.decision)
	case r.Method == http.MethodOptions && x.path == "*":
		x.abandonBody()
		x.status, x.unserved = http.StatusOK, true
		x.decision.SetHeaders(w.Header()) // it asks about this server, not the upstream
	case r.Method == http.MethodConnect:
		x.problem(http.StatusNotImplemented, "CONNECT is not supported.")
	case r.URL.Opaque != "" || !strings.HasPrefix(x.path, "/") || strings.ContainsAny(x.path, "# ") || strings.Contains(r.URL.RawQuery, " "):
		// Servers disagree on which path such a target names, so the upstream
		// could serve another route than the one that was charged.
		x.problem(http.StatusBadRequest, "The request target is not a valid path.")
	case !httpguts.ValidHeaderFieldName(r.Method) || !httpguts.ValidHostHeader(r.Host):
		// net/http checks neither in HTTP/2, and both can end up in the
		// upstream's request line. A method is a token, as a header's name is.
		x.problem(http.StatusBadRequest, "The method or the host is not valid.")
	default:
		x.gateway.guarded(x)
	}
}

// setStatus notes the upstream's.
func (x *exchange) setStatus(status int) {
	x.status = status
	if x.lifeline.told() {
		x.status = hangup.StatusOnceTold(status)
	}
}

// problem answers in the upstream's place.
func (x *exchange) problem(status int, detail string) {
	x.status, x.unserved = status, true
	x.finish() // before the caller can try again
	x.abandonBody()
	if grpcstatus.IsCall(x.r) {
		wait, _ := time.ParseDuration(x.w.Header().Get("Retry-After") + "s") // or none
		respond.GRPC(x.w, x.r, x.snapshot.File.Policy.CORS, &x.decision, grpcstatus.New(status, detail, wait))
		return
	}
	respond.Problem(x.w, x.r, x.snapshot.File.Policy.CORS, &x.decision, status, detail)
}

// abandonBody keeps a stalled upload from holding its connection, and weir's
// answer, for ever: net/http reads an HTTP/1 body to its end before it answers.
func (x *exchange) abandonBody() {
	if x.r.ProtoMajor == 1 && x.r.ContentLength != 0 {
		_ = http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(min(respond.DiscardTimeout, x.gateway.stallTimeout))) // fails only once the caller has gone
		x.closeIfUnread()
	}
}
