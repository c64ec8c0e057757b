version: 1
categories:
  read: {limit: 60/minute}
routes:
  - {match: /a, resource: warehose}
resources:
  warehouse: {timeout: 1s}
#> p.yaml:5: routes[0].resource: there is no resource "warehose": add it under resources; did you mean "warehouse"?
