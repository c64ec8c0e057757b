version: 1
edge: {limit: 20/second}
identity:
  - header: {person: X-User, from: 0.0.0.0/0}
#> p.yaml:2: edge: the gateway that sets the identity header is not in trusted_proxies, so the edge takes all the callers that it relays for one: list it there
#> p.yaml:4: identity[0].header.from: every peer is believed, so whoever reaches weir can pick a fresh budget: list only the gateway's addresses
