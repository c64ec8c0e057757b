package node

import (
	"runtime"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weir/weir/internal/serve/identity"
)

// Metrics has the node's, and is where a listener adds its own.
func (n *Node) Metrics() *prometheus.Registry { return n.metrics.registry }

// Report adds figures that are read once for each scrape.
func (n *Node) Report(read func(ReportFunc)) { n.metrics.registry.MustRegister(reporting(read)) }

type metrics struct {
	registry                                *prometheus.Registry
	decisions                               *prometheus.CounterVec
	budgetChecks, budgetTrials, budgetSkips *prometheus.CounterVec
	envoyCalls, envoyRules                  *prometheus.CounterVec
	identities                              map[identity.Source]prometheus.Counter
	reloadSuccesses, reloadFailures         prometheus.Counter
	decisionTime, storeTime                 prometheus.Histogram
}

func newMetrics(n *Node) *metrics {
	m := &metrics{registry: prometheus.NewRegistry(), identities: map[identity.Source]prometheus.Counter{}}
	add := promauto.With(m.registry)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}

	m.decisions = counters("weir_decisions_total", "Decisions, by category, tier, outcome and what refused or would have.", "category", "tier", "outcome", "by")
	m.budgetChecks = counters("weir_budget_decisions_total", "Requests that met a named budget, by what it made of them on its own.", "budget", "outcome")
	m.budgetTrials = counters("weir_budget_trials_total", "Requests that met a named budget's trial, by what it made of them on its own.", "budget", "outcome")
	m.budgetSkips = counters("weir_budget_skipped_total", "Requests that a named budget did not apply to, because they lacked a part of its key.", "budget")
	m.envoyCalls = counters("weir_envoy_calls_total", "Calls for a domain of Envoy's files, by outcome.", "domain", "outcome")
	m.envoyRules = counters("weir_envoy_rule_decisions_total", "Descriptors that met a rule of Envoy's files, by what it made of them on its own.", "rule", "outcome")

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

	identities := counters("weir_identities_total", "Requests whose identity was looked for, by the source that gave it.", "source")
	for _, source := range identity.Sources {
		m.identities[source] = identities.WithLabelValues(string(source))
	}

	reloads := counters("weir_policy_reloads_total", "Attempts to reload the policy, by result.", "result")
	m.reloadSuccesses, m.reloadFailures = reloads.WithLabelValues("success"), reloads.WithLabelValues("failure")
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "weir_policy_loaded_timestamp_seconds",
		Help: "When the policy in force was loaded.",
	}, func() float64 { return float64(n.Snapshot().LoadedAt.UnixNano()) / 1e9 })

	m.registry.MustRegister(
		reporting(n.reportStats),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return m
}

// reportStats reports the counts that other packages keep.
func (n *Node) reportStats(report ReportFunc) {
	snapshot := n.Snapshot()
	memory, identities := snapshot.Limiter.Stats(), snapshot.Identity.Stats()
	shared, _ := n.StoreStats()
	var dropped, droppedLines int64
	if n.decisions != nil {
		dropped = n.decisions.Dropped()
	}
	if n.opts.LogLinesDropped != nil {
		droppedLines = n.opts.LogLinesDropped()
	}
	report(Gauge, "weir_build_info", 1, "Always 1. The labels say which weir is running.", "version", n.opts.Version, "goversion", runtime.Version())
	report(Gauge, "weir_policy_last_reload_successful", OneIf(n.ReloadFault() == nil), "0 while an older policy is in force because the file is bad, and otherwise 1.")
	report(Counter, "weir_tokens_verified_total", identities.TokensVerified.Load(), "JWTs examined, valid or not, without those answered from the cache.")
	report(Counter, "weir_jwks_fetches_total", identities.JWKSFetches.Load(), "Requests for a JWKS.")
	report(Counter, "weir_introspections_total", identities.Introspections.Load(), "Requests to introspection endpoints.")
	report(Counter, "weir_introspections_skipped_total", identities.LookupsSkipped.Load(), "Introspections not sent, because too many waited or the provider hung or asked for a pause.")
	report(Counter, "weir_identity_provider_errors_total", identities.ProviderErrors.Load(), "Introspections and JWKS fetches that failed.")
	report(Gauge, "weir_memory_principals", memory.Principals, "Principals held in memory.")
	report(Counter, "weir_memory_forgotten_total", memory.Forgotten, "Principals dropped before their usage expired, to make room.")
	report(Counter, "weir_memory_quotas_forgotten_total", memory.QuotasForgotten, "Those among them that had spent part of a quota.")
	report(Counter, "weir_memory_overflowed_total", memory.Overflowed, "Decisions made on an overflow budget, for want of room.")
	report(Gauge, "weir_memory_log_entries", memory.LogEntries, "Entries of sliding logs held in memory.")
	report(Counter, "weir_memory_log_entries_merged_total", memory.LogEntriesMerged, "Charges to sliding logs that were made to last longer, for want of room.")
	report(Gauge, "weir_waiting", memory.Waiting, "Requests that are waiting for a limit, or in shadow would be.")
	report(Gauge, "weir_store_available", OneIf(shared.Available), "0 while Redis, or a master of its Cluster, is failing, and otherwise 1.")
	report(Counter, "weir_store_outages_total", shared.Outages, "Times that Redis became unavailable.")
	report(Counter, "weir_store_failures_total", shared.Failures, "Decisions that Redis did not make, and on_store_failure did.")
	report(Gauge, "weir_store_backlog", memory.Backlog, "Keys that have spent something that Redis has yet to be told of.")
	report(Counter, "weir_store_backlog_lost_total", memory.BacklogLost, "Charges that Redis will never be told of, for want of room.")
	report(Counter, "weir_log_dropped_total", droppedLines, "Lines left out of the log because standard error was not being read.")
	report(Counter, "weir_decision_log_dropped_total", dropped, "Decisions left out of the decision log because it was slow or failing.")
}

// The kinds of figure.
const (
	Counter = prometheus.CounterValue
	Gauge   = prometheus.GaugeValue
)

// OneIf returns the figure for a condition: 1 or 0.
func OneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// A ReportFunc takes one figure. Its labels are names and values in turn.
type ReportFunc func(kind prometheus.ValueType, name string, value int64, help string, labels ...string)

// reporting is a collector whose figures are read once for each scrape.
type reporting func(ReportFunc)

// Describe describes nothing, since there may be nothing to read when it is called.
func (reporting) Describe(chan<- *prometheus.Desc) {}

func (r reporting) Collect(ch chan<- prometheus.Metric) {
	r(func(kind prometheus.ValueType, name string, value int64, help string, labels ...string) {
		byName := prometheus.Labels{}
		for pair := range slices.Chunk(labels, 2) {
			byName[pair[0]] = pair[1]
		}
		ch <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, byName), kind, float64(value))
	})
}
