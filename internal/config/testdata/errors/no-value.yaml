version: 1
mode:
#> p.yaml:2: mode: has no value: give it one, or remove it
