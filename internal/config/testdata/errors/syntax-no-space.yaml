version: 1
edge: {limit:5/s}
#> p.yaml:2: edge.limit: put a space after the colon
