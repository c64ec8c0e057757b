version: 1
refusal:
  body: {"message": "no"}
#> p.yaml:3: refusal.body: must be a single value: put quotes around it if it starts with { or [
