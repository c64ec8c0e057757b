version: 1
resources:
  a: {queue: {wait: 1s}}
  b: {max_in_flight: automatic}
  c: {max_in_flight: 0, queue: {wait: 1h, weights: {pro: 0}}}
  d: {max_in_flight: Auto, queue: {per: [person, person]}}
#> p.yaml:3: resources.a.queue: has no places to wait for: add "max_in_flight: auto", or a number
#> p.yaml:4: resources.b.max_in_flight: "automatic" is neither a number nor auto
#> p.yaml:5: resources.c.max_in_flight: must be a whole number from 1 to 1000000000, not "0"
#> p.yaml:5: resources.c.queue.weights.pro: must be a whole number from 1 to 1000, not "0"
#> p.yaml:5: resources.c.queue.wait: 1h0m0s is not a wait that callers would sit through: use up to 5m
#> p.yaml:6: resources.d.queue.per[1]: person is listed twice: keep one
