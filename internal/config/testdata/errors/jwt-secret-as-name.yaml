version: 1
identity:
  - jwt:
      person: sub
      secret_env: hunter2!
#> p.yaml:5: identity[0].jwt.secret_env: must be the name of an environment variable, such as API_SECRET, with no $ and not the secret itself
