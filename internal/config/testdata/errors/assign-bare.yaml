version: 1
assign:
  verified: [acme]
#> p.yaml:3: assign.verified[0]: must hold fields, as in {application: acme}
