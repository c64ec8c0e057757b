version: 1
check_from: []
#> p.yaml:2: check_from: is empty: list addresses or CIDRs, as in [127.0.0.1, 10.0.0.0/8]
