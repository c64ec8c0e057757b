package gateway

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weir/weir/internal/serve/guard"
	"github.com/weir/weir/internal/serve/node"
)

type metrics struct {
	costsUnread, upstreamErrors prometheus.Counter
	upstreamTime                prometheus.Histogram
	timeQueued                  *prometheus.HistogramVec
}

func newMetrics(reg prometheus.Registerer) metrics {
	add := promauto.With(reg)
	return metrics{
		costsUnread: add.NewCounter(prometheus.CounterOpts{
			Name: "weir_costs_unread_total",
			Help: "Times that an answer below 400 had no whole, usable number for a settled budget, which so kept at least its reserve.",
		}),
		upstreamErrors: add.NewCounter(prometheus.CounterOpts{
			Name: "weir_upstream_errors_total",
			Help: "Requests to which the upstream gave no whole answer.",
		}),
		upstreamTime: add.NewHistogram(prometheus.HistogramOpts{
			Name:    "weir_upstream_duration_seconds",
			Help:    "Time from passing a request on until the upstream's headers came, or it failed.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}),
		timeQueued: add.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "weir_resource_queue_seconds",
			Help:    "Time in a resource's queue, of the requests that found no place free.",
			Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30},
		}, []string{"resource"}),
	}
}

func (g *Gateway) reportResources(report node.ReportFunc) {
	for _, s := range g.Resources(1) {
		gauge := func(name string, value int, help string) {
			report(prometheus.GaugeValue, name, int64(value), help, "resource", s.Name)
		}
		counter := func(name string, value int64, help string, labels ...string) {
			report(prometheus.CounterValue, name, value, help, append(labels, "resource", s.Name)...)
		}
		var busiest int
		if len(s.Queue.Busiest) > 0 {
			busiest = s.Queue.Busiest[0].Running + s.Queue.Busiest[0].Waiting
		}
		gauge("weir_resource_in_flight", s.InFlight, "Requests that a resource is serving.")
		gauge("weir_resource_places", s.Queue.Places, "A resource's max_in_flight, or what auto has found. 0 for no limit.")
		gauge("weir_resource_queued", s.Queue.Waiting, "Requests that wait for a place, or in shadow would.")
		gauge("weir_resource_keys", s.Queue.Keys, "Keys that have a request in a resource, or in its queue.")
		gauge("weir_resource_busiest_key_requests", busiest, "Those requests of the key that has the most.")
		r := g.resource(s.Name)
		counter("weir_resource_timeouts_total", r.refused[byTimeout].Load(), "Requests answered with 504.")
		for _, by := range []guardName{byBreaker, byMaxInFlight} {
			counter("weir_resource_refused_total", r.refused[by].Load(), "Requests answered with 503, by the guard that refused.", "by", by.String())
		}
		for by := range guardCount {
			counter("weir_resource_would_refuse_total", r.wouldRefuse[by].Load(), "Requests that a guard in shadow would have refused or cut off.", "by", by.String())
		}
		if s.Breaker == "" {
			continue
		}
		// Alerts take these gauges to mean that callers are getting 503.
		if s.Settings.Shadow {
			s.Breaker, s.OpenPrincipals = guard.Closed, 0
		}
		gauge("weir_breaker_open", int(node.OneIf(s.Breaker != guard.Closed)), "1 from when an enforced breaker opens for everybody until a probe succeeds.")
		gauge("weir_breaker_open_principals", s.OpenPrincipals, "Principals for whom alone an enforced breaker is open.")
		counter("weir_breaker_opens_total", s.Opens, "Times that a closed breaker opened for everybody, or in shadow would have.")
	}
}
