Version: 1
#> p.yaml:1: Version: unknown field; did you mean "version"?
