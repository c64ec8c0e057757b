version: 1
categories: {default: {limit: 60/minute}}
assign: {pro: [{person: u1}]}
resources:
  default:
    mode: shadow
    max_in_flight: auto
    queue: {per: header.X-Team, weights: {pro: 4}}
#> p.yaml:7: resources.default.max_in_flight: auto finds the number by holding requests back, so in shadow it does nothing: try a number, or enforce it
#> p.yaml:8: resources.default.queue.per: callers choose header.X-Team, so one who varies it gets a share for each value: use a part that an identity source verifies
