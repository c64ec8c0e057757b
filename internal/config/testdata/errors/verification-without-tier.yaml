version: 1
verification:
  via: [console]
#> p.yaml:2: verification.tier: is required: name the tier that approval grants, as in "tier: verified"
