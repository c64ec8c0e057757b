package gateway

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/gateway/transport"
	"github.com/weir/weir/internal/serve/guard"
)

// An upstream carries allowed requests to their servers.
type upstream struct {
	transports sync.Map       // of *transport.Transport, by config.Upstream
	roots      *x509.CertPool // nil for the system's
	failures   *failures
}

func (u *upstream) transportTo(target config.Upstream) *transport.Transport {
	t, ok := u.transports.Load(target)
	if !ok {
		t, _ = u.transports.LoadOrStore(target, transport.New(target, u.roots))
	}
	return t.(*transport.Transport)
}

func (u *upstream) close() {
	for _, t := range u.transports.Range {
		t.(*transport.Transport).CloseIdle()
	}
}

// forward sends x upstream and streams the answer back.
func (u *upstream) forward(x *exchange) {
	out := transport.Request{Request: x.outgoing(), Inform: x.inform}
	attach := x.attachBody
	if x.isCompletion() {
		attach = x.attachPrompt
	}
	if x.lifeline != nil {
		out.Unwanted = x.lifeline.unwanted
	}
	if err := cmp.Or(attach(&out), x.r.Context().Err()); err != nil {
		x.unserved = true
		u.fail(x, err)
		return
	}
	var clock *countdown
	if x.timeout > 0 || out.Streamed {
		ctx, cancel := context.WithCancel(out.Context())
		defer cancel()
		out.Request, clock = out.WithContext(ctx), x.startCountdown(cancel)
	}

	began := time.Now()
	res, err := u.transportTo(x.target).Send(out)
	x.metrics.upstreamTime.Observe(time.Since(began).Seconds())
	if err == nil {
		defer res.Body.Close()
	}
	switch err = cmp.Or(clock.stop(), err); {
	case err != nil:
	case res.StatusCode == http.StatusSwitchingProtocols:
		err = x.tunnel(res, out.Header.Get("Upgrade"))
	case res.StatusCode < http.StatusOK || res.StatusCode > 999:
		err = fmt.Errorf("the status %03d is not valid", res.StatusCode)
	default:
		err = x.relay(res)
	}
	if err != nil {
		u.fail(x, err)
	}
}

// fail ends an exchange that got no whole answer from the upstream. What the
// caller brought about is not held against the upstream.
func (u *upstream) fail(x *exchange, err error) {
	rejected, isRejected := errors.AsType[rejection](err)
	switch _, broken := x.body.state(); {
	case isRejected:
		x.problem(rejected.status, rejected.detail)
	case errors.Is(err, errTimeout) && !x.lifeline.told():
		x.passage.cutOff(err)
		u.failures.mention(x.target, err)
		x.problem(http.StatusGatewayTimeout, "The upstream did not answer in time.")
	case errors.Is(err, errStalled):
		x.problem(http.StatusRequestTimeout, "The request body stopped arriving.")
	case x.r.Context().Err() != nil, errors.Is(err, errCallerGone):
		panic(http.ErrAbortHandler) // returning would send a 200
	case x.begun:
		if !broken {
			x.passage.report(guard.Failed) // a gRPC call's result is still open
			u.failures.record(x.target, err)
		}
		panic(http.ErrAbortHandler) // the caller must not take it for whole
	case broken, errors.Is(err, errUnreadable):
		x.problem(http.StatusBadRequest, "The request body could not be read.")
	default:
		x.passage.report(guard.Failed)
		u.failures.record(x.target, err)
		x.problem(http.StatusBadGateway, "The upstream did not answer.")
	}
}
