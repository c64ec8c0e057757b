# Traefik asks weir about each request. See docs/guides/proxies.md.
#   weir serve --policy policy.yaml --check-listen 127.0.0.1:8081
#
# Traefik shows clients weir's headers only on a refusal. When weir is down it
# answers 500, and has no setting to let requests pass.
#
# This needs Traefik 3.6.9 or later. For an older one, remove maxResponseBodySize.
http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [drop-identity, drop-forwarded, weir]
      service: app

  middlewares:
    # List the policy's identity headers, so the app gets no forged one.
    drop-identity:
      headers:
        customRequestHeaders:
          X-Identity-Id: ""
          X_Identity_Id: ""

    # A balancer relays these from its clients, who could then choose their budget.
    # Without them, Traefik describes the real request to weir.
    drop-forwarded:
      headers:
        customRequestHeaders:
          X-Forwarded-Method: ""
          X-Forwarded-Uri: ""
          X-Forwarded-Host: ""

    weir:
      forwardAuth:
        address: http://127.0.0.1:8081/check
        # Keeps the X-Forwarded-For of the entry point's trustedIPs. It is safe
        # only after drop-forwarded.
        trustForwardHeader: true
        # weir gets these, Traefik's own X-Forwarded-* and no other header. The
        # last two are the credentials that the policy's identity sources verify.
        authRequestHeaders: [Origin, Access-Control-Request-Method, X-Stainless-Lang, Authorization, X-Api-Key]
        maxResponseBodySize: 1048576

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
