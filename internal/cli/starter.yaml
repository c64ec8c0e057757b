# A weir policy. After each edit, run "weir check" on it.
version: 1

# shadow refuses nothing and sends no headers: it only logs and counts what
# would be refused. Change it to enforce when those numbers look right.
mode: shadow

# Also: fixed-window, sliding-log, token-bucket, sliding-window-counter.
algorithm: sliding-window

# The limit per address, checked before anything else.
edge:
  limit: 100/second

# Behind a load balancer or a CDN, list its addresses. Otherwise every
# request seems to come from there, and all callers share one budget.
# trusted_proxies: [10.0.0.0/8]

# Whose budget a request spends. Without a valid credential, its address's.
# Keep the sources that you have. They are tried in order.
# identity:
#   - header:
#       person: X-User-Id
#       from: [10.0.0.0/8] # the gateway that signs people in and sets it
#   - jwt:
#       jwks_url: https://auth.example.com/.well-known/jwks.json
#       audience: https://api.example.com
#       application: client_id
#       person: sub

# Answers 401 to a request with no identity, unless its route is exempt.
# identity_required: true

# Each principal has its own budget in each category.
categories:
  read:
    limit: 50/second;1000/minute
    tiers:
      verified: 200/second;5000/minute
  default: # requests that match no route
    limit: 20/second;200/minute

# Who is in which tier, unless their identity says.
# assign:
#   verified:
#     - {application: acme}

# Timeouts and breakers. They act unless the resource's own mode is shadow.
# resources:
#   default:
#     timeout: 10s
#     breaker: {failures: 5, cooldown: 30s}

# The first match wins. * is one segment of the path, and ** any number.
routes:
  - {match: GET /health, exempt: true}
  - {match: GET /**, category: read}
