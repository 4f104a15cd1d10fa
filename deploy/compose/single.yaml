# One node that is broker and controller. Clients use 127.0.0.1:9092 on this machine and klamm:19092 in
# other containers. The web console is at http://127.0.0.1:8080.
#
#   docker compose -f deploy/compose/single.yaml up --build --wait
name: klamm-single

services:
  klamm:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    command: [klamm-broker]
    environment:
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: "1"
      # A client is sent on to the advertised address of the listener that it asked, so the host and the
      # containers each need one.
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://klamm:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
    ports:
      - 127.0.0.1:9092:9092
      - 127.0.0.1:9404:9404
    volumes:
      - data:/var/lib/klamm
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # A broker syncs its logs before it exits. Docker's default would kill it after 10 seconds.
    stop_grace_period: 2m

  console:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    # It has no login, so its port is published to this machine only.
    command: [klamm, console, --bootstrap-server, "klamm:19092", --listen, ":8080", --no-login]
    ports:
      - 127.0.0.1:8080:8080
    # The image's check is for a broker.
    healthcheck:
      disable: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

volumes:
  data:
