version: 1
edge:
  mode: shadow
#> p.yaml:2: edge.limit: is required: give one such as 20/second, or remove the edge
