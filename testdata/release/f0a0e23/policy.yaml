version: 1
algorithm: fixed-window
trusted_proxies: [127.0.0.1]
edge: {limit: 1000/hour, trial: 30/hour}
identity:
  - header: {application: X-App, person: X-User, from: [127.0.0.1]}
  - api_key: {}
categories:
  default:
    limit: 3/hour;10/day
    tiers: {verified: 6/hour;20/day}
    trial: 2/hour
  counter: {limit: 5/hour;8/day, algorithm: sliding-window-counter}
  log: {limit: 5/hour, algorithm: sliding-log}
  bucket: {limit: 2/hour burst 5, algorithm: token-bucket}
  watched: {limit: 1/hour, mode: shadow}
assign:
  verified: [{person: vip}]
resources:
  default: {timeout: 10s, breaker: {}}
routes:
  - {match: /health, exempt: true}
  - {match: /counter/**, category: counter}
  - {match: /log/**, category: log, cost: 2}
  - {match: /bucket/**, category: bucket}
  - {match: /watched/**, category: watched}
verification: {tier: verified}
