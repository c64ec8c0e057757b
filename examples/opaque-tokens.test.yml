# weir test examples/opaque-tokens.test.yml
policy: opaque-tokens.yaml
tests:
  - name: a loop is stopped
    request: {method: GET, path: /v1/titles, application: maps, person: u1}
    repeat: 61
    every: 100ms
    expect: {category: default, allowed: 60, refused: 1}

  - name: a flood ends before the issuer is asked
    request: {method: GET, path: /v1/titles, address: 203.0.113.7}
    repeat: 100
    expect: {allowed: 20, refused: 80, by: edge}
