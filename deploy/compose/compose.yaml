# Kafka, three workers and a generated shop. The page is at http://localhost:6066.
#
#   export SKETCHWOOD_TOKEN=$(openssl rand -hex 16)
#   docker compose -f deploy/compose/compose.yaml up --build
name: sketchwood

x-sketchwood: &sketchwood
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  environment:
    SKETCHWOOD_BROKER: kafka:9092
    SKETCHWOOD_STATE: state
    SKETCHWOOD_TOKEN: ${SKETCHWOOD_TOKEN:?set it to a secret, which the page will ask for}
  depends_on:
    kafka:
      condition: service_healthy
  restart: on-failure
  stop_grace_period: 1m

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server localhost:9092
      interval: 10s
      timeout: 20s
      retries: 12

  worker:
    <<: *sketchwood
    command: [worker, shop.toml, --listen, "0.0.0.0:6066"]
    ports: ["127.0.0.1:6066:6066"]
    volumes: ["./shop.toml:/srv/sketchwood/shop.toml:ro"]

  ingest:
    <<: *sketchwood
    command: [worker, shop.toml, --role, ingest]
    deploy:
      replicas: 2
    volumes: ["./shop.toml:/srv/sketchwood/shop.toml:ro"]

  feed:
    <<: *sketchwood
    entrypoint: [python, feed.py]
    init: true
    volumes:
      - ./shop.toml:/srv/sketchwood/shop.toml:ro
      - ./feed.py:/srv/sketchwood/feed.py:ro
