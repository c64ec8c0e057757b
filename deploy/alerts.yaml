# Prometheus alert rules. The shares are starting points: set them from your own traffic.
groups:
  - name: weir
    rules:
      # A target is weir if its job says so, or if it has been within a day.
      - alert: WeirDown
        expr: |
          up{job=~".*weir.*"} == 0
            or (up == 0 and on (job, instance) last_over_time(weir_build_info[1d]))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its gateway is down, and a proxy that asks it may be letting everything pass."

      # Service discovery removes a target that has gone, and its "up" with it.
      - alert: WeirAbsent
        expr: |
          (group by (job) (last_over_time(weir_build_info[1h])) unless group by (job) (weir_build_info))
            or on () absent(weir_build_info)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No weir is running{{ with $labels.job }} in the job {{ . }}{{ end }}, or Prometheus scrapes none."

      - alert: WeirPolicyRejected
        expr: weir_policy_last_reload_successful == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs an older policy, because the file is bad. Its log says why."

      - alert: WeirStoreUnavailable
        expr: weir_store_available == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Redis is failing for {{ $labels.instance }}, so on_store_failure decides."

      - alert: WeirFellBack
        expr: increase(weir_store_failures_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has made decisions without Redis, which may have let more through. Its log says why."

      - alert: WeirBacklogLost
        expr: increase(weir_store_backlog_lost_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no more room for what is spent without Redis, so some will never be counted."

      - alert: WeirRefusingConnections
        expr: increase(weir_connections_refused_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is at --max-connections on its {{ $labels.listener }} listener."

      - alert: WeirLogDropping
        expr: increase(weir_log_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Nothing is reading the standard error of {{ $labels.instance }}, so its log has gaps."

      - alert: WeirDatabaseUnavailable
        expr: weir_database_available == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The database is failing for {{ $labels.instance }}. Tiers and keys stay as last loaded, and a node that restarts will not be ready."

      - alert: WeirHistoryDropping
        expr: increase(weir_history_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no more room for history that waits for the database, so the shadow review has gaps."

      # A damaged record is found at the start, before the first scrape, so no increase would show it.
      - alert: WeirLedgerLost
        expr: |
          increase(weir_ledger_lost_total[1h]) > 0
            or (weir_ledger_lost_total > 0 unless weir_ledger_lost_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost requests that were served, so bills will be short. Its log says how many."

      # A busy node always has a second's worth waiting, but the bytes fall each time that the database takes some.
      - alert: WeirLedgerWaiting
        expr: |
          weir_ledger_waiting_bytes > 0 and resets(weir_ledger_waiting_bytes[5m]) == 0
            and (changes(weir_ledger_waiting_bytes[5m]) > 0 or weir_database_available == 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The database is not taking the ledger of {{ $labels.instance }}, so exports lack it. Keep that node's folder until it has."

      # A busy node always has some. While the database is away, a folder that works keeps growing.
      - alert: WeirLedgerUnsaved
        expr: weir_ledger_unsaved > 0 and weir_database_available == 0 and changes(weir_ledger_waiting_bytes[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Neither the folder nor the database is taking the ledger of {{ $labels.instance }}. It is lost if that node stops."

      - alert: WeirRefusingMany
        expr: |
          sum by (category) (rate(weir_decisions_total{outcome="refused", by="limit"}[5m]))
            / sum by (category) (rate(weir_decisions_total[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests in {{ $labels.category }} are refused."

      - alert: WeirShadowWouldRefuse
        expr: |
          sum by (category) (rate(weir_decisions_total{outcome="would_refuse"}[1h]))
            / sum by (category) (rate(weir_decisions_total[1h])) > 0.01
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Enforcing {{ $labels.category }} would refuse {{ $value | humanizePercentage }} of its requests."

      - alert: WeirBreakerOpen
        expr: weir_breaker_open == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.resource }} is failing, and {{ $labels.instance }} answers 503 for it."

      # With fewer callers than min_principals, this is all that an outage opens.
      - alert: WeirBreakerOpenForPrincipals
        expr: max_over_time(weir_breaker_open_principals[2m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} keeps failing for {{ $value }} principals, and {{ $labels.instance }} answers them 503."

      - alert: WeirUpstreamErrors
        expr: rate(weir_upstream_errors_total[5m]) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its upstream."

      - alert: WeirIdentityProviderFailing
        expr: increase(weir_identity_provider_errors_total[5m]) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot check new tokens, and counts them by address."

      - alert: WeirMemoryFull
        expr: increase(weir_memory_forgotten_total[10m]) > 0 or increase(weir_memory_overflowed_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at its cap on principals. Raise --max-principals."

      - alert: WeirDecisionLogDropping
        expr: increase(weir_decision_log_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The decision log of {{ $labels.instance }} has gaps, so a replay of it is not exact."
