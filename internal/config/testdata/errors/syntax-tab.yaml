version: 1
edge:
	limit: 5/s
#> p.yaml:3: not valid YAML (found character that cannot start any token): indent with spaces, not tabs
