apiVersion: 1
providers:
  - {name: forecast-monitor, type: file, options: {path: /dashboards}}
