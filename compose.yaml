# A fleet's first host: the three servers, one GPU worker, the dashboard and the scheduler.
# See docs/fleet.md.
name: trtq

x-trtq: &trtq
  init: true
  restart: unless-stopped
  depends_on:
    redis: { condition: service_healthy }
    postgres: { condition: service_healthy }
    s3: { condition: service_healthy }

x-s3-key: &s3-key
  AWS_ACCESS_KEY_ID: trtq
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?copy .env.example to .env and fill it in}

x-settings: &settings
  <<: *s3-key
  TRTQ_BROKER_URL: redis://:${REDIS_PASSWORD}@redis:6379/0
  TRTQ_DATABASE_URL: postgresql://trtq:${POSTGRES_PASSWORD}@postgres/trtq
  TRTQ_ARTIFACTS_URL: s3://trtq
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_REGION: us-east-1

x-server-check: &server-check
  interval: 5s
  timeout: 3s
  retries: 24

services:
  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?copy .env.example to .env and fill it in}
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD}"]
    ports: ["${BIND_ADDRESS:-127.0.0.1}:6379:6379"]
    volumes: [redis:/data]
    healthcheck:
      <<: *server-check
      test: redis-cli ping | grep -q PONG

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: trtq
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?copy .env.example to .env and fill it in}
    ports: ["${BIND_ADDRESS:-127.0.0.1}:5432:5432"]
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *server-check
      test: pg_isready --host 127.0.0.1 --username trtq

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    environment: *s3-key
    # Only the S3 gateway checks a key, so the rest stays on the container's loopback.
    # The first upload creates the bucket.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    ports: ["${BIND_ADDRESS:-127.0.0.1}:8333:8333"]
    volumes: [s3:/data]
    healthcheck:
      <<: *server-check
      test: wget -q -O /dev/null http://127.0.0.1:8333/healthz

  worker:
    <<: *trtq
    build:
      context: .
      args:
        # tensorrt needs driver 580 or later on the host. .env.example has the other choices.
        EXTRAS: ${WORKER_FLAVOUR:-tensorrt},postgres,s3
    hostname: ${WORKER_NAME:-compose-gpu0}
    command: [worker, --name, "${WORKER_NAME:-compose-gpu0}"]
    environment: *settings
    volumes: [worker:/var/lib/trtq]
    # SIGTERM lets the job in hand finish, and a build can take this long.
    stop_grace_period: 1h
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              device_ids: ["${WORKER_GPU:-0}"]
              capabilities: [gpu]
    healthcheck:
      test: trtq workers --json | grep -q "\"name\":.\"$$(hostname)\""
      interval: 60s
      timeout: 20s
      start_period: 60s

  dashboard:
    <<: *trtq
    build:
      context: .
      args:
        EXTRAS: web,postgres,s3
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      TRTQ_DASHBOARD_TOKEN: ${TRTQ_DASHBOARD_TOKEN:?copy .env.example to .env and fill it in}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 15s
      timeout: 5s
      start_period: 30s

  # It starts the suites of `trtq schedule add`. Add them through the server, which keeps their files.
  scheduler:
    <<: *trtq
    build:
      context: .
      args:
        EXTRAS: web,postgres,s3
    command: [schedule, run]
    environment:
      <<: *settings
      TRTQ_WEBHOOK_URL: ${TRTQ_WEBHOOK_URL:-}
      TRTQ_WEBHOOK_ON: ${TRTQ_WEBHOOK_ON:-always}
      TRTQ_DASHBOARD_URL: ${TRTQ_DASHBOARD_URL:-http://127.0.0.1:8000}
    # SIGTERM lets it finish planning a suite.
    stop_grace_period: 2m

volumes:
  postgres:
  redis:
  s3:
  worker:
