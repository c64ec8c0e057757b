version: 1
categories:
  read: {limit: 60/minute}
routes:
  - {match: /a, category: read, cost: 0}
  - {match: /b, category: read, cost: 61}
#> p.yaml:5: routes[0].cost: must be a whole number from 1 to 1000000000, not "0"
#> p.yaml:6: routes[1].cost: a cost of 61 can never fit the limits of "read": lower it, or raise them
