version: 1
identity:
  - header: {person: X-User}
#> p.yaml:3: identity[0].header.from: is required: list the peers that may set these headers, as in [127.0.0.1], since anyone could forge them
