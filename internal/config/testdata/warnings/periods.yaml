version: 1
categories:
  read:
    limit: 10/second;60/minute
    tiers:
      verified: 600/minute
      staff: unlimited
      banned: 0/second
      gold: 6000/minute;100/second
#> p.yaml:6: categories.read.tiers.verified: its periods differ from those of "10/second;60/minute": a tier replaces all of the limits, and usage carries over a change of tier only where the period is the same, so give it the same periods
