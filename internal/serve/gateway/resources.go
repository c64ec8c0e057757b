package gateway

import (
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/fair"
	"github.com/weir/weir/internal/serve/guard"
)

// A guardName is one of a resource's guards, as the policy, the log and the metrics call it.
type guardName uint8

const (
	byTimeout guardName = iota
	byBreaker
	byMaxInFlight
	guardCount
	byNone
)

func (n guardName) String() string { return [...]string{"timeout", "breaker", "max_in_flight"}[n] }

// linesPerMinute bounds the lines that name a principal, for each resource, since
// callers can cause those at will.
const linesPerMinute = 60

// A resource is its guards, and what is counted and logged of them.
type resource struct {
	name  string
	guard guard.Guard
	queue fair.Queue
	log   *slog.Logger
	lines *rate.Limiter

	timeQueued           prometheus.Observer
	inFlight             atomic.Int64
	refused, wouldRefuse [guardCount]atomic.Int64
}

func (g *Gateway) resource(name string) *resource {
	r, ok := g.resources.Load(name)
	if !ok {
		lines := rate.NewLimiter(rate.Every(time.Minute/linesPerMinute), linesPerMinute)
		r, _ = g.resources.LoadOrStore(name, &resource{name: name, log: g.log, lines: lines, timeQueued: g.metrics.timeQueued.WithLabelValues(name)})
	}
	return r.(*resource)
}

// noteRefused names whom the queue has shed. A breaker has a line of its own as it opens.
func (r *resource) noteRefused(by guardName, who weir.Principal) {
	r.refused[by].Add(1)
	if by == byMaxInFlight && r.lines.Allow() {
		r.log.Info("request shed", "resource", r.name, "principal", who.String())
	}
}

func (r *resource) noteWouldRefuse(by guardName, who weir.Principal) {
	r.wouldRefuse[by].Add(1)
	if r.lines.Allow() {
		r.log.Info("guard would refuse", "outcome", weir.WouldRefuse.String(), "by", by.String(), "resource", r.name, "principal", who.String())
	}
}

func (r *resource) logChange(change guard.Change, settings *config.Resource, who weir.Principal) {
	opened, closed := "breaker opened", "breaker closed"
	if settings.Shadow {
		opened, closed = "breaker would open", "breaker would close"
	}
	switch change.ForAll {
	case guard.Open:
		r.log.Warn(opened, "resource", r.name, "cooldown", settings.Breaker.Cooldown.String())
	case guard.Closed:
		r.log.Info(closed, "resource", r.name)
	}
	if change.ForPrincipal == "" || !r.lines.Allow() {
		return
	}
	if change.ForPrincipal == guard.Open {
		r.log.Warn(opened+" for one principal", "resource", r.name, "principal", who.String(), "cooldown", settings.Breaker.Cooldown.String())
	} else {
		r.log.Info(closed+" for one principal", "resource", r.name, "principal", who.String())
	}
}

// A ResourceStatus is one resource of the policy at this moment.
type ResourceStatus struct {
	Name     string
	Settings config.Resource
	InFlight int
	guard.Status
	Queue fair.Status
}

// Resources returns the status of the policy's resources, by name, with up to so many of the busiest keys.
func (g *Gateway) Resources(keys int) (all []ResourceStatus) {
	settings := g.node.Snapshot().File.Resources
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		r, s, now := g.resource(name), settings[name], time.Now()
		all = append(all, ResourceStatus{name, s, int(r.inFlight.Load()), r.guard.Status(&s, now), r.queue.Status(queueSettings(&s), keys, now)})
	}
	return all
}
