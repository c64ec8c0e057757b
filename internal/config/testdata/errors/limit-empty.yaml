version: 1
categories:
  read:
    limit: []
#> p.yaml:4: categories.read.limit: has no value: give a limit such as 60/minute, or "unlimited"
