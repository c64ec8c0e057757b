version: 1
identity:
  - jwt: {secret_env: KEY}
#> p.yaml:3: identity[0].jwt.person: is required unless application is set: say where it comes from, as in "person: sub"
