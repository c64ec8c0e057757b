version: 1
identity:
  - introspection:
      person: sub
      url: https://auth.example.com/i
      client_secret: hunter2
#> p.yaml:6: identity[0].introspection.client_secret: a secret does not belong in the policy: put it in an environment variable, and give that variable's name as client_secret_env
