version: one
#> p.yaml:1: version: "one" is not a version: write "version: 1"
