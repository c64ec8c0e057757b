// Package guard protects a resource with a circuit breaker.
// It reads no clock: callers pass the time in.
package guard

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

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
	// Unsupported is a failure that anyone can draw from a healthy server, by naming a
	// method that it lacks. It counts against its own principal, and for nobody else.
	Unsupported
)

// A Guard is one resource's state. Its settings come with each call, so the
// state outlasts a reload. The zero Guard is closed, and safe for concurrent use.
//
// A request has to pass two circuits: its principal's own, and the one that everybody
// shares. With a MinPrincipals of 1 there is only the shared one.
type Guard struct {
	mu     sync.Mutex
	shared circuit
	// own has a circuit for each principal that has had a failure, and is nil until one has. When
	// it is full it forgets the one that has been away longest, who then starts afresh.
	// So a flood of strangers can let a request through, but never refuse one.
	own   *simplelru.LRU[weir.Principal, *circuit]
	opens int64 // of the shared circuit
}

// maxPrincipals is how many have a circuit of their own at one resource. With
// the longest names, that is at most 16 MB.
const maxPrincipals = 10_000

// ownLocked returns a principal's circuit, or nil.
func (g *Guard) ownLocked(who weir.Principal) (own *circuit) {
	if g.own != nil {
		own, _ = g.own.Get(who)
	}
	return own
}

// A Pass lets one request through. Call Report once.
type Pass struct {
	guard       *Guard
	breaker     *config.Breaker
	who         weir.Principal
	shared, own visit
}

// A Cause is what refuses a request.
type Cause uint8

// The causes.
const (
	OpenForAll Cause = iota + 1
	OpenForPrincipal
)

// A Refusal says why there is no Pass. The zero Refusal is none.
type Refusal struct {
	Cause      Cause
	RetryAfter time.Duration
}

// soon is the wait when it depends on requests that are still running.
const soon = time.Second

// forOne returns the settings of a principal's own circuit.
func forOne(b *config.Breaker) config.Breaker {
	return config.Breaker{Failures: b.Failures, Cooldown: b.Cooldown, MinPrincipals: 1}
}

// Peek returns the Refusal that Admit would.
func (g *Guard) Peek(r *config.Resource, who weir.Principal, now time.Time) Refusal {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.refusalLocked(r.Breaker, who, now)
}

// Admit returns a Pass for a request from who, or else a Refusal.
func (g *Guard) Admit(r *config.Resource, who weir.Principal, now time.Time) (Pass, Refusal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if refusal := g.refusalLocked(r.Breaker, who, now); refusal != (Refusal{}) {
		return Pass{}, refusal
	}
	from := callerOf(who)
	pass := Pass{guard: g, breaker: r.Breaker, who: who, shared: g.shared.enter(from, now), own: visit{who: from}}
	if own := g.ownLocked(who); own != nil {
		pass.own = own.enter(from, now)
	}
	return pass, Refusal{}
}

func (g *Guard) refusalLocked(b *config.Breaker, who weir.Principal, now time.Time) (refusal Refusal) {
	g.dropUnusedLocked(b)
	if b == nil {
		return refusal
	}
	from := callerOf(who)
	if wait := g.shared.wait(*b, from, now); wait > 0 {
		refusal = Refusal{OpenForAll, wait}
	}
	if own := g.ownLocked(who); own != nil {
		if wait := own.wait(forOne(b), from, now); wait > refusal.RetryAfter {
			refusal = Refusal{OpenForPrincipal, wait}
		}
	}
	return refusal
}

// dropUnusedLocked forgets the circuits that a reload has done away with.
func (g *Guard) dropUnusedLocked(b *config.Breaker) {
	if b == nil {
		g.shared.close()
	}
	if b == nil || b.MinPrincipals == 1 {
		g.own = nil
	}
}

// IsProbe reports whether the request's result could close a circuit.
func (p *Pass) IsProbe() bool { return p.shared.isProbe || p.own.isProbe }

// A Change has the new states of the circuits that a result has opened or
// closed, and "" for the others.
type Change struct{ ForAll, ForPrincipal State }

// Report feeds the breaker.
func (p *Pass) Report(result Result, now time.Time) (changed Change) {
	if p.breaker == nil {
		return changed
	}
	g := p.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if p.breaker.MinPrincipals > 1 {
		changed.ForPrincipal = p.reportToOwnLocked(result, now)
		if result == Unsupported {
			result = Unknown
		}
	}
	changed.ForAll = g.shared.report(*p.breaker, p.shared, result, now)
	if changed.ForAll == Open {
		g.opens++
	}
	return changed
}

func (p *Pass) reportToOwnLocked(result Result, now time.Time) State {
	g := p.guard
	own := g.ownLocked(p.who)
	if own == nil {
		if result == Healthy || result == Unknown {
			return ""
		}
		if g.own == nil {
			g.own, _ = simplelru.NewLRU[weir.Principal, *circuit](maxPrincipals, nil) // it fails only for no room at all
		}
		own = new(circuit)
		g.own.Add(p.who, own)
	}
	return own.report(forOne(p.breaker), p.own, result, now)
}

// A Status is a Guard's breaker at one moment.
type Status struct {
	Breaker State // for everybody; empty if the resource has none
	Opens   int64
	// OpenPrincipals is how many are waiting out a cooldown of their own.
	OpenPrincipals int
}

// Status returns the Guard's Status.
func (g *Guard) Status(r *config.Resource, now time.Time) Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dropUnusedLocked(r.Breaker)
	s := Status{Opens: g.opens}
	if r.Breaker != nil {
		s.Breaker = g.shared.state(*r.Breaker, now)
	}
	if g.own != nil {
		s.OpenPrincipals = len(slices.DeleteFunc(g.own.Values(), func(c *circuit) bool { return c.state(*r.Breaker, now) != Open }))
	}
	return s
}
