version: 1
categories:
  read: {limit: 60/minute}
routes:
  - {match: GET /v1/**}
  - {match: POST /v1/*}
  - {match: HEAD /v1/a}
  - {match: GET|POST /v1/b}
  - {match: GET|PUT /v1/c}
#> p.yaml:7: routes[2]: "HEAD /v1/a" is unreachable, because "GET /v1/**" on line 5 matches first: move it above that route, or remove it
#> p.yaml:8: routes[3]: "GET|POST /v1/b" is unreachable, because "GET /v1/**" on line 5 matches first: move it above that route, or remove it
