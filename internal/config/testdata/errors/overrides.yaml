version: 1
edge: {limit: 20/second}
categories:
  default: {limit: 9/minute}
overrides:
  - {block: true}
  - {person: u1}
  - {person: u1, block: true, tier: pro}
  - {person: u1, limits: {defualt: 5/minute}}
  - {person: u1, limits: {edge: 5/second}}
  - {person: u1, limits: 5/minute}
  - {address: office, exempt: true}
  - {value.org: acme, block: true, until: 03/04/2027}
  - {org: acme, block: true}
#> p.yaml:6: overrides[0]: names nobody: give an application, a person, an address or a value.NAME
#> p.yaml:7: overrides[1]: does nothing: give it block, exempt, tier, limits or month_starts
#> p.yaml:8: overrides[2]: a block or an exemption cannot go with anything else: keep one
#> p.yaml:9: overrides[3].limits.defualt: there is no such category or budget; did you mean "default"?
#> p.yaml:10: overrides[4].limits.edge: the edge comes before identity, so its limits can be changed only for an address alone
#> p.yaml:11: overrides[5].limits: must say which category or budget each is for, as in {default: 600/minute}
#> p.yaml:12: overrides[6].address: "office" is not an address or a CIDR: list them without host names or ports, as in [127.0.0.1, 10.0.0.0/8]
#> p.yaml:13: overrides[7].until: "03/04/2027" is not a date or a time: write one such as 2027-03-31 or 2027-03-31T17:00:00Z
#> p.yaml:14: overrides[8].org: unknown field: the fields here are address, application, block, exempt, limits, month_starts, person, tier, until, value.NAME
