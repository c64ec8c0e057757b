version: 1
identity:
  - header: {user: X-User, from: 127.0.0.1}
categories:
  read: {burst: 10/second, sustained: 300/minute}
  write: {limit: 60/minute, timeout: 5s}
resources:
  default: {circuit_breaker: {}}
#> p.yaml:3: identity[0].header.user: unknown field; did you mean "person"?
#> p.yaml:5: categories.read.burst: unknown field: a burst and a sustained limit go together, as in "limit: 10/second;300/minute"
#> p.yaml:5: categories.read.sustained: unknown field: a burst and a sustained limit go together, as in "limit: 10/second;300/minute"
#> p.yaml:6: categories.write.timeout: unknown field: it belongs to a resource, as in "resources: {default: {timeout: 10s, breaker: {}}}"
#> p.yaml:8: resources.default.circuit_breaker: unknown field; did you mean "breaker"?
