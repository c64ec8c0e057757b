version: 1
#> p.yaml:1: the policy limits nothing: add a category, as in "categories: {default: {limit: 60/minute}}"
