# public-api.yaml for tokens that only their issuer can read, with a proxy in
# front. Set INTROSPECTION_SECRET to weir's client secret at the issuer.
version: 1
mode: enforce
algorithm: fixed-window

# The proxy's X-Forwarded-For gives the caller's address.
trusted_proxies: [127.0.0.1]

# Stops a flood from one address before the issuer is asked about any token.
edge:
  limit: 20/second

identity:
  - introspection: # RFC 7662
      url: http://127.0.0.1:4445/introspect
      client_id: weir
      client_secret_env: INTROSPECTION_SECRET
      application: client_id
      person: sub

categories:
  default:
    limit: 60/minute
    tiers:
      verified: 600/minute

verification:
  tier: verified
  via: [console]

refusal:
  body: '{"message":"common.tooOften"}'
