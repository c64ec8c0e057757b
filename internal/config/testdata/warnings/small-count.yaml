version: 1
algorithm: sliding-window-counter
categories:
  read:
    limit: 2/minute
  exact: {limit: 2/minute, algorithm: sliding-log}
#> p.yaml:5: categories.read.limit: 2/minute is a very small count for sliding-window-counter, which can let one extra request through when a window turns: use sliding-log, which is exact
