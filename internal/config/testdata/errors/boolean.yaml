version: 1
categories:
  read:
    limit: 60/minute
    pinned: maybe
#> p.yaml:5: categories.read.pinned: must be true or false, not "maybe"
