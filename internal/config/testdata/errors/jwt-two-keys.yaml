version: 1
identity:
  - jwt:
      person: sub
      secret_env: KEY
      public_key_file: key.pem
#> p.yaml:3: identity[0].jwt: has public_key_file and secret_env: keep one, and list a second jwt source for another key
