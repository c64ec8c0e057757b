version: 1
categories:
  read:
    limit: {count: 60}
#> p.yaml:4: categories.read.limit: must be a limit such as 60/minute, or a list of them
