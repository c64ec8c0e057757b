version: 1
mode: shadow
edge: {limit: 5/s}
#> p.yaml:3: not valid YAML (could not find expected ':' in what starts on line 2): replace the no-break space on line 2 with an ordinary one
