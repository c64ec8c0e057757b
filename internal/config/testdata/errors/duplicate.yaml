version: 1
categories:
  read: {limit: 60/minute}
  read: {limit: 5/minute}
#> p.yaml:4: categories.read: already set on line 3: remove one of the two
