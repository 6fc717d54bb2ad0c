"""The Prometheus rules, each with a case in which it fires and one in which it is quiet."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Rule:
    name: str
    expression: str
    minutes: int
    severity: str
    summary: str  # with {label} for a label's value
    runbook: str
    labels: dict[str, str]
    # The values of input series, one a minute, by their name and labels.
    firing: dict[str, str]
    quiet: dict[str, str]


def drift(kind: str, name: str, trouble: str) -> Rule:
    labels = {"monitor": "ed", "model": "gbm", "kind": kind}
    series = f'forecast_alert_active{{monitor="ed",model="gbm",kind="{kind}"}}'
    other = series.replace(kind, "other")
    expression = f'max by (monitor, model, kind) (forecast_alert_active{{kind="{kind}"}}) == 1'
    summary, runbook = f"{{model}} in {{monitor}} {trouble}.", f"alerts.md#{kind}"
    return Rule(
        name, expression, 0, "warning", summary, runbook, labels, {series: "1x90"}, {series: "0x90", other: "1x90"}
    )


UP, POLL = 'up{job="forecast-monitor",instance="a"}', 'forecast_monitor_poll_interval_seconds{instance="a"}'
SUCCESS = 'forecast_monitor_last_success_timestamp_seconds{monitor="ed",instance="a"}'
TICK, CHANNEL = 'forecast_monitor_last_tick_success{monitor="ed"}', 'forecast_monitor_channel_up{channel="mailto"}'
RULES = (
    drift("bias", "ForecastBias", "keeps forecasting too high or too low"),
    drift("big_misses", "ForecastBigMisses", "had a few very large misses"),
    drift("coverage", "ForecastCoverage", "has an interval that holds less often than it claims"),
    drift("accuracy", "ForecastAccuracy", "has become clearly less accurate"),
    drift("stale", "ForecastStale", "lacks new forecasts or actuals"),
    drift("limit", "ForecastLimit", "is past one of its fixed limits"),
    Rule(
        "ForecastMonitorDown",
        'absent(up{job="forecast-monitor"} == 1)',
        5,
        "critical",
        "No forecast monitor answers, so nothing watches the forecasts.",
        "operations.md#forecastmonitordown",
        {},
        {UP: "0x90"},
        {UP: "0x90", UP.replace('"a"', '"b"'): "1x90"},
    ),
    Rule(
        "ForecastMonitorStuck",
        "max by (monitor) (time() - forecast_monitor_last_success_timestamp_seconds"
        " - on (instance) group_left () 3 * forecast_monitor_poll_interval_seconds) > 1800",
        5,
        "critical",
        "No tick of {monitor} has succeeded for a long time, so its gauges stand still.",
        "operations.md#forecastmonitorstuck",
        {"monitor": "ed"},
        {SUCCESS: "0x90", POLL: "300x90"},
        {SUCCESS: "0x90", POLL: "3600x90"},
    ),
    Rule(
        "ForecastMonitorTickFailing",
        "min by (monitor) (forecast_monitor_last_tick_success) == 0",
        15,
        "warning",
        "The ticks of {monitor} fail. The page and the log say why.",
        "operations.md#forecastmonitortickfailing",
        {"monitor": "ed"},
        {TICK: "0x90"},
        {TICK: "1x50 0x40"},
    ),
    Rule(
        "ForecastMonitorChannelFailing",
        "min by (channel) (forecast_monitor_channel_up) == 0",
        30,
        "warning",
        "The channel {channel} takes no messages. They are kept, and tried again.",
        "operations.md#forecastmonitorchannelfailing",
        {"channel": "mailto"},
        {CHANNEL: "0x90"},
        {CHANNEL: "0x20 1x70"},
    ),
)


def _annotations(rule: Rule, values: dict[str, str]) -> dict[str, str]:
    return {"summary": rule.summary.format(**values), "runbook": f"docs/{rule.runbook}"}


def rules() -> dict[str, Any]:
    listed = [
        {
            "alert": rule.name,
            "expr": rule.expression,
            **({"for": f"{rule.minutes}m"} if rule.minutes else {}),
            "labels": {"severity": rule.severity},
            "annotations": _annotations(rule, {name: f"{{{{ $labels.{name} }}}}" for name in rule.labels}),
        }
        for rule in RULES
    ]
    return {"groups": [{"name": "forecast-monitor", "rules": listed}]}


def rule_tests() -> dict[str, Any]:
    tests = []
    for rule in RULES:
        fired = {
            "exp_labels": rule.labels | {"severity": rule.severity},
            "exp_annotations": _annotations(rule, rule.labels),
        }
        for inputs, expected in ((rule.firing, [fired]), (rule.quiet, [])):
            series = [{"series": name, "values": values} for name, values in inputs.items()]
            case = {"alertname": rule.name, "eval_time": "60m", "exp_alerts": expected}
            tests.append({"interval": "1m", "input_series": series, "alert_rule_test": [case]})
    return {"rule_files": ["rules.yml"], "tests": tests}
