version: 1
identity:
  - introspection:
      person: sub
#> p.yaml:3: identity[0].introspection.url: is required: give the identity provider's introspection endpoint
