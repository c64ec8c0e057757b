categories:
  read: {limit: 60/minute}
#> p.yaml:1: version: is required: add "version: 1" at the top
