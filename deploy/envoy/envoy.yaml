# Envoy 1.33 or later asks weir about each request. See docs/reference/envoy.md.
#   weir serve --policy policy.yaml --grpc-listen 127.0.0.1:8082
static_resources:
  listeners:
    - name: api
      address:
        socket_address: {address: 0.0.0.0, port_value: 8000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: api
                # Without this, remote_address is whatever X-Forwarded-For claims.
                # Behind a balancer, also set xff_num_trusted_hops.
                use_remote_address: true
                access_log:
                  - name: envoy.access_loggers.stdout
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
                      log_format:
                        json_format:
                          time: "%START_TIME%"
                          address: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
                          method: "%REQ(:METHOD)%"
                          path: "%REQ(:PATH)%"
                          status: "%RESPONSE_CODE%"
                          outcome: "%DYNAMIC_METADATA(envoy.filters.http.ratelimit:outcome)%"
                route_config:
                  # List the policy's identity headers, so the app gets no forged one.
                  request_headers_to_remove: [x-identity-id]
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: app}
                      # Envoy honours a descriptor's hits_addend only here, and not in the
                      # rate_limits of a virtual host or a route. A route's own
                      # typed_per_filter_config replaces this one, so repeat all of it there.
                      typed_per_filter_config:
                        envoy.filters.http.ratelimit:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                          # Envoy drops a descriptor that lacks an entry, so each
                          # header that a client may leave out has its own. Never
                          # fill application, person or tier from a client's header.
                          rate_limits:
                            - actions:
                                - request_headers: {header_name: ":method", descriptor_key: method}
                                - request_headers: {header_name: ":path", descriptor_key: path}
                                - request_headers: {header_name: ":authority", descriptor_key: host}
                                - remote_address: {}
                            - actions:
                                - request_headers: {header_name: authorization, descriptor_key: authorization}
                            - actions:
                                - request_headers: {header_name: x-api-key, descriptor_key: api_key}
                            - actions:
                                - request_headers: {header_name: origin, descriptor_key: origin}
                            - actions:
                                - request_headers: {header_name: access-control-request-method, descriptor_key: access_control_request_method}
                            # A cost that an earlier filter has worked out. Envoy drops a descriptor
                            # whose cost is no number, so this has its own too.
                            # - actions: [{generic_key: {descriptor_value: cost}}]
                            #   hits_addend: {format: "%DYNAMIC_METADATA(envoy.filters.http.lua:cost)%"}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: weir
                      # The default of 20 ms is less than weir may wait for Redis.
                      timeout: 0.25s
                      # When weir is down, requests pass unlimited. With true they get 500.
                      failure_mode_deny: false
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: weir}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: app
      connect_timeout: 5s
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 3000}
    - name: weir
      connect_timeout: 1s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
      health_checks:
        - {timeout: 1s, interval: 2s, unhealthy_threshold: 2, healthy_threshold: 1, grpc_health_check: {}}
      load_assignment:
        cluster_name: weir
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 8082}
