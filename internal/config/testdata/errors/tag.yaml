version: 1
mode: !env shadow
#> p.yaml:2: mode: YAML tags are not supported: put quotes around a value that starts with "!"
