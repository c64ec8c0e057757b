version: 1
routes:
  match: /a
#> p.yaml:2: routes: must be a list: start each entry with a dash, as in "- {match: GET /v1/**, category: read}"
