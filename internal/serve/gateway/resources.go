package gateway

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/fair"
	"github.com/weir/weir/internal/serve/guard"
	"github.com/weir/weir/internal/serve/node"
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

// resources holds each resource's state by name, which a reload keeps.
type resources struct {
	node       *node.Node
	log        *slog.Logger
	byName     sync.Map // of *resource
	timeQueued *prometheus.HistogramVec
}

func newResources(n *node.Node, log *slog.Logger) *resources {
	return &resources{node: n, log: log, timeQueued: promauto.With(n.Metrics()).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "weir_resource_queue_seconds",
		Help:    "Time in a resource's queue, of the requests that found no place free.",
		Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30},
	}, []string{"resource"})}
}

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

func (rs *resources) get(name string) *resource {
	r, ok := rs.byName.Load(name)
	if !ok {
		lines := rate.NewLimiter(rate.Every(time.Minute/linesPerMinute), linesPerMinute)
		r, _ = rs.byName.LoadOrStore(name, &resource{name: name, log: rs.log, lines: lines, timeQueued: rs.timeQueued.WithLabelValues(name)})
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

// busiestKeys is how many a ResourceStatus names.
const busiestKeys = 5

// Resources returns the status of the policy's resources, by name.
func (g *Gateway) Resources() []ResourceStatus { return g.resources.statuses() }

func (rs *resources) statuses() (all []ResourceStatus) {
	settings := rs.node.Snapshot().File.Resources
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		r, s, now := rs.get(name), settings[name], time.Now()
		all = append(all, ResourceStatus{name, s, int(r.inFlight.Load()), r.guard.Status(&s, now), r.queue.Status(queueSettings(&s), busiestKeys, now)})
	}
	return all
}

var (
	inFlightMetric    = prometheus.NewDesc("weir_resource_in_flight", "Requests that a resource is serving.", []string{"resource"}, nil)
	placesMetric      = prometheus.NewDesc("weir_resource_places", "A resource's max_in_flight, or what auto has found. 0 for no limit.", []string{"resource"}, nil)
	queuedMetric      = prometheus.NewDesc("weir_resource_queued", "Requests that wait for a place, or in shadow would.", []string{"resource"}, nil)
	keysMetric        = prometheus.NewDesc("weir_resource_keys", "Keys that have a request in a resource, or in its queue.", []string{"resource"}, nil)
	busiestMetric     = prometheus.NewDesc("weir_resource_busiest_key_requests", "Those requests of the key that has the most.", []string{"resource"}, nil)
	timeoutsMetric    = prometheus.NewDesc("weir_resource_timeouts_total", "Requests answered with 504.", []string{"resource"}, nil)
	refusedMetric     = prometheus.NewDesc("weir_resource_refused_total", "Requests answered with 503, by the guard that refused.", []string{"resource", "by"}, nil)
	wouldRefuseMetric = prometheus.NewDesc("weir_resource_would_refuse_total", "Requests that a guard in shadow would have refused or cut off.", []string{"resource", "by"}, nil)
	openMetric        = prometheus.NewDesc("weir_breaker_open", "1 from when an enforced breaker opens for everybody until a probe succeeds.", []string{"resource"}, nil)
	opensMetric       = prometheus.NewDesc("weir_breaker_opens_total", "Times that a closed breaker opened for everybody, or in shadow would have.", []string{"resource"}, nil)
	principalsMetric  = prometheus.NewDesc("weir_breaker_open_principals", "Principals for whom alone an enforced breaker is open.", []string{"resource"}, nil)
)

func (rs *resources) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{
		inFlightMetric, placesMetric, queuedMetric, keysMetric, busiestMetric,
		timeoutsMetric, refusedMetric, wouldRefuseMetric, openMetric, opensMetric, principalsMetric,
	} {
		ch <- d
	}
}

func (rs *resources) Collect(ch chan<- prometheus.Metric) {
	for _, s := range rs.statuses() {
		r := rs.get(s.Name)
		put := func(d *prometheus.Desc, kind prometheus.ValueType, value int64, by ...string) {
			ch <- prometheus.MustNewConstMetric(d, kind, float64(value), append([]string{s.Name}, by...)...)
		}
		put(inFlightMetric, prometheus.GaugeValue, int64(s.InFlight))
		put(placesMetric, prometheus.GaugeValue, int64(s.Queue.Places))
		put(queuedMetric, prometheus.GaugeValue, int64(s.Queue.Waiting))
		var busiest int
		if len(s.Queue.Busiest) > 0 {
			busiest = s.Queue.Busiest[0].Running + s.Queue.Busiest[0].Waiting
		}
		put(keysMetric, prometheus.GaugeValue, int64(s.Queue.Keys))
		put(busiestMetric, prometheus.GaugeValue, int64(busiest))
		put(timeoutsMetric, prometheus.CounterValue, r.refused[byTimeout].Load())
		for _, by := range []guardName{byBreaker, byMaxInFlight} {
			put(refusedMetric, prometheus.CounterValue, r.refused[by].Load(), by.String())
		}
		for by := range guardCount {
			put(wouldRefuseMetric, prometheus.CounterValue, r.wouldRefuse[by].Load(), by.String())
		}
		if s.Breaker == "" {
			continue
		}
		// Alerts take these gauges to mean that callers are getting 503.
		var open, principals int64
		if !s.Settings.Shadow {
			principals = int64(s.OpenPrincipals)
			if s.Breaker != guard.Closed {
				open = 1
			}
		}
		put(openMetric, prometheus.GaugeValue, open)
		put(principalsMetric, prometheus.GaugeValue, principals)
		put(opensMetric, prometheus.CounterValue, s.Opens)
	}
}
