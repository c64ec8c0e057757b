version: 1
upstream: http://127.0.0.1:3000
#> p.yaml:2: upstream: unknown field: the fields here are algorithm, assign, budgets, categories, check_from, client_address_header, cors, edge, encoded_slashes, forward_identity, headers, identity, identity_required, ipv6_prefix, mode, notify, on_store_failure, overrides, refusal, resources, routes, timezone, trusted_proxies, usage, verification, version
