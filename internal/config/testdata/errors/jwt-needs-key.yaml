version: 1
identity:
  - jwt:
      person: sub
      secret_env: KEY
      algorithm: RS256
#> p.yaml:6: identity[0].jwt.algorithm: RS256 needs a public key: set jwks_url or public_key_file, or use HS256
