version: 1
mode: shaddow
algorithm: token_bucket
headers: [ietf]
on_store_failure: open
#> p.yaml:2: mode: "shaddow" is not one of enforce, shadow, off; did you mean "shadow"?
#> p.yaml:3: algorithm: "token_bucket" is not one of sliding-window, sliding-window-counter, fixed-window, sliding-log, token-bucket; did you mean "token-bucket"?
#> p.yaml:4: headers[0]: "ietf" is not one of x-ratelimit, ietf-draft-10
#> p.yaml:5: on_store_failure: "open" is not one of local, allow, refuse
