version: 1
identity:
  - jwt:
      person: sub
#> p.yaml:3: identity[0].jwt: has no key to verify tokens with: set one of jwks_url, public_key_file and secret_env
