version: 1
categories:
  read:
    limit: 60/minute
    trial:
      tiers: {verified: 600/minute}
#> p.yaml:5: categories.read.trial.limit: no limit is given: write one such as "60/minute", or "unlimited"
