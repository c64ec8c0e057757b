version: 1
categories:
  read: {limit: 60/minute}
routes:
  - {match: /a, category: raed}
#> p.yaml:5: routes[0].category: there is no category "raed": add it under categories; did you mean "read"?
