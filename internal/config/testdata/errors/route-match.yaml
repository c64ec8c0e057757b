version: 1
categories:
  read: {limit: 60/minute}
routes:
  - {match: /a}
  - {match: GET v1}
#> p.yaml:6: routes[1].match: "GET v1" has no path: write one that starts with a slash, such as "GET /v1/**", or "/**" for every path
