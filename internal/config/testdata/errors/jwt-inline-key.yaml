version: 1
identity:
  - jwt:
      person: sub
      public_key_file: '-----BEGIN PUBLIC KEY-----'
#> p.yaml:5: identity[0].jwt.public_key_file: must be a file's name: save the key in a file
