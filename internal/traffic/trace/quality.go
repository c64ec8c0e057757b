package trace

import (
	"fmt"
	"net/http"
	"net/netip"

	"github.com/weir/weir/internal/traffic/logs"
)

// quality counts the signs that a Trace may mislead.
type quality struct {
	wholeSeconds, tooMany, nameless int
	categories, unknownCategories   int // requests that name one, and so need no route
	byIdentity                      bool

	// some says what any request has.
	some struct {
		application, person, method, host, path, duration, sampled bool
		decided                                                    bool // weir wrote the line, so what it lacks was never sent
	}

	addresses               int // distinct
	addressed, busiestCount int
	busiest                 netip.Addr
	untrusted               untrusted

	doubts   []string // warnings that were worded when the Trace was finished
	untested error
}

func (q *quality) note(r *logs.Request) {
	s := &q.some
	s.application, s.person = s.application || r.Application != "", s.person || r.Person != ""
	s.method, s.host, s.path = s.method || r.Method != "", s.host || r.Host != "", s.path || r.Path != ""
	s.duration, s.sampled, s.decided = s.duration || r.HasDuration, s.sampled || r.Sampled, s.decided || r.Decided
	if r.Category != "" {
		q.categories++
	}
	if r.WholeSecond {
		q.wholeSeconds++
	}
	if r.Status == http.StatusTooManyRequests {
		q.tooMany++
	}
}

// Sampled reports whether any request comes from a source that keeps only some.
func (t *Trace) Sampled() bool { return t.some.sampled }

// WholeSeconds reports whether most times have no fraction.
func (t *Trace) WholeSeconds() bool { return 2*t.wholeSeconds > t.Len() }

// Identified reports whether any request names a person or an application.
func (t *Trace) Identified() bool { return t.some.application || t.some.person }

// HasDurations reports whether any request has one.
func (t *Trace) HasDurations() bool { return t.some.duration }

// BehindProxy reports whether the addresses seem to be those of a load
// balancer, and not of the callers.
func (t *Trace) BehindProxy() bool { return t.oneAddress() || t.behindProxies() }

func (q *quality) oneAddress() bool { return IsOneAddress(q.busiestCount, q.addressed) }

// IsOneAddress reports whether the busiest address has sent so much of all that it is probably a proxy's.
func IsOneAddress(busiest, all int) bool { return all >= 20 && 10*busiest >= 9*all }

// Warnings returns a sentence for each way in which the Trace may mislead.
func (t *Trace) Warnings() []string {
	warnings := append(append([]string{}, t.doubts...), t.Summary.Warnings...)
	warn := func(when bool, format string, args ...any) {
		if when {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	warn(t.byIdentity && !t.Identified(), "The policy counts by identity, but the logs name nobody, so these results are by address. "+
		"Say where the caller is with --field person=COLUMN or application=COLUMN.")
	warn(t.some.sampled, "These are APM spans, which are usually sampled: real peaks and refusals may be far higher.")
	warn(t.WholeSeconds(), "The times are whole seconds, so a burst across two seconds is split, and peaks per second may be up to twice as high.")
	warn(t.tooMany > 0, "Requests already answered 429: %d. Their retries inflate the peaks, and callers who gave up are missing.", t.tooMany)
	warn(t.oneAddress() && !t.behindProxies(),
		"%d%% of requests come from the one address %v. If that is a load balancer, results by address mean nothing: "+
			"log the client's address, or list the balancer in trusted_proxies.", 100*t.busiestCount/max(t.addressed, 1), t.busiest)
	warn(t.nameless > 0, "Requests skipped for having no identity and no valid address: %d.", t.nameless)
	warn(t.unknownCategories > 0, "Requests that name a category that the policy lacks: %d. They were routed as if they named none.", t.unknownCategories)
	return warnings
}
