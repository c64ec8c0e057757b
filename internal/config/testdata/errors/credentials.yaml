version: 1
categories:
  default: {limit: 9/minute, wait: 1h}
  chat: {limit: 9/minute, identity_required: true}
budgets:
  tokens: {limit: 900/minute, settle: {from: [llm, header.X]}}
routes:
  - {match: /chat, category: chat, resource: model}
  - {match: /health, exempt: true, resource: model}
resources:
  default: {headers_env: {Authorization: KEY}}
  model: {headers_env: {X-Key: KEY}}
  other: {headers_env: {Host: A, X-Key: sk-live-secret}}
overrides:
  - {person: u1, month_starts: 32}
#> p.yaml:3: categories.default.wait: 1h0m0s is not a wait that callers would sit through: use up to 5m
#> p.yaml:6: budgets.tokens.settle.from[0]: llm reads all of an answer's tokens, so it cannot go with other sources: remove it, or them
#> p.yaml:11: resources.default.headers_env: would go with a request that matches no route, whoever sends it: add "identity_required: true" to the policy, or false if that is meant
#> p.yaml:12: resources.model.headers_env: would go with the route "/health", whoever sends it: add "identity_required: true" to the policy, or false if that is meant
#> p.yaml:13: resources.other.headers_env.X-Key: must be the name of an environment variable, such as API_SECRET, with no $ and not the secret itself
#> p.yaml:13: resources.other.headers_env.Host: is not a header that can be set: name one such as Authorization
#> p.yaml:15: overrides[0].month_starts: must be a whole number from 1 to 31, not "32"
