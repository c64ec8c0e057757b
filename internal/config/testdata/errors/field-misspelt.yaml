version: 1
categories:
  read:
    limt: 60/minute
#> p.yaml:4: categories.read.limt: unknown field; did you mean "limit"?
