# Your own database, by the forecast-monitor.yaml in the repository's root:
#   docker compose -f deploy/compose.yml -f deploy/compose.own.yml up
# In its `url`, this machine is host.docker.internal. Secrets can go in deploy/monitor.env.
name: forecast-monitor-own

x-own: &own
  configs: [{source: settings, target: /etc/forecast-monitor.yaml}]
  env_file: [{path: monitor.env, required: false}]
  extra_hosts: ["host.docker.internal:host-gateway"]

services:
  monitor:
    <<: *own
    entrypoint: [forecast-monitor, run, --config, /etc/forecast-monitor.yaml]
  history:
    <<: *own
    environment: {CONFIG: /etc/forecast-monitor.yaml, WAIT_SECONDS: "10"}

configs:
  settings: {file: ../forecast-monitor.yaml}
