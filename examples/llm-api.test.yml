# weir test examples/llm-api.test.yml
policy: llm-api.yaml
tests:
  - name: a request needs a key
    request: {method: POST, path: /v1/chat/completions, address: 203.0.113.7}
    expect: {refused: 1, by: identity}

  - name: a fourth stream is refused
    request: {method: POST, path: /v1/chat/completions, application: acme, begin: true}
    finish: {after: 30s}
    repeat: 4
    every: 1s
    expect: {allowed: 3, refused: 1}

  - name: long answers use up the minute's tokens
    request: {method: POST, path: /v1/chat/completions, application: acme, begin: true}
    finish: {after: 1s, cost: 25000}
    repeat: 10
    every: 2s
    expect: {allowed: 4, refused: 6, budget: tokens}
