package guard

import (
	"maps"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

// A circuit is the breaker's position for everybody, or for one principal.
//
// It takes the failures of MinPrincipals callers to open it, and as many to open
// it again: once the cooldown is over, that many callers may each send one probe.
// So a caller who fails every probe, or never ends one, keeps nobody else out.
type circuit struct {
	// era changes whenever the circuit does, so that a request from before
	// cannot pass for a probe, or count against a resource that has recovered.
	era      int
	openedAt time.Time // zero while closed

	// While it is closed: the run of failures, and up to MinPrincipals of its callers.
	failures int
	failed   map[caller]bool

	// While it is open: the probes that are out, or have failed within a cooldown.
	probes map[caller]probe
}

type probe struct {
	at     time.Time // when it was sent, or when it failed
	failed bool
}

// A caller stands for the principals that count as one towards MinPrincipals.
type caller weir.Principal

// siteBits is the IPv6 prefix that one customer is commonly given. It holds
// 65,536 networks, each of which is a principal.
const siteBits = 48

// callerOf merges the principals that one caller can show at no cost: a person
// through any application, and the networks of one IPv6 site.
func callerOf(p weir.Principal) caller {
	switch {
	case p.Person != "":
		return caller{Person: p.Person}
	case p.Address.Is6():
		site, _ := p.Address.Prefix(siteBits) // any IPv6 address is long enough
		return caller{Address: site.Addr()}
	default:
		return caller(p)
	}
}

func (c *circuit) isOpen() bool { return !c.openedAt.IsZero() }

func (c *circuit) open(now time.Time) {
	*c = circuit{era: c.era + 1, openedAt: now, probes: map[caller]probe{}}
}

func (c *circuit) close() { *c = circuit{era: c.era + 1} }

func (c *circuit) state(b config.Breaker, now time.Time) State {
	switch {
	case !c.isOpen():
		return Closed
	case now.Sub(c.openedAt) < b.Cooldown:
		return Open
	default:
		return HalfOpen
	}
}

// wait returns how long until who may send a request, or 0 if they may now.
func (c *circuit) wait(b config.Breaker, who caller, now time.Time) time.Duration {
	switch c.state(b, now) {
	case Closed:
		return 0
	case Open:
		return c.openedAt.Add(b.Cooldown).Sub(now)
	}
	c.dropOldProbes(b, now)
	own, probed := c.probes[who]
	switch {
	case own.failed:
		return own.at.Add(b.Cooldown).Sub(now)
	case probed || len(c.probes) >= b.MinPrincipals:
		return soon
	default:
		return 0
	}
}

// dropOldProbes also stops waiting for one that hangs, with no timeout to end it.
func (c *circuit) dropOldProbes(b config.Breaker, now time.Time) {
	maps.DeleteFunc(c.probes, func(_ caller, p probe) bool { return now.Sub(p.at) >= b.Cooldown })
}

// A visit is one request's way through one circuit.
type visit struct {
	who     caller
	era     int
	at      time.Time
	isProbe bool
}

// enter lets in a request that has no wait.
func (c *circuit) enter(who caller, now time.Time) visit {
	if c.isOpen() {
		c.probes[who] = probe{at: now}
	}
	return visit{who: who, era: c.era, at: now, isProbe: c.isOpen()}
}

// report takes a visit's result. It returns Open if that opened a closed
// circuit, Closed if it closed an open one, and otherwise "".
func (c *circuit) report(b config.Breaker, v visit, result Result, now time.Time) State {
	switch {
	case v.era != c.era:
	case result == Unknown:
		if p := c.probes[v.who]; !p.failed && p.at.Equal(v.at) {
			delete(c.probes, v.who)
		}
	case result == Healthy && c.isOpen():
		c.close()
		return Closed
	case result == Healthy:
		c.failures = 0
		c.failed = nil
	case c.isOpen():
		c.failProbe(b, v.who, now)
	case c.addFailure(b, v.who):
		c.open(now)
		return Open
	}
	return ""
}

func (c *circuit) failProbe(b config.Breaker, who caller, now time.Time) {
	c.dropOldProbes(b, now)
	c.probes[who] = probe{at: now, failed: true}
	failed := 0
	for _, p := range c.probes {
		if p.failed {
			failed++
		}
	}
	if failed >= b.MinPrincipals {
		c.open(now)
	}
}

// addFailure reports whether the run is now long enough, and from enough callers.
func (c *circuit) addFailure(b config.Breaker, who caller) bool {
	c.failures++
	if b.MinPrincipals == 1 { // which spares each principal's own circuit a map
		return c.failures >= b.Failures
	}
	if c.failed == nil {
		c.failed = map[caller]bool{}
	}
	if len(c.failed) < b.MinPrincipals {
		c.failed[who] = true
	}
	return c.failures >= b.Failures && len(c.failed) >= b.MinPrincipals
}
