# Three controllers, three brokers, Jaeger (http://127.0.0.1:16686) and Prometheus (http://127.0.0.1:9090).
# The web console is at http://127.0.0.1:8080.
# Clients use 127.0.0.1:9092 to 9094 on this machine and broker-1:19092 to broker-3:19092 in other containers.
#
#   docker compose -f deploy/compose/cluster.yaml up --build --wait
name: klamm

x-node: &node
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # A broker hands over its leaderships and syncs its logs. Docker's default would kill it after 10 seconds.
  stop_grace_period: 2m

x-settings: &settings
  KAFKA_CONTROLLER_QUORUM_VOTERS: 101@controller-1:9093,102@controller-2:9093,103@controller-3:9093
  # A write with acks=all is on at least two of three brokers, and one broker may be down.
  KAFKA_DEFAULT_REPLICATION_FACTOR: "3"
  KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "3"
  KAFKA_MIN_INSYNC_REPLICAS: "2"
  KAFKA_NUM_PARTITIONS: "3"
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

x-controller: &controller
  <<: *node
  command: [klamm-controller]

x-controller-settings: &controller-settings
  <<: *settings
  KAFKA_PROCESS_ROLES: controller
  KAFKA_LISTENERS: CONTROLLER://:9093

x-broker: &broker
  <<: *node
  command: [klamm-broker]
  # Nodes start in any order. This makes the brokers stop first, while there is a quorum to hand over to.
  depends_on: [controller-1, controller-2, controller-3]

x-broker-settings: &broker-settings
  <<: *settings
  KAFKA_PROCESS_ROLES: broker
  # A client is sent on to the advertised addresses of the listener that it asked, so the host and the
  # containers each need one.
  KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL

services:
  controller-1:
    <<: *controller
    environment:
      <<: *controller-settings
      KAFKA_NODE_ID: "101"
    volumes:
      - controller-1:/var/lib/klamm

  controller-2:
    <<: *controller
    environment:
      <<: *controller-settings
      KAFKA_NODE_ID: "102"
    volumes:
      - controller-2:/var/lib/klamm

  controller-3:
    <<: *controller
    environment:
      <<: *controller-settings
      KAFKA_NODE_ID: "103"
    volumes:
      - controller-3:/var/lib/klamm

  broker-1:
    <<: *broker
    environment:
      <<: *broker-settings
      KAFKA_NODE_ID: "1"
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://broker-1:19092
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - broker-1:/var/lib/klamm

  broker-2:
    <<: *broker
    environment:
      <<: *broker-settings
      KAFKA_NODE_ID: "2"
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9093,INTERNAL://broker-2:19092
    ports:
      - 127.0.0.1:9093:9092
    volumes:
      - broker-2:/var/lib/klamm

  broker-3:
    <<: *broker
    environment:
      <<: *broker-settings
      KAFKA_NODE_ID: "3"
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9094,INTERNAL://broker-3:19092
    ports:
      - 127.0.0.1:9094:9092
    volumes:
      - broker-3:/var/lib/klamm

  console:
    <<: *node
    command:
      - klamm
      - console
      - --bootstrap-server=broker-1:19092,broker-2:19092,broker-3:19092
      - --jaeger-url=http://127.0.0.1:16686
      - --listen=:8080
      # It has no login, so its port is published to this machine only.
      - --no-login
    ports:
      - 127.0.0.1:8080:8080
    # The image's check is for a broker.
    healthcheck:
      disable: true

  # Keeps its traces in memory. Clients on this machine send their spans to port 4317 or 4318.
  jaeger:
    image: jaegertracing/jaeger:2.13.0
    ports:
      - 127.0.0.1:16686:16686
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

volumes:
  controller-1:
  controller-2:
  controller-3:
  broker-1:
  broker-2:
  broker-3:
  prometheus:
