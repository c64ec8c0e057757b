version: 1
identity:
  - jwt:
      person: sub
      jwks_url: auth.example.com/keys
#> p.yaml:5: identity[0].jwt.jwks_url: must be a URL that starts with http:// or https:// and names a host
