# The public edge, NATS and TLS on one server. See docs/reference/edge.md.
name: channelkit

x-service: &service
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-health: &health
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 60s

services:
  caddy:
    <<: *service
    build: { context: ., dockerfile: deploy/Dockerfile, target: caddy }
    command: [caddy, run, --config, /etc/caddy/Caddyfile, --adapter, caddyfile]
    cap_add: [NET_BIND_SERVICE]
    ports: ["80:80", "443:443"]
    environment:
      CHANNELKIT_DOMAIN: ${CHANNELKIT_DOMAIN:?set it in .env}
    volumes:
      - ./deploy/Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data
    tmpfs: ["/config:uid=10001"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:2020/"]
    depends_on:
      edge: { condition: service_started }

  edge:
    <<: *service
    build: { context: ., dockerfile: deploy/Dockerfile, target: edge }
    command: [channelkit, edge]
    env_file: .env
    environment:
      CHANNELKIT_HOME: /etc/channelkit
      NATS_EDGE_PASSWORD: ${NATS_EDGE_PASSWORD:?set it in .env}
      NATS_HUB_PASSWORD: ""
    volumes:
      - ./deploy/edge:/etc/channelkit:ro
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8788/readyz')"]
    depends_on:
      nats: { condition: service_healthy }

  nats:
    <<: *service
    build: { context: ., dockerfile: deploy/Dockerfile, target: nats }
    command: [nats-server, --config, /etc/nats/nats.conf]
    environment:
      # NATS parses a variable as part of its config file. Unquoted, a password that starts with a digit is a number.
      NATS_EDGE_PASSWORD: "'${NATS_EDGE_PASSWORD:?set it in .env}'"
      NATS_HUB_PASSWORD: "'${NATS_HUB_PASSWORD:?set it in .env}'"
    volumes:
      - ./deploy/nats.conf:/etc/nats/nats.conf:ro
      - stream:/data
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]

volumes:
  certificates:
  stream:
