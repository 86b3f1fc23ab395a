# echo "REDIS_PASSWORD=$(openssl rand -hex 24)" > .env
# docker compose up --build --scale worker=4
# The API prints its first key once: docker compose logs api

x-cytodist: &cytodist
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on: [redis, cache]
  volumes: ["data:/data"]
  environment:
    CYTODIST_REDIS_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}@redis:6379
    CYTODIST_CACHE_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}@cache:6379
    CYTODIST_WEBHOOK_HOSTS: ${CYTODIST_WEBHOOK_HOSTS:-}

services:
  api:
    <<: *cytodist
    command: [serve, --host, 0.0.0.0, --workers, "0"]
    ports: ["8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://localhost:8000/healthz').raise_for_status()"]
      start_period: 2m

  worker:
    <<: *cytodist
    command: [worker]
    deploy:
      replicas: 2

  redis:
    image: redis:7.2-alpine
    restart: unless-stopped
    command: [redis-server, --save, "", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD:?}"]

  cache:
    image: redis:7.2-alpine
    restart: unless-stopped
    command: [redis-server, --save, "", --maxmemory, 1gb, --maxmemory-policy, allkeys-lru, --requirepass, "${REDIS_PASSWORD:?}"]

volumes:
  data:
