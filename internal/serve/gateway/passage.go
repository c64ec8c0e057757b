package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/fair"
	"github.com/weir/weir/internal/serve/guard"
)

// A ShadowObserver is told whether a resource's guards in shadow would have let a
// request be (Allowed), or have refused it or cut it off (WouldRefuse). It must not block.
type ShadowObserver func(resource string, guards config.Resource, who weir.Principal, outcome weir.Outcome)

// openBreakers has what the caller is told for each of the breaker's causes.
var openBreakers = map[guard.Cause]string{
	guard.OpenForAll:       "The resource is failing, and is being left to recover.",
	guard.OpenForPrincipal: "Your requests to the resource keep failing, so it is being spared them for a while.",
}

// A passage is one request's way through a resource's guards. Its methods are called
// by the request's handler, or by a timer that the handler stops before it goes on.
// Those of the nil passage do nothing.
//
// In shadow the guards are left as enforcement would leave them. A request that they
// would have refused or cut off goes on, but holds no place, and its answer tells them nothing.
type passage struct {
	resource *resource
	settings config.Resource
	who      weir.Principal
	observe  ShadowObserver                                // nil unless it is in shadow, and has yet to be counted
	onOpen   func(resource string, cooldown time.Duration) // may be nil

	turn     fair.Turn
	decided  chan struct{} // closed once a turn that was Waiting is not
	joined   time.Time
	leave    func() // gives up the turn; nil if there is none to give
	pass     guard.Pass
	reported bool
	// ifAbandoned is the result should the caller hang up.
	ifAbandoned guard.Result
}

// guarded forwards x under the guards of its resource, if it has one.
func (g *Gateway) guarded(x *exchange) {
	name := cmp.Or(x.decision.Resource, "default")
	settings, listed := x.snapshot.File.Resources[name]
	x.target = cmp.Or(settings.Upstream, g.Upstream)
	x.ownHost = g.UpstreamHost || settings.UpstreamHost
	x.upstreamHeaders = x.snapshot.UpstreamHeaders[name]
	switch {
	case x.target.Host == "":
		x.problem(http.StatusNotFound, "There is no upstream for this request.")
		return
	case x.upstreamHeaders != nil && (strings.EqualFold(x.r.Method, http.MethodTrace) || strings.EqualFold(x.r.Method, "TRACK")):
		x.problem(http.StatusNotImplemented, "TRACE is not supported.") // its answer would have the credential
		return
	case x.offeredUpgrade() != "" && x.snapshot.ReadsTokens(x.decision.Category):
		x.problem(http.StatusNotImplemented, "A WebSocket is not supported here, since its tokens could not be counted.")
		return
	}
	if x.pending.AwaitsEnd() || settings.LimitsInFlight() {
		x.lifeline = g.newLifeline(x.r.Context())
		defer x.lifeline.end()
	}
	if !listed {
		x.forward()
		return
	}

	r := g.resource(name)
	p := &passage{resource: r, settings: settings, who: x.decision.Principal, onOpen: g.OnBreakerOpen}
	if settings.Shadow && settings.HasGuards() {
		p.observe = g.OnShadow
	}
	defer p.end()
	switch by, refusal := p.admit(x); {
	case by == byNone:
		x.passage = p
	case settings.Shadow:
		p.wouldRefuse(by)
		p.end()
	case x.r.Context().Err() != nil:
		x.unserved = true
		panic(http.ErrAbortHandler) // returning would send a 200
	default:
		r.noteRefused(by, p.who)
		x.w.Header().Set("Retry-After", strconv.Itoa(int((refusal.RetryAfter+time.Second-1)/time.Second)))
		x.problem(http.StatusServiceUnavailable, cmp.Or(openBreakers[refusal.Cause], "The resource has as many requests as it can take."))
		return
	}

	x.timeout, x.shadow = settings.Timeout, settings.Shadow
	r.inFlight.Add(1)
	defer r.inFlight.Add(-1)
	x.forward()
}

// admit takes the request through the queue and the breaker, and returns the guard that refuses it, if any.
// Nobody queues for a breaker that is open, and one can open while they queue.
func (p *passage) admit(x *exchange) (guardName, guard.Refusal) {
	p.reported = true // until there is a pass
	refusal := p.resource.guard.Peek(&p.settings, p.who, time.Now())
	if refusal != (guard.Refusal{}) {
		return byBreaker, refusal
	}
	if !p.queue(x) {
		return byMaxInFlight, guard.Refusal{RetryAfter: time.Second}
	}
	p.pass, refusal = p.resource.guard.Admit(&p.settings, p.who, time.Now())
	if refusal != (guard.Refusal{}) {
		return byBreaker, refusal
	}
	p.reported = false
	return byNone, refusal
}

// noteAnswer says that the upstream has begun to answer. Under auto that frees the place:
// a stream can stay open for hours, and its length says nothing of how full the resource is.
func (p *passage) noteAnswer() {
	if p != nil && p.settings.AutoInFlight {
		p.leaveQueue()
	}
}

// report tells the breaker how the upstream did. Only the first call counts.
func (p *passage) report(result guard.Result) {
	if p == nil || p.reported {
		return
	}
	p.reported = true
	change := p.pass.Report(result, time.Now())
	p.resource.logChange(change, &p.settings, p.who)
	if change.ForAll == guard.Open && p.onOpen != nil && !p.settings.Shadow {
		p.onOpen(p.resource.name, p.settings.Breaker.Cooldown)
	}
	p.count(weir.Allowed)
}

// noteMessage says that a gRPC call has had a message. A stream can last for hours,
// and often ends only when its caller leaves, so for a probe that has to be enough.
func (p *passage) noteMessage() {
	p.ifAbandoned = guard.Healthy
	if p.pass.IsProbe() {
		p.report(guard.Healthy)
	}
}

// cutOff says that the timeout has ended the request, or in shadow would have.
// The cause is errTimeout, or errStalled, which is no fault of the upstream's.
func (p *passage) cutOff(cause error) {
	if p == nil || p.reported {
		return
	}
	if p.settings.Shadow {
		p.wouldRefuse(byTimeout)
	} else {
		p.resource.refused[byTimeout].Add(1)
	}
	if errors.Is(cause, errTimeout) {
		p.report(guard.Failed)
	}
	p.end()
}

// end gives back the request's place, once.
func (p *passage) end() {
	p.report(p.ifAbandoned)
	if p.leave != nil {
		p.leave()
		p.leave = nil
	}
}

func (p *passage) wouldRefuse(by guardName) {
	p.resource.noteWouldRefuse(by, p.who)
	p.count(weir.WouldRefuse)
}

// count gives the request's outcome in shadow to the observer. Only the first call counts.
func (p *passage) count(outcome weir.Outcome) {
	if p.observe != nil {
		p.observe(p.resource.name, p.settings, p.who, outcome)
		p.observe = nil
	}
}
