version: 1
categories:
  default: {limit: 60/minute}
routes:
  - {match: GET /v1/**}
  - {match: POST /v1/*}
  - {match: "GET,POST /v1/a"}
  - {match: GET POST /v1/b}
  - {match: "GTE\t/v2"}
#> p.yaml:7: routes[2]: "GET,POST /v1/a" is unreachable, because "GET /v1/**" on line 5 matches first: move it above that route, or remove it
#> p.yaml:8: routes[3]: "GET POST /v1/b" is unreachable, because "GET /v1/**" on line 5 matches first: move it above that route, or remove it
#> p.yaml:9: routes[4].match: "GTE" is not a usual method; did you mean "GET"?
