# Kafka, two workers, the door, Prometheus and Grafana on one machine. The workers serve the sample
# shop with simulated models. Every published port is on loopback: only the door asks for a key.
name: tiergate

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 20s
      start_period: 2m
    restart: unless-stopped

  worker:
    build: &build
      context: ..
      dockerfile: infra/Dockerfile
    # For your own shop, remove this line and mount its folder: ./my-shop:/config:ro
    working_dir: /sample
    volumes: ["cache:/cache"]
    environment:
      TIERGATE_KAFKA__BOOTSTRAP: kafka:19092
      # For Prometheus, inside this network only.
      TIERGATE_METRICS__HOST: 0.0.0.0
      # Passed on when they are set where Compose runs.
      TIERGATE_MODELS__SMALL__API_KEY:
      TIERGATE_MODELS__LARGE__API_KEY:
      TIERGATE_AUDIT__HASH_KEY:
      TIERGATE_HELPDESK__URL:
      TIERGATE_HELPDESK__SECRET:
    deploy:
      replicas: 2
    depends_on:
      kafka:
        condition: service_healthy
    # A stopping worker finishes the requests that it has begun.
    stop_grace_period: 80s
    # A worker that cannot go on exits, and relies on being started again.
    restart: unless-stopped

  door:
    build: *build
    command: [serve]
    # For your own shop, change this as for the worker.
    working_dir: /sample
    ports: ["127.0.0.1:8000:8000"]
    environment:
      TIERGATE_KAFKA__BOOTSTRAP: kafka:19092
      TIERGATE_SERVE__HOST: 0.0.0.0
      TIERGATE_METRICS__HOST: 0.0.0.0
      # The door has no default key, and does not start until this is set where Compose runs.
      TIERGATE_SERVE__KEYS__DEFAULT:
    depends_on:
      # A worker makes the topics.
      worker:
        condition: service_healthy
    # A stopping door finishes the calls in flight.
    stop_grace_period: 50s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/tiergate/dashboard.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/tiergate.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/tiergate.yaml:ro
      - ./grafana/dashboard.json:/etc/tiergate/dashboard.json:ro
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  kafka:
  cache:
  prometheus:
