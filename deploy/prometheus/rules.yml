# Written by `python -m deploy.generate`.
groups:
- name: forecast-monitor
  rules:
  - alert: ForecastBias
    expr: max by (monitor, model, kind) (forecast_alert_active{kind="bias"}) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }} in {{ $labels.monitor }} keeps forecasting too high or too low.'
      runbook: docs/alerts.md#bias
  - alert: ForecastBigMisses
    expr: max by (monitor, model, kind) (forecast_alert_active{kind="big_misses"}) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }} in {{ $labels.monitor }} had a few very large misses.'
      runbook: docs/alerts.md#big_misses
  - alert: ForecastCoverage
    expr: max by (monitor, model, kind) (forecast_alert_active{kind="coverage"}) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }} in {{ $labels.monitor }} has an interval that holds less often than it claims.'
      runbook: docs/alerts.md#coverage
  - alert: ForecastAccuracy
    expr: max by (monitor, model, kind) (forecast_alert_active{kind="accuracy"}) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }} in {{ $labels.monitor }} has become clearly less accurate.'
      runbook: docs/alerts.md#accuracy
  - alert: ForecastStale
    expr: max by (monitor, model, kind) (forecast_alert_active{kind="stale"}) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }} in {{ $labels.monitor }} lacks new forecasts or actuals.'
      runbook: docs/alerts.md#stale
  - alert: ForecastLimit
    expr: max by (monitor, model, kind) (forecast_alert_active{kind="limit"}) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }} in {{ $labels.monitor }} is past one of its fixed limits.'
      runbook: docs/alerts.md#limit
  - alert: ForecastMonitorDown
    expr: absent(up{job="forecast-monitor"} == 1)
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: No forecast monitor answers, so nothing watches the forecasts.
      runbook: docs/operations.md#forecastmonitordown
  - alert: ForecastMonitorStuck
    expr: max by (monitor) (time() - forecast_monitor_last_success_timestamp_seconds - on (instance) group_left () 3 * forecast_monitor_poll_interval_seconds)
      > 1800
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: No tick of {{ $labels.monitor }} has succeeded for a long time, so its gauges stand still.
      runbook: docs/operations.md#forecastmonitorstuck
  - alert: ForecastMonitorTickFailing
    expr: min by (monitor) (forecast_monitor_last_tick_success) == 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The ticks of {{ $labels.monitor }} fail. The page and the log say why.
      runbook: docs/operations.md#forecastmonitortickfailing
  - alert: ForecastMonitorChannelFailing
    expr: min by (channel) (forecast_monitor_channel_up) == 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: The channel {{ $labels.channel }} takes no messages. They are kept, and tried again.
      runbook: docs/operations.md#forecastmonitorchannelfailing
