# echo "REDIS_PASSWORD=$(openssl rand -hex 24)" >> .env
# docker compose up --build --detach --wait
# docker compose exec api cytodist keys create
#
# For PostgreSQL and S3, also set POSTGRES_PASSWORD and MINIO_PASSWORD in .env, and see docs/containers.md:
# docker compose --profile postgres up --build --detach --wait

x-environment: &environment
  CYTODIST_DATA_DIR: /data
  CYTODIST_REDIS_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}@redis:6379
  CYTODIST_CACHE_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}@cache:6379
  CYTODIST_WEBHOOK_HOSTS: ${CYTODIST_WEBHOOK_HOSTS:-}

x-cytodist: &cytodist
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  env_file: [.env]

x-api: &api
  command: [serve, --host, 0.0.0.0, --port, "8000", --workers, "0"]
  ports: ["${API_ADDRESS:-127.0.0.1}:${API_PORT:-8000}:8000"]
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import httpx; httpx.get('http://127.0.0.1:8000/readyz/api', trust_env=False).raise_for_status()
    interval: 10s
    start_period: 5m

x-worker: &worker
  command: [worker]
  deploy:
    replicas: 2

x-on-sqlite: &on-sqlite
  <<: *cytodist
  profiles: ["", sqlite] # The empty name is active only when no profile is chosen.
  depends_on: [redis, cache]
  volumes: ["data:/data"]
  environment: *environment

# Each of these containers has its own anonymous volume at /data.
x-on-postgres: &on-postgres
  <<: *cytodist
  profiles: [postgres]
  depends_on:
    redis: {condition: service_started}
    cache: {condition: service_started}
    postgres: {condition: service_healthy}
    minio: {condition: service_healthy}
  environment:
    <<: *environment
    CYTODIST_DATABASE_URL: postgresql://cytodist:${POSTGRES_PASSWORD:-}@postgres:5432/cytodist
    CYTODIST_STORAGE_URL: s3://cytodist/blobs
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: cytodist
    AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:-}
    AWS_REGION: us-east-1

services:
  api:
    <<: [*on-sqlite, *api]

  worker:
    <<: [*on-sqlite, *worker]

  redis:
    image: redis:7.2-alpine
    restart: unless-stopped
    command: [redis-server, --save, "", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD:?}"]

  cache:
    image: redis:7.2-alpine
    restart: unless-stopped
    command:
      [redis-server, --save, "", --maxmemory, 1gb, --maxmemory-policy, allkeys-lru,
       --requirepass, "${REDIS_PASSWORD:?}"]

  api-postgres:
    <<: [*on-postgres, *api]

  worker-postgres:
    <<: [*on-postgres, *worker]

  # These two check their own passwords. If Compose did, it would demand them for the default stack too.
  postgres:
    image: postgres:17
    profiles: [postgres]
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      SERVICE_PASSWORD: ${POSTGRES_PASSWORD:-}
      SETUP_SQL: |
        \getenv password SERVICE_PASSWORD
        CREATE ROLE cytodist LOGIN PASSWORD :'password' IN ROLE pg_checkpoint;
        CREATE DATABASE cytodist OWNER cytodist;
        \connect cytodist
        GRANT EXECUTE ON FUNCTION pg_switch_wal TO cytodist;
    entrypoint:
      - bash
      - -ec
      - |
        : "$${SERVICE_PASSWORD:?Set POSTGRES_PASSWORD in .env}"
        printenv SETUP_SQL > /docker-entrypoint-initdb.d/cytodist.sql
        # Nobody knows the superuser's password, so it can log in only from within this container.
        export POSTGRES_PASSWORD="$$(head -c 24 /dev/urandom | base64)"
        exec docker-entrypoint.sh postgres -c wal_recycle=off -c max_connections=300
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cytodist]
      interval: 5s
      start_period: 1m

  minio:
    image: ${MINIO_IMAGE:-minio/minio:RELEASE.2025-01-20T14-49-07Z}
    profiles: [postgres]
    restart: unless-stopped
    volumes: ["minio:/data"]
    environment:
      MINIO_ROOT_USER: cytodist
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:-}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    entrypoint:
      - sh
      - -ec
      - |
        : "$${MINIO_ROOT_PASSWORD:?Set MINIO_PASSWORD in .env}"
        mkdir -p /data/cytodist # The bucket.
        exec minio server --quiet /data
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
      start_period: 1m

volumes:
  data:
  postgres:
  minio:
