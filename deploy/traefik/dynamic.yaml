# Traefik asks weir about each request. See docs/proxies.md.
#   weir serve --policy policy.yaml --check-listen 127.0.0.1:8081
#
# Traefik shows clients weir's headers only on a refusal. When weir is down it
# answers 500, and has no setting to let requests pass.
http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [drop-identity, weir]
      service: app

  middlewares:
    # List the policy's identity headers, so the app gets no forged one.
    drop-identity:
      headers:
        customRequestHeaders:
          X-Identity-Id: ""
          X_Identity_Id: ""

    weir:
      forwardAuth:
        address: http://127.0.0.1:8081/check
        # With true, a forwarded method and URI would choose the budget.
        trustForwardHeader: false
        # weir gets these, Traefik's own X-Forwarded-* and no other header. The
        # last two are the credentials that the policy's identity sources verify.
        authRequestHeaders: [Origin, Access-Control-Request-Method, Authorization, X-Api-Key]
        maxResponseBodySize: 1048576

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
