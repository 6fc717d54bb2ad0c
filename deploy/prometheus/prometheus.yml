global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: forecast-monitor
    static_configs:
      - targets: ["monitor:9464"]  # outside compose: 127.0.0.1:9464

# To route the rules' alerts, run Alertmanager with alertmanager.yml and add:
# alerting: {alertmanagers: [{static_configs: [{targets: ["127.0.0.1:9093"]}]}]}
