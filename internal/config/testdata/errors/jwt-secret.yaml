version: 1
identity:
  - jwt:
      person: sub
      secret: hunter2
#> p.yaml:5: identity[0].jwt.secret: a secret does not belong in the policy: put it in an environment variable, and give that variable's name as secret_env
