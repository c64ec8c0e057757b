version: 1
identity:
  - introspection:
      person: sub
      url: https://weir:hunter2@auth.example.com/i
#> p.yaml:5: identity[0].introspection.url: a secret does not belong in the policy: remove the user name and password from the URL
