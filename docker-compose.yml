# docker compose up -d    Two replicas behind Traefik, with Prometheus and Grafana. See docs/deployment.md.
name: handvox

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-replica: &replica
  <<: *confined
  stop_grace_period: 20s
  environment:
    HANDVOX_API_KEY:
    HANDVOX_ALLOW_ORIGIN:
    HANDVOX_MODEL: ${HANDVOX_MODEL:-depth color rgbd}
    HANDVOX_DRAIN_DELAY: 2
    HANDVOX_PROCESSES: 1  # Traefik's one gRPC connection would reach only one of several
  networks:
    default:
      aliases: [replicas]

x-cpu-replica: &cpu-replica
  <<: *replica
  image: handvox:cpu
  build: {context: ., target: cpu}

services:
  handvox-1: *cpu-replica
  handvox-2:
    <<: *cpu-replica
    image: handvox:cpu-2

  handvox-gpu:
    <<: *replica
    profiles: [gpu]
    image: handvox:gpu
    build: {context: ., target: gpu}
    volumes: ["engines:/engines"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  traefik:
    <<: *confined
    image: traefik:v3.7
    user: "65534"
    environment:
      TRAEFIK_ENTRYPOINTS_HTTP_ADDRESS: ":8000"
      TRAEFIK_ENTRYPOINTS_GRPC_ADDRESS: ":50051"
      TRAEFIK_PROVIDERS_FILE_FILENAME: /etc/handvox/routes.yml
      HANDVOX_HTTP_REPLICAS: ${HANDVOX_HTTP_REPLICAS:-handvox-1:8000 handvox-2:8000 handvox-gpu:8000}
      HANDVOX_GRPC_REPLICAS: ${HANDVOX_GRPC_REPLICAS:-handvox-1:50051 handvox-2:50051 handvox-gpu:50051}
    env_file: deploy/traefik/settings.env
    volumes: ["./deploy/traefik/routes.yml:/etc/handvox/routes.yml:ro"]
    ports: ["${HANDVOX_PUBLISH:-127.0.0.1}:8000:8000", "${HANDVOX_PUBLISH:-127.0.0.1}:50051:50051"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    environment:
      HANDVOX_API_KEY:
    # With a key, /metrics needs it too. Of several, this takes the first.
    entrypoint:
      - sh
      - -c
      - printf %s "$${HANDVOX_API_KEY:-none}" | head -n 1 > /tmp/key && exec prometheus --config.file=/etc/handvox/prometheus.yml --storage.tsdb.path=/prometheus
    volumes: ["./deploy/prometheus:/etc/handvox:ro", "metrics:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    tmpfs: [/tmp, "/var/lib/grafana:uid=472"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/handvox/dashboard.json
    volumes:
      - ./deploy/grafana/dashboard.json:/etc/handvox/dashboard.json:ro
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/handvox.yml:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  engines:
  metrics:
