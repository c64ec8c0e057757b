- a
- b
#> p.yaml:1: this is not a policy: one is made of fields such as "version: 1", and "weir init" writes one to start from
