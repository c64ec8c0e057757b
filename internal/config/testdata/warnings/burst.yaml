version: 1
categories:
  read:
    limit: 100/second;60/minute
#> p.yaml:4: categories.read.limit: the burst limit 100/second can never bind, because 60/minute runs out first: lower it or remove it
