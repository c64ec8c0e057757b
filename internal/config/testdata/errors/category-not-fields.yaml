version: 1
categories:
  read: 60/minute
#> p.yaml:3: categories.read: must hold fields, as in {limit: 60/minute}
