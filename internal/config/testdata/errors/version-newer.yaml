version: 2
quotas: {}
#> p.yaml:1: version: version 2 is newer than this weir reads: upgrade weir, or write a version 1 policy
