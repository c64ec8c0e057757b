version: 1
notify:
  - {url_env: HOOK_URL, events: [quota.warn]}
  - {url_env: HOOK_URL}
  - {url_env: "https://hooks.example.com/a-secret"}
  - {url: "https://hooks.example.com/a-secret"}
  - {url_env: OTHER_URL, events: quota.spent, tiers: pro}
#> p.yaml:3: notify[0].events[0]: "quota.warn" is not one of quota.warning, quota.spent, caller.refused, limit.stale, breaker.open, verification.asked, verification.decided; did you mean "quota.warning"?
#> p.yaml:4: notify[1].url_env: HOOK_URL is listed twice: put all of its events in one entry
#> p.yaml:5: notify[2].url_env: must be the name of an environment variable, such as API_SECRET, with no $ and not the secret itself
#> p.yaml:6: notify[3].url: unknown field: the fields here are events, secret_env, tiers, url_env
#> p.yaml:6: notify[3].url_env: is required: name the variable that has the receiver's URL, which is a secret
#> p.yaml:7: notify[4].tiers: narrows only caller.refused: add that to events, or remove it
