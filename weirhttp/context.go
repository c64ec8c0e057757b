package weirhttp

import (
	"context"
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/weir/weir"
)

// An exchange is what an allowed request needs, in one allocation.
type exchange struct {
	context decisionContext
	writer  writer
}

// An exchangeWithRequest adds the copy of the request that has the exchange's context.
type exchangeWithRequest struct {
	exchange
	request http.Request
}

type decisionKey struct{}

// A decisionContext holds a request's decision, and what it has to finish.
type decisionContext struct {
	context.Context
	decision weir.Decision
	pending  *weir.Pending
}

func (c *decisionContext) Value(key any) any {
	if key == (decisionKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// An edgeKey finds the visit to one Limiter's edge, and not another's.
type edgeKey struct{ limiter *weir.Limiter }

// An edgeVisit is the context of a request that Edge has charged.
type edgeVisit struct {
	decisionContext
	limiter *weir.Limiter
	address netip.Addr
	// followed is set once New has taken the request over, which behind
	// http.TimeoutHandler is on another goroutine.
	followed atomic.Bool
}

func (v *edgeVisit) Value(key any) any {
	if key == (edgeKey{v.limiter}) {
		return v
	}
	return v.decisionContext.Value(key)
}
