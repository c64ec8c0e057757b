version: 1
categories:
  default: {limit: 60/minute;1000/month, tiers: {pro: 600/minute;9000/month, max: 900/minute;9000/month}}
  old: {limit: 60/minute, mode: "off"}
overrides:
  - {address: 203.0.113.0/24, block: true}
  - {address: 203.0.113.7, exempt: true}
  - {address: 203.0.113.8, application: acme, tier: pro}
  - {address: 203.0.113.9, block: true}                    # it still blocks
  - {address: 203.0.112.0/23, exempt: true}                # half of it is not blocked

  - {address: 198.51.100.0/24, exempt: true}
  - {address: 198.51.100.0/25, block: true}
  - {address: 198.51.100.128/25, block: true}

  - {address: "2001:db8::1", block: true}
  - {address: "2001:db8::2", exempt: true}
  - {address: "2001:db8:0:1::2", exempt: true}             # another /64

  - {application: spam, block: true, until: 2090-01-01}
  - {application: spam, person: u1, exempt: true, until: 2089-01-01}
  - {application: spam, person: u2, exempt: true}          # it outlasts the block

  - {value.org: own, exempt: true}
  - {value.org: own, person: u1, limits: {default: 9/minute}}
  - {value.org: own, person: u2, exempt: true}             # it still exempts

  - {application: a, tier: pro, limits: {default: 9/minute}}
  - {application: a, tier: max}
  - {application: b, limits: {default: 9/minute}}
  - {application: b, limits: {default: unlimited}}
  - {application: b, person: u1, limits: {default: 7/minute}} # it names more
  - {application: c, limits: {default: 9/month}}           # another kind of limit
  - {application: c, limits: {default: 9/minute, old: 9/minute}}
#> p.yaml:7: overrides[1]: this exemption cannot apply, because the block on line 6 covers its callers and always wins: narrow that, or remove this
#> p.yaml:8: overrides[2]: this override cannot apply, because the block on line 6 covers its callers and always wins: narrow that, or remove this
#> p.yaml:12: overrides[5]: this exemption cannot apply, because the block on line 14 covers its callers (with those for the rest of the range) and always wins: narrow that, or remove this
#> p.yaml:17: overrides[9]: this exemption cannot apply, because the block on line 16 covers its callers (an IPv6 address stands for its whole ipv6_prefix) and always wins: narrow that, or remove this
#> p.yaml:21: overrides[12]: this exemption cannot apply, because the block on line 20 covers its callers and always wins: narrow that, or remove this
#> p.yaml:25: overrides[15]: this override cannot apply, because the exemption on line 24 covers its callers and always wins: narrow that, or remove this
#> p.yaml:28: overrides[17].tier: this tier cannot apply, because the override on line 29 gives the same callers a tier, and wins: keep one
#> p.yaml:28: overrides[17].limits.default: these limits cannot apply, because the override on line 29 replaces them for the same callers, and wins: keep one
#> p.yaml:30: overrides[19].limits.default: these limits cannot apply, because the override on line 31 replaces them for the same callers, and wins: keep one
#> p.yaml:34: overrides[23].limits.old: these limits cannot apply, because the mode of "old" is off: turn it on, or remove them
