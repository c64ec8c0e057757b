version: 1
categories:
  default: {limit: 60/minute}
resources:
  default: {timeout: 10s}
  search: {timeout: 2s}
  warehouse: {timeout: 60s}
routes:
  - {match: gte|PURGE|SUBSCRIBE put.example.com/a, resource: search}
  - {match: "/b/<int:id>"}
#> p.yaml:7: resources.warehouse: no route names this resource, so it guards nothing: add "resource: warehouse" to a route, or call it default
#> p.yaml:9: routes[0].match: "GTE" is not a usual method; did you mean "GET"?
#> p.yaml:10: routes[1].match: "<int:id>" matches only those very characters: write * or {name} for any one segment
