global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: tiergate
    # Compose gives the name one address for each replica.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9464

  # A job of its own, so that a running door does not pass for a worker.
  - job_name: tiergate-door
    dns_sd_configs:
      - names: [door]
        type: A
        port: 9464
