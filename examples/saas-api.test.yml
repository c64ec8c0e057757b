# weir test examples/saas-api.test.yml
policy: saas-api.yaml
tests:
  - name: a person is limited before their organization is
    request: {method: GET, path: /v1/projects, person: u1, values: {org: globex}}
    repeat: 101
    expect: {category: default, allowed: 100, refused: 1, budget: none}

  - name: an organization's month runs out
    request: {method: GET, path: /v1/projects, person: u1, values: {org: globex}}
    repeat: 100001
    every: 1s
    expect: {allowed: 100000, refused: 1, budget: organization}

  - name: a third report at once is refused
    request: {method: GET, path: /v1/reports/7, person: u1, values: {org: globex}, begin: true}
    finish: {after: 10s}
    repeat: 3
    expect: {category: reports, allowed: 2, refused: 1}

  - name: guesses at a password are stopped
    request: {method: POST, path: /login, address: 203.0.113.7, begin: true}
    finish: {after: 100ms, status: 401}
    repeat: 20
    every: 5s
    expect: {allowed: 5, refused: 15, budget: failed-logins}

  - name: correct logins are not
    request: {method: POST, path: /login, address: 203.0.113.7, begin: true}
    finish: {after: 100ms, status: 200}
    repeat: 20
    every: 5s
    expect: {allowed: 20}

  - name: the uptime monitor is exempt
    request: {method: GET, path: /v1/projects, person: uptime-monitor}
    repeat: 1000
    expect: {refused: 0}
