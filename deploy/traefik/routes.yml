# HANDVOX_HTTP_REPLICAS and HANDVOX_GRPC_REPLICAS list HOST:PORT with spaces between. A replica that is not ready gets no work.
http:
  routers:
    http: {entryPoints: [http], rule: PathPrefix(`/`), service: http}
    grpc: {entryPoints: [grpc], rule: PathPrefix(`/`), service: grpc}
  serversTransports:
    pinged:  # so that the streams of a replica that hangs, or whose machine is lost, end too
      forwardingTimeouts: {readIdleTimeout: 5s, pingTimeout: 5s}
  services:
    http:
      loadBalancer:
        strategy: p2c  # of two replicas, the one with fewer requests and streams open
        healthCheck: {path: /readyz, interval: 500ms, unhealthyInterval: 500ms, timeout: 2s}
        servers:
        {{ range splitList " " (env "HANDVOX_HTTP_REPLICAS") }}
          - url: "http://{{ . }}"
        {{ end }}
    grpc:
      loadBalancer:
        strategy: p2c
        serversTransport: pinged
        healthCheck: {mode: grpc, interval: 500ms, unhealthyInterval: 500ms, timeout: 2s}
        servers:
        {{ range splitList " " (env "HANDVOX_GRPC_REPLICAS") }}
          - url: "h2c://{{ . }}"
        {{ end }}
