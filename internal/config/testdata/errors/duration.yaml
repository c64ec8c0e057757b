version: 1
resources:
  default:
    timeout: 10
    breaker: {cooldown: 0s}
#> p.yaml:4: resources.default.timeout: "10" is not a length of time: write a number and a unit, as in 500ms, 10s, 5m or 1h
#> p.yaml:5: resources.default.breaker.cooldown: must be more than zero: remove it to get the default
