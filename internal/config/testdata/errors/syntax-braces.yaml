version: 1
categories:
  read: {limit: 60/minute}
routes:
  - {match: /a/{id}/b}
#> p.yaml:5: not valid YAML (did not find expected ',' or '}'): check the indentation, and put quotes around a value that has any of { } [ ] , * : #
