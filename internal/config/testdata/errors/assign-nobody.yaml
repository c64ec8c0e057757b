version: 1
assign:
  verified:
    - {}
#> p.yaml:4: assign.verified[0]: names nobody: give an application or a person
