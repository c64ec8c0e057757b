# nothing yet
#> p.yaml: the policy is empty: it needs "version: 1" and its limits, and "weir init" writes one to start from
