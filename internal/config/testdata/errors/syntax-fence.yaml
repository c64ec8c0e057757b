```yaml
version: 1
```
#> p.yaml:1: not valid YAML (found character that cannot start any token): remove the Markdown code fence
