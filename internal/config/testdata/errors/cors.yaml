version: 1
cors:
  credentials: true
#> p.yaml:3: cors.credentials: credentials cannot go to any origin: list the origins in cors.origins
