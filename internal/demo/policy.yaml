version: 1
algorithm: fixed-window
identity:
  - header: {application: X-App, person: X-User, from: [127.0.0.1, "::1"]}
categories:
  default: {limit: 5/minute, tiers: {verified: 50/minute}}
  reports: {limit: 2/minute, mode: shadow}
  forecasts: {limit: 1000/minute, metered: true}
resources:
  forecaster: {max_in_flight: 4, queue: {wait: 10s}}
routes:
  - {match: /v1/forecast, category: forecasts, resource: forecaster}
  - {match: /v1/reports/**, category: reports}
verification: {tier: verified}
