version: 1
edge:
    limit: 5/s
  mode: off
#> p.yaml:4: not valid YAML (did not find expected key): check the indentation, and put quotes around a value that has any of { } [ ] , * : #
