version: 1
routes: &r [*r]
#> p.yaml:2: alias "r" is inside its own anchor: move it out
