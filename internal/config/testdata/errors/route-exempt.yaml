version: 1
categories:
  read: {limit: 60/minute}
routes:
  - {match: /a, category: read, exempt: true}
#> p.yaml:5: routes[0].category: an exempt route has no category: keep one or the other
