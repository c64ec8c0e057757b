version: 1
categories:
  read:
    limit: 60/minute
    tiers: {free: 10/minute, banned: 0/minute}
routes:
  - {match: /a, category: read, cost: 10}
  - {match: /b, category: read, cost: 11}
#> p.yaml:8: routes[1].cost: a cost of 11 can never fit 10/minute, so the tier "free" can never use this route: lower the cost or raise the limit
