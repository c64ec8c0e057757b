# An API that other people's applications call with signed tokens.
# Set JWT_SECRET to the key that signs them.
version: 1
mode: enforce
algorithm: fixed-window

# Stops a flood from one address before any token is verified.
edge:
  limit: 20/second

# One budget per application and person, however many tokens they hold.
identity:
  - jwt:
      secret_env: JWT_SECRET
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
