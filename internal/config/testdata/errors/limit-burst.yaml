version: 1
categories:
  read:
    limit: 10/second burst 40
#> p.yaml:4: categories.read.limit: "10/second burst 40" has a burst, which only token-bucket has: set that algorithm, or join two limits as in "40/second;600/minute"
