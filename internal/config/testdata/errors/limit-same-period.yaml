version: 1
categories:
  read:
    limit: [60/minute, 70/minute]
#> p.yaml:4: categories.read.limit: 60/minute and 70/minute have the same period: keep one
