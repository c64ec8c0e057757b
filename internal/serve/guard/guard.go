// Package guard protects a resource with a circuit breaker and a cap on
// requests in flight. It reads no clock: callers pass the time in.
package guard

import (
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

// A State is the position of a breaker.
type State string

// The states.
const (
	Closed   State = "closed"
	Open     State = "open"
	HalfOpen State = "half_open" // the cooldown is over, and a probe may go
)

// A Result is what a request says of its resource's health.
type Result uint8

// The results.
const (
	Unknown Result = iota // the caller hung up, or was at fault
	Healthy
	Failed
)

// A Guard is one resource's state. Its settings come with each call, so the
// state outlasts a reload. The zero Guard is closed, and safe for concurrent use.
type Guard struct {
	mu       sync.Mutex
	inFlight int

	// era changes whenever the breaker does, so that a request from before
	// cannot pass for the probe, or count against a resource that has recovered.
	era      int
	failures int
	failed   map[weir.Principal]bool // at most MinPrincipals of this run of failures
	openedAt time.Time               // zero while closed
	probedAt time.Time               // zero unless a probe is out
	suspect  *weir.Principal         // whose probe failed last
	opens    int64
}

// A Pass lets one request through. Call Report once, and then Release.
type Pass struct {
	guard   *Guard
	breaker *config.Breaker
	who     weir.Principal
	era     int
}

// A Refusal says why there is no Pass. The zero Refusal is none.
type Refusal struct {
	Full       bool // of requests in flight; otherwise the breaker is open
	RetryAfter time.Duration
}

// soon is the wait when it depends on requests that are still running.
const soon = time.Second

// Admit returns a Pass for a request from who, or else a Refusal.
func (g *Guard) Admit(r *config.Resource, who *weir.Principal, now time.Time) (Pass, Refusal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.Breaker == nil {
		g.openedAt, g.failures = time.Time{}, 0
	}
	probe := !g.openedAt.IsZero()
	if probe {
		if wait := g.probeIn(r.Breaker, who, now); wait > 0 {
			return Pass{}, Refusal{RetryAfter: wait}
		}
	}
	if r.MaxInFlight > 0 && g.inFlight >= r.MaxInFlight {
		return Pass{}, Refusal{Full: true, RetryAfter: soon}
	}
	if g.inFlight++; probe {
		g.era, g.probedAt = g.era+1, now
	}
	return Pass{g, r.Breaker, *who, g.era}, Refusal{}
}

// probeIn returns how long until who may probe the open breaker.
func (g *Guard) probeIn(b *config.Breaker, who *weir.Principal, now time.Time) time.Duration {
	wait := g.openedAt.Add(b.Cooldown).Sub(now)
	if b.MinPrincipals > 1 && g.suspect != nil && *g.suspect == *who {
		// Others go first, or one caller could fail every probe.
		wait += b.Cooldown
	}
	// A probe that hangs, with no timeout to end it, is given up after a cooldown.
	if wait <= 0 && !g.probedAt.IsZero() && now.Sub(g.probedAt) < b.Cooldown {
		return soon
	}
	return wait
}

// Report feeds the breaker, and returns its new state if that has changed.
func (p *Pass) Report(result Result, now time.Time) (changed State) {
	if p.breaker == nil {
		return ""
	}
	g := p.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if p.era != g.era {
		return ""
	}
	probe := !g.openedAt.IsZero()
	g.probedAt = time.Time{}
	switch {
	case result == Unknown:
		return ""
	case result == Healthy && !probe:
		g.failures, g.failed = 0, nil
		return ""
	case result == Healthy:
		g.era, g.openedAt, g.suspect = g.era+1, time.Time{}, nil
		return Closed
	case probe:
		g.era, g.openedAt, g.suspect = g.era+1, now, new(p.who)
		return ""
	}

	if g.failures++; g.failed == nil {
		g.failed = map[weir.Principal]bool{}
	}
	if len(g.failed) < p.breaker.MinPrincipals {
		g.failed[p.who] = true
	}
	if g.failures < p.breaker.Failures || len(g.failed) < p.breaker.MinPrincipals {
		return ""
	}
	g.era, g.openedAt, g.failures, g.failed = g.era+1, now, 0, nil
	g.opens++
	return Open
}

// Release ends the request's time in flight.
func (p *Pass) Release() {
	p.guard.mu.Lock()
	defer p.guard.mu.Unlock()
	p.guard.inFlight--
}

// A Status is a Guard at one moment.
type Status struct {
	Breaker  State // empty if the resource has none
	Opens    int64
	InFlight int
}

// Status returns the Guard's Status.
func (g *Guard) Status(r *config.Resource, now time.Time) Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := Status{Opens: g.opens, InFlight: g.inFlight}
	switch {
	case r.Breaker == nil:
	case g.openedAt.IsZero():
		s.Breaker = Closed
	case now.Sub(g.openedAt) < r.Breaker.Cooldown:
		s.Breaker = Open
	default:
		s.Breaker = HalfOpen
	}
	return s
}
