version: 1
trusted_proxies:
  - 10.0.0.0/8
  - proxy.internal
#> p.yaml:4: trusted_proxies[1]: "proxy.internal" is not an address or a CIDR: list them without host names or ports, as in [127.0.0.1, 10.0.0.0/8]
