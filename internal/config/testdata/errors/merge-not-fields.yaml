version: 1
edge:
  <<: 5/s
  limit: 5/s
#> p.yaml:3: edge."<<": only fields can be merged: write "<<: *name", where &name marks a set of fields
