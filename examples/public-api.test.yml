# weir test examples/public-api.test.yml
policy: public-api.yaml
tests:
  - name: a loop is stopped
    request: {method: GET, path: /v1/titles, application: maps, person: u1}
    repeat: 61
    every: 100ms
    expect: {category: default, allowed: 60, refused: 1}

  - name: one request a second is never refused
    request: {method: GET, path: /v1/titles, application: maps, person: u1}
    repeat: 3600
    every: 1s
    expect: {refused: 0}

  - name: a verified application gets ten times as much
    request: {method: GET, path: /v1/titles, application: maps, person: u1, tier: verified}
    repeat: 601
    every: 60ms
    expect: {allowed: 600, refused: 1}

  - name: a flood from one address ends at the edge
    request: {method: GET, path: /v1/titles, address: 203.0.113.7}
    repeat: 100
    expect: {allowed: 20, refused: 80, by: edge}
