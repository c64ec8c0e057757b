version: 1
categories:
  read:
    pinned: true
#> p.yaml:3: categories.read.limit: no limit is given: write one such as "60/minute", or "unlimited"
