# Scrapes `turntap serve --metrics-port 9464`. Run: prometheus --config.file configs/prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: turntap
    static_configs:
      - targets: ["127.0.0.1:9464"]
    # Where turntap has a token:
    # authorization: {credentials_file: turntap-token.txt}
