# weir test examples/internal-api.test.yml
policy: internal-api.yaml
tests:
  - name: a page load of 100 reads passes
    request: {method: GET, path: /v1/orders, person: u1}
    repeat: 100
    expect: {category: read, allowed: 100}

  - name: a dataloader's POST is a read
    request: {method: POST, path: /v1/orders/dataloader, person: u1}
    expect: {category: read}

  - name: too many reports are only noted, while the policy is in shadow
    request: {method: GET, path: /v1/reports/7, person: u1}
    repeat: 30
    every: 1s
    expect: {category: expensive, resource: warehouse, allowed: 25, would_refuse: 5, refused: 0}

  - name: health checks are exempt
    request: {method: GET, path: /health, address: 10.0.0.1}
    repeat: 2000
    expect: {category: none, allowed: 2000}
