version: 1
---
version: 1
#> p.yaml:2: a second YAML document starts here: remove the "---", since a file holds one policy
