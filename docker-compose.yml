# The parts of recsys-stream as separate services:
#
#   export RECSYS_API_KEY=$(openssl rand -hex 24)
#   docker compose up --build --wait
#
# With Prometheus, which scrapes with the read key, and Grafana, whose user is `admin`:
#
#   export RECSYS_READ_KEY=$(openssl rand -hex 24) GRAFANA_PASSWORD=$(openssl rand -hex 12)
#   docker compose --profile monitoring up --build --wait
#
# The API (8000), Kafka (9092), Redis (6379), Prometheus (9090) and Grafana (3000) are published on loopback only.
# Redis asks for the API keys. Kafka and Prometheus have no password here, so any user of this machine can use them.
name: recsys-stream

x-recsys: &recsys
  build:
    context: .
    dockerfile: infra/Dockerfile
  init: true
  restart: unless-stopped
  environment: &settings
    RECSYS_REDIS: redis://:${RECSYS_API_KEY:?set it to the secret that callers of the HTTP API must send}@redis:6379/0
    RECSYS_KAFKA: kafka:19092
    RECSYS_DATA_DIR: /data
  volumes:
    - models:/data
  depends_on:
    kafka:
      condition: service_healthy
    redis:
      condition: service_healthy

services:
  kafka:
    image: apache/kafka:4.2.0
    restart: unless-stopped
    stop_grace_period: 30s
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,SERVICES://:19092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,SERVICES://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,SERVICES:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: SERVICES
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: "1000"
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: "1"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "1"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      timeout: 20s
      start_period: 2m

  redis:
    image: redis:8.2
    restart: unless-stopped
    # The script adds the logins, and hands over to the image's own entry point.
    entrypoint: [sh, /require-keys.sh, docker-entrypoint.sh]
    command: [redis-server, --appendonly, "yes", --appendfsync, everysec, --save, "", --maxmemory-policy, noeviction]
    environment:
      RECSYS_API_KEY: ${RECSYS_API_KEY:?set it to the secret that callers of the HTTP API must send}
      RECSYS_READ_KEY: ${RECSYS_READ_KEY:-}
      # With this, redis-cli logs in by itself.
      REDISCLI_AUTH: ${RECSYS_API_KEY:-}
    ports:
      - 127.0.0.1:6379:6379
    volumes:
      - ./infra/redis/require-keys.sh:/require-keys.sh:ro
      - redis:/data
    healthcheck:
      # While it loads its data, Redis answers with an error rather than PONG.
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      timeout: 3s
      start_period: 5m

  worker:
    <<: *recsys
    command: [worker]
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD, recsys-stream, health, worker]
      interval: 15s
      timeout: 10s
      # A new container first compiles the kernels.
      start_period: 5m

  api:
    <<: *recsys
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      RECSYS_API_KEY: ${RECSYS_API_KEY:?set it to the secret that callers of the HTTP API must send}
      RECSYS_READ_KEY: ${RECSYS_READ_KEY:-}
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 5m

  retrain:
    <<: *recsys
    command: [retrain, --every, 1h]
    healthcheck:
      test: [CMD, recsys-stream, health, retrain]
      interval: 1m
      timeout: 30s
      start_period: 5m

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    secrets: [read_key]
    volumes:
      - ./infra/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 1m

  grafana:
    image: grafana/grafana:12.0.2
    profiles: [monitoring]
    restart: unless-stopped
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/recsys-stream.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    secrets: [grafana_password]
    volumes:
      - ./infra/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./infra/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 1m

secrets:
  grafana_password:
    environment: GRAFANA_PASSWORD
  read_key:
    environment: RECSYS_READ_KEY

volumes:
  grafana:
  kafka:
  models:
  prometheus:
  redis:
