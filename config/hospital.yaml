# Several models and sites in PostgreSQL. docs/settings.md has every key.
state_url: sqlite:///forecast-monitor.db  # the monitor's own state; or a PostgreSQL URL
listen: 127.0.0.1:9464                    # the page, /metrics, /healthz and /readyz
poll: 5m
digest: {day: monday, at: "08:00", timezone: Europe/London}
notify:
  # Any Apprise URL. To keep a password out of this file, put the URL in FORECAST_MONITOR_NOTIFY__0__URL.
  - url: mailto://mail.example.com?from=monitor@example.com&to=planners@example.com
    send: [digest, alerts]

monitors:
  ed:
    # To keep a password out of this file, put the whole URL in FORECAST_MONITOR_MONITORS__ED__URL.
    url: postgresql://reader@db/planning
    frequency: day
    timezone: Europe/London
    unit: attendances
    holidays: GB-ENG                      # names the worst days
    cost: {too_low: 3, too_high: 1}       # being one short costs three times as much as one too many
    forecasts:
      table: planning.forecasts
      where: site <> 'Total'
      time: date                          # the day that is forecast
      origin: made_on                     # the day that the forecast was made
      value: forecast
      model: model
      series: [site]
      intervals: {80: [lower_80, upper_80]}
      changed: updated_at                 # optional: changes to old rows are then seen on the next tick
    actuals:
      table: planning.attendances
      time: date
      value: attendances
      series: [site]
      settle: 1d                          # yesterday's count is still being entered
    alerts:
      limits:                             # optional: drift is detected without them
        rmse_mae_ratio: {above: 1.6}
        bias: {above: 10, below: -10, window: 7d}
