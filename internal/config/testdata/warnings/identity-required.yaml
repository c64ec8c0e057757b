version: 1
identity_required: true
categories:
  default: {limit: 60/minute, identity_required: true}
#> p.yaml:2: identity_required: no source under identity can give one, so every request gets 401 unless your own code names its caller: add a source
#> p.yaml:4: categories.default.identity_required: no source under identity can give one, so every request gets 401 unless your own code names its caller: add a source
