# Put REDIS_PASSWORD and QUANVO_API_KEY in .env, each from `openssl rand -hex 24`. See docs/service.md.
name: quanvo

x-quanvo: &quanvo
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - { path: settings.env, required: false } # any QUANVO_* settings, for all three
  depends_on:
    redis: { condition: service_healthy }

x-redis-url: &redis-url
  QUANVO_REDIS_URL: "redis://:${REDIS_PASSWORD:?put it in .env}@redis:6379/0"

x-check: &check
  interval: 30s
  timeout: 20s
  start_period: 60s

services:
  redis:
    image: redis:7.4-alpine
    user: redis
    restart: unless-stopped
    command:
      - redis-server
      - --requirepass
      - "${REDIS_PASSWORD:?put it in .env}"
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --save
      - ""
      - --maxmemory
      - "${REDIS_MAXMEMORY:-4gb}"
      - --maxmemory-policy
      - noeviction
      - --auto-aof-rewrite-min-size
      - 1gb # the API rewrites it sooner, with an eye on the disk
      - --rdbcompression
      - "no"
    environment:
      JE_MALLOC_CONF: oversize_threshold:0,muzzy_decay_ms:-1 # reuses large buffers
      REDISCLI_AUTH: "${REDIS_PASSWORD:?put it in .env}"
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      start_period: 60s

  api:
    <<: *quanvo
    command: [serve]
    environment:
      <<: *redis-url
      QUANVO_HOST: 0.0.0.0
      QUANVO_ADMIN_KEY: "${QUANVO_API_KEY:?put it in .env}"
      QUANVO_WORKERS: "0"
      QUANVO_HARDWARE_WORKER: "false"
      QUANVO_MANAGE_FSYNC: "true"
      QUANVO_REDIS_DIR: /var/lib/redis # only to see how full its disk is
    volumes: ["redis:/var/lib/redis:ro"]
    ports: ["${QUANVO_BIND:-127.0.0.1}:${QUANVO_PORT:-8000}:8000"]
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - -c
        - |
          import os, urllib3
          scheme = "https" if os.environ.get("QUANVO_TLS_CERT") else "http"
          reply = urllib3.PoolManager(cert_reqs="NONE").request("GET", f"{scheme}://127.0.0.1:8000/healthz")
          raise SystemExit(reply.status != 200)

  worker:
    <<: *quanvo
    command: [worker, --workers, "1"]
    environment: *redis-url
    deploy:
      replicas: 2
    healthcheck:
      <<: *check
      test: [CMD, python, -m, quanvo_service, worker, --check]

  # The only container that holds the IBM token.
  hardware-worker:
    <<: *quanvo
    command: [worker, --hardware]
    environment:
      <<: *redis-url
      QISKIT_IBM_TOKEN:
      QISKIT_IBM_INSTANCE:
    healthcheck:
      <<: *check
      test: [CMD, python, -m, quanvo_service, worker, --hardware, --check]

volumes:
  redis:
