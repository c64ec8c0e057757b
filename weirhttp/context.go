package weirhttp

import (
	"context"
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/weir/weir"
)

// An exchange is all that an allowed request needs, in one allocation.
type exchange struct {
	passage passage
	writer  writer
	request http.Request
}

type decisionKey struct{}

// A passage is a context that holds a request's decision.
type passage struct {
	context.Context
	decision weir.Decision
}

func (p *passage) Value(key any) any {
	if key == (decisionKey{}) {
		return &p.decision
	}
	return p.Context.Value(key)
}

// An edgeKey finds the visit to one Limiter's edge, and not another's.
type edgeKey struct{ limiter *weir.Limiter }

// An edgeVisit is the passage of a request that Edge has charged.
type edgeVisit struct {
	passage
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
	return v.passage.Value(key)
}
