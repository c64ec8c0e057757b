# The policy of the synthetic week. Its limits are guesses, for weir calibrate to correct.
version: 1
mode: shadow

identity:
  - header: {person: X-User, from: [127.0.0.1]}

categories:
  read:
    limit: 50/second;400/minute
  write:
    limit: 30/second;200/minute
  reports:
    limit: 25/minute
    pinned: true # set by what the database can bear, not by demand

routes:
  - {match: GET /health, exempt: true}
  - {match: /v1/reports/**, category: reports}
  - {match: POST /v1/**/dataloader, category: read}
  - {match: GET /**, category: read}
  - {match: /**, category: write}
