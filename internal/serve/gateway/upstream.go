package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/gateway/transport"
	"github.com/weir/weir/internal/serve/guard"
)

func (g *Gateway) transportTo(target config.Upstream) *transport.Transport {
	t, ok := g.transports.Load(target)
	if !ok {
		t, _ = g.transports.LoadOrStore(target, transport.New(target, g.roots))
	}
	return t.(*transport.Transport)
}

// forward sends x upstream and streams the answer back.
func (x *exchange) forward() {
	x.sources = x.costSources()
	out := transport.Request{Request: x.outgoing(), Inform: x.inform}
	if x.lifeline != nil {
		out.Unwanted = x.lifeline.unwanted
	}
	if err := cmp.Or(x.attachBody(&out), x.r.Context().Err()); err != nil {
		x.unserved = true
		x.fail(err)
		return
	}
	var clock *countdown
	if x.timeout > 0 || out.Streamed {
		ctx, cancel := context.WithCancel(out.Context())
		defer cancel()
		out.Request, clock = out.WithContext(ctx), x.startCountdown(cancel)
	}

	began := time.Now()
	res, err := x.gateway.transportTo(x.target).Send(out)
	x.gateway.metrics.upstreamTime.Observe(time.Since(began).Seconds())
	if err == nil {
		defer res.Body.Close()
	}
	err = cmp.Or(clock.stop(), err)
	switch {
	case err != nil:
	case res.StatusCode == http.StatusSwitchingProtocols:
		err = x.tunnel(res, out.Header.Get("Upgrade"))
	case res.StatusCode < http.StatusOK || res.StatusCode > 999:
		err = fmt.Errorf("the status %03d is not valid", res.StatusCode)
	default:
		err = x.relay(res)
	}
	if err != nil {
		x.fail(err)
	}
}

// fail ends an exchange that got no whole answer from the upstream. What the
// caller brought about is not held against the upstream.
func (x *exchange) fail(err error) {
	rejected, isRejected := errors.AsType[rejection](err)
	switch broken := x.body.progress().broken; {
	case isRejected:
		x.problem(rejected.status, rejected.detail)
	case errors.Is(err, errTimeout) && !x.lifeline.told():
		x.passage.cutOff(err)
		x.logFailure(err) // each resource counts its own timeouts
		x.problem(http.StatusGatewayTimeout, "The upstream did not answer in time.")
	case x.r.Context().Err() != nil, x.gateway.CutOff.Err() != nil, errors.Is(err, errCallerGone):
		panic(http.ErrAbortHandler) // returning would send a 200
	case x.begun:
		if !broken {
			x.blameUpstream(err) // a gRPC call's result is still open
		}
		panic(http.ErrAbortHandler) // the caller must not take it for whole
	case broken, errors.Is(err, errUnreadable):
		x.problem(http.StatusBadRequest, "The request body could not be read.")
	default:
		x.blameUpstream(err)
		x.problem(http.StatusBadGateway, "The upstream did not answer.")
	}
}

func (x *exchange) blameUpstream(err error) {
	x.passage.report(guard.Failed)
	x.gateway.metrics.upstreamErrors.Inc()
	x.logFailure(err)
}

func (x *exchange) logFailure(err error) {
	x.gateway.failureLines.Do(func() { x.gateway.log.Error("upstream did not answer", "upstream", x.target.Host, "error", err) })
}
