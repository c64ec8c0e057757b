package node

import (
	"net/http"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/serve/identity"
	"github.com/weir/weir/redisstore"
)

// Metrics is where a listener adds metrics of its own.
func (n *Node) Metrics() prometheus.Registerer { return n.metrics.registry }

// MetricsHandler serves the node's metrics to Prometheus.
func (n *Node) MetricsHandler() http.Handler {
	return promhttp.HandlerFor(n.metrics.registry, promhttp.HandlerOpts{})
}

// WatchDatabase adds the metrics of a node that has one.
func (n *Node) WatchDatabase(available func() bool, dropped func() int64) {
	add := promauto.With(n.metrics.registry)
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "weir_database_available",
		Help: "0 while the database is failing, and otherwise 1.",
	}, func() float64 { return float64(oneIf(available())) })
	add.NewCounterFunc(prometheus.CounterOpts{
		Name: "weir_history_dropped_total",
		Help: "Counts left out of the history because the database was down for too long.",
	}, func() float64 { return float64(dropped()) })
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

type metrics struct {
	registry                                *prometheus.Registry
	decisions                               *prometheus.CounterVec
	budgetChecks, budgetTrials, budgetSkips *prometheus.CounterVec
	envoyCalls, envoyRules                  *prometheus.CounterVec
	identities                              [identity.NumSources]prometheus.Counter
	reloadSuccesses, reloadFailures         prometheus.Counter
	lastReloadOK, loadedAt                  prometheus.Gauge
	decisionTime, storeTime                 prometheus.Histogram
}

func newMetrics(n *Node) *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	add := promauto.With(m.registry)

	m.decisions = add.NewCounterVec(prometheus.CounterOpts{
		Name: "weir_decisions_total",
		Help: "Decisions, by category, tier, outcome and what refused or would have.",
	}, []string{"category", "tier", "outcome", "by"})

	m.budgetChecks = add.NewCounterVec(prometheus.CounterOpts{
		Name: "weir_budget_decisions_total",
		Help: "Requests that met a named budget, by what it made of them on its own.",
	}, []string{"budget", "outcome"})
	m.budgetTrials = add.NewCounterVec(prometheus.CounterOpts{
		Name: "weir_budget_trials_total",
		Help: "Requests that met a named budget's trial, by what it made of them on its own.",
	}, []string{"budget", "outcome"})
	m.budgetSkips = add.NewCounterVec(prometheus.CounterOpts{
		Name: "weir_budget_skipped_total",
		Help: "Requests that a named budget did not apply to, because they lacked a part of its key.",
	}, []string{"budget"})

	m.envoyCalls = add.NewCounterVec(prometheus.CounterOpts{
		Name: "weir_envoy_calls_total", Help: "Calls for a domain of Envoy's files, by outcome.",
	}, []string{"domain", "outcome"})
	m.envoyRules = add.NewCounterVec(prometheus.CounterOpts{
		Name: "weir_envoy_rule_decisions_total", Help: "Descriptors that met a rule of Envoy's files, by what it made of them on its own.",
	}, []string{"rule", "outcome"})

	// From a decision in memory to the longest wait for Redis.
	quick := []float64{.00001, .00005, .0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 5}
	m.decisionTime = add.NewHistogram(prometheus.HistogramOpts{
		Name: "weir_decision_duration_seconds", Buckets: quick,
		Help: "Time to decide a request, with finding its identity and asking the store.",
	})
	m.storeTime = add.NewHistogram(prometheus.HistogramOpts{
		Name: "weir_store_duration_seconds", Buckets: quick,
		Help: "Time to get an answer or a failure from Redis, with the wait in this node's queue.",
	})

	identities := add.NewCounterVec(prometheus.CounterOpts{
		Name: "weir_identities_total",
		Help: "Requests whose identity was looked for, by the source that gave it.",
	}, []string{"source"})
	for source := range m.identities {
		m.identities[source] = identities.WithLabelValues(identity.Source(source).String())
	}

	reloads := add.NewCounterVec(prometheus.CounterOpts{
		Name: "weir_policy_reloads_total",
		Help: "Attempts to reload the policy, by result.",
	}, []string{"result"})
	m.reloadSuccesses, m.reloadFailures = reloads.WithLabelValues("success"), reloads.WithLabelValues("failure")
	m.lastReloadOK = add.NewGauge(prometheus.GaugeOpts{
		Name: "weir_policy_last_reload_successful",
		Help: "0 while an older policy is in force because the file is bad, and otherwise 1.",
	})
	m.loadedAt = add.NewGauge(prometheus.GaugeOpts{
		Name: "weir_policy_loaded_timestamp_seconds",
		Help: "When the policy in force was loaded.",
	})

	add.NewGauge(prometheus.GaugeOpts{
		Name:        "weir_build_info",
		Help:        "Always 1. The labels say which weir is running.",
		ConstLabels: prometheus.Labels{"version": n.opts.Version, "goversion": runtime.Version()},
	}).Set(1)

	m.registry.MustRegister(
		statsCollector{n},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return m
}

// stats are the counts that other packages keep, read once per scrape.
type stats struct {
	memory                weir.Stats
	identity              identity.Stats
	store                 redisstore.Stats
	dropped, droppedLines int64
}

func (s stats) each(report func(kind prometheus.ValueType, name string, value int64, help string)) {
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	report(counter, "weir_tokens_verified_total", s.identity.TokensVerified, "JWTs examined, valid or not, without those answered from the cache.")
	report(counter, "weir_jwks_fetches_total", s.identity.JWKSFetches, "Requests for a JWKS.")
	report(counter, "weir_introspections_total", s.identity.Introspections, "Requests to introspection endpoints.")
	report(counter, "weir_introspections_skipped_total", s.identity.LookupsSkipped, "Introspections not sent, because too many waited or the provider hung or asked for a pause.")
	report(counter, "weir_identity_provider_errors_total", s.identity.ProviderErrors, "Introspections and JWKS fetches that failed.")
	report(gauge, "weir_memory_principals", s.memory.Principals, "Principals held in memory.")
	report(counter, "weir_memory_forgotten_total", s.memory.Forgotten, "Principals dropped before their usage expired, to make room.")
	report(counter, "weir_memory_quotas_forgotten_total", s.memory.QuotasForgotten, "Those among them that had spent part of a quota.")
	report(counter, "weir_memory_overflowed_total", s.memory.Overflowed, "Decisions made on an overflow budget, for want of room.")
	report(gauge, "weir_memory_log_entries", s.memory.LogEntries, "Entries of sliding logs held in memory.")
	report(counter, "weir_memory_log_entries_merged_total", s.memory.LogEntriesMerged, "Charges to sliding logs that were made to last longer, for want of room.")
	report(gauge, "weir_store_available", oneIf(s.store.Available), "0 while Redis, or a master of its Cluster, is failing, and otherwise 1.")
	report(counter, "weir_store_outages_total", s.store.Outages, "Times that Redis became unavailable.")
	report(counter, "weir_store_failures_total", s.store.Failures, "Decisions that Redis did not make, and on_store_failure did.")
	report(gauge, "weir_store_backlog", s.memory.Backlog, "Keys that have spent something that Redis has yet to be told of.")
	report(counter, "weir_store_backlog_lost_total", s.memory.BacklogLost, "Charges that Redis will never be told of, for want of room.")
	report(counter, "weir_log_dropped_total", s.droppedLines, "Lines left out of the log because standard error was not being read.")
	report(counter, "weir_decision_log_dropped_total", s.dropped, "Decisions left out of the decision log because it was slow or failing.")
}

type statsCollector struct{ node *Node }

func (statsCollector) Describe(ch chan<- *prometheus.Desc) {
	stats{}.each(func(_ prometheus.ValueType, name string, _ int64, help string) {
		ch <- prometheus.NewDesc(name, help, nil, nil)
	})
}

func (c statsCollector) Collect(ch chan<- prometheus.Metric) {
	snapshot := c.node.Snapshot()
	s := stats{memory: snapshot.Limiter.Stats(), identity: snapshot.identity.Stats()}
	s.store, _ = c.node.StoreStats()
	if c.node.decisions != nil {
		s.dropped = c.node.decisions.Dropped()
	}
	if c.node.opts.LogLinesDropped != nil {
		s.droppedLines = c.node.opts.LogLinesDropped()
	}
	s.each(func(kind prometheus.ValueType, name string, value int64, help string) {
		ch <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, float64(value))
	})
}
