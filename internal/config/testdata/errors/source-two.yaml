version: 1
identity:
  - api_key: {}
    header: {person: X-User, from: 127.0.0.1}
#> p.yaml:3: identity[0]: must be exactly one of header, jwt, introspection and api_key: give each source its own dash
