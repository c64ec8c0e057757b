version: 1
identity: [{api_key: {header: X-API-Key}}]
categories: {default: {limit: 60/minute}}
overrides:
  - {application: acme, exempt: true}
  - {person: u1, block: true}
#> p.yaml:6: overrides[1].person: no identity source gives a person, so this applies only through /v1/decide or Envoy: name what the sources give, or add it to one
