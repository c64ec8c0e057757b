version: 1
edge: *flood
#> p.yaml:2: not valid YAML (unknown anchor 'flood' referenced): mark an earlier value with &name, or put quotes around a value that starts with *
