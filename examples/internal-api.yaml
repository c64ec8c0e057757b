# An API for your own front ends. A gateway in front signs people in and names
# them in a header. No limit refuses until mode is changed to enforce.
version: 1
mode: shadow
algorithm: sliding-window-counter

identity:
  - header:
      person: X-Identity-Id
      from: [127.0.0.1] # only these peers may set the header

categories:
  read:
    limit: 150/second;1000/minute
  write:
    limit: 30/second;200/minute
  expensive:
    limit: 25/minute
    pinned: true # set by what the warehouse can bear, not by traffic
  default:
    limit: 1000/minute

# These act from the start, on requests that weir relays itself. To watch one
# first, set its own mode to shadow.
resources:
  default:
    timeout: 10s
  warehouse:
    timeout: 60s
    breaker: {failures: 5, cooldown: 30s}

routes:
  - {match: GET /health, exempt: true}
  - {match: /v1/reports/**, category: expensive, resource: warehouse}
  - {match: POST /v1/**/dataloader, category: read}
  - {match: GET /v1/**, category: read}
  - {match: POST|PUT|PATCH|DELETE /v1/**, category: write}
