# A whole sandq on one machine. See docs/reference/operations.md.
#
#     compose/images/build
#     docker compose --file compose/compose.yaml up --build --wait

x-build: &build
  context: ..
  dockerfile: compose/Dockerfile

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-check: &check
  interval: 5s
  timeout: 10s
  retries: 6
  start_period: 2m

x-settings: &settings
  SANDQ_KAFKA: kafka:9092
  SANDQ_REDIS: redis://redis:6379
  SANDQ_HTTP: :7400

x-daemon: &daemon
  <<: *service
  image: localhost/sandq/sandq
  healthcheck:
    <<: *check
    test: [CMD, curl, --silent, --fail-with-body, --noproxy, "*", "http://127.0.0.1:7400/readyz"]

services:
  kafka:
    <<: *service
    image: localhost/sandq/kafka
    build: {<<: *build, target: kafka}
    # A broker tells each client where to find it, and that differs between the containers and the host.
    command:
      - listeners=PLAINTEXT://:9092,HOST://:9093,CONTROLLER://127.0.0.1:9192
      - advertised.listeners=PLAINTEXT://kafka:9092,HOST://127.0.0.1:${SANDQ_KAFKA_PORT:-9092}
      - listener.security.protocol.map=PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
    ports: ["127.0.0.1:${SANDQ_KAFKA_PORT:-9092}:9093"]
    volumes: ["kafka:/data"]
    healthcheck:
      <<: *check
      test: [CMD-SHELL, "kcat -b 127.0.0.1:9092 -L -m 2 | grep 'broker 1 at'"]

  redis:
    <<: *service
    image: localhost/sandq/redis
    build: {<<: *build, target: redis}
    command: [--bind, 0.0.0.0, --protected-mode, "no"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *check
      test: [CMD-SHELL, "redis-cli ping | grep PONG"]

  dispatcher:
    <<: *daemon
    build: {<<: *build, target: sandq}
    command: [sandq-dispatcher]
    environment: *settings
    depends_on:
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}

  worker:
    <<: *daemon
    pull_policy: never # the dispatcher's build makes the image
    command: [sandq-worker, --state-dir, /var/lib/sandq]
    environment:
      <<: *settings
      SANDQ_RUNTIME: ${SANDQ_ENGINE_KIND:-docker}
      SANDQ_ENGINE: unix:///run/engine.sock
      SANDQ_BLOBS: file:///var/lib/sandq-blobs
    # Sandboxes are containers beside this one. Whoever has the engine's socket is root on its host.
    user: root
    volumes:
      - ${SANDQ_ENGINE_SOCKET:-/var/run/docker.sock}:/run/engine.sock
      - blobs:/var/lib/sandq-blobs
    stop_grace_period: 45s # running jobs finish first
    deploy: {replicas: 2}
    depends_on:
      dispatcher: {condition: service_healthy}

volumes:
  blobs:
  kafka:
  redis:
