version: 1
refusal: {{a: b}: c}
#> p.yaml:2: refusal: a field's name must be text: put quotes around a value that has { } or [ ]
