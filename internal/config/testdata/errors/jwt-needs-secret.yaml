version: 1
identity:
  - jwt:
      person: sub
      public_key_file: key.pem
      algorithm: HS256
#> p.yaml:6: identity[0].jwt.algorithm: HS256 needs a shared secret: set secret_env, or name a public key algorithm such as RS256
