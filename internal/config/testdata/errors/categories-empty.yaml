version: 1
categories:
#> p.yaml:2: categories: is empty: indent a category under it, as in "default: {limit: 60/minute}", or remove it
