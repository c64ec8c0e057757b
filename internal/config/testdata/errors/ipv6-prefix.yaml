version: 1
ipv6_prefix: 0
#> p.yaml:2: ipv6_prefix: must be a whole number from 1 to 128, not "0"
