"""The Prometheus gauges: their families, their samples, and their text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from monitor import limits
from monitor.alerting.finding import ACTUALS, DIRECTIONS, KINDS, Status
from monitor.evaluation.breakdown import by_time, time_label, worst_cells
from monitor.evaluation.cells import NO_HORIZON, Cells
from monitor.evaluation.ledger import Ledger
from monitor.evaluation.metrics import METRICS, Measures
from monitor.periods import WEEKDAYS, Floats
from monitor.settings.monitor import Monitor
from monitor.store.alerts import Alert
from monitor.store.outbox import Channel
from monitor.store.state import SIDES, MonitorState

WORST_SERIES, MONTHS, WEEKDAY_DAYS, HORIZONS = 10, 24, 91, 100
BREAKDOWNS = {
    "horizon": (("mae", "bias", "coverage"), f"By horizon (at most {HORIZONS}, evenly spread), in the longest window."),
    "month": (("mae", "bias", "coverage"), f"By calendar month, for the last {MONTHS}."),
    "weekday": (("mae", "bias"), f"By weekday, over the last {WEEKDAY_DAYS // 7} weeks."),
    "series": (("mae", "bias"), f"For each model's {WORST_SERIES} series with the most error in the longest window."),
}
FAMILIES = {
    **{f"forecast_{metric.name}": metric.help for metric in METRICS},
    **{
        f"forecast_{by}_{metric.name}": f"{scope} {metric.help}"
        for by, (names, scope) in BREAKDOWNS.items()
        for metric in METRICS
        if metric.name in names
    },
    "forecast_cusum": "Evidence that the model runs too high, or too low, by direction.",
    "forecast_cusum_threshold": "The evidence at which a bias alert opens.",
    "forecast_judged": "1 once the model has enough history for alerts. Until then, no alert does not mean healthy.",
    "forecast_alert_active": "1 while the model, or a series of it, has an open alert that nobody has acknowledged.",
    "forecast_alerts_open": "Open alerts of the model and its series, acknowledged or not.",
    "forecast_monitor_last_success_timestamp_seconds": "When the last tick that succeeded ended.",
    "forecast_monitor_last_tick_success": "1 if the last tick succeeded. At 0 the other gauges keep their last values.",
    "forecast_monitor_tick_duration_seconds": "How long the last tick took.",
    "forecast_monitor_newest_period_timestamp_seconds": "The end of the newest day, week or month with pairs.",
    "forecast_monitor_rows": "Rows in the source that have a usable time.",
    "forecast_monitor_rows_left_out": "Rows that are not scored, by side and reason.",
    "forecast_monitor_channel_up": "0 if the channel refused the last message, or could not be reached.",
    "forecast_monitor_outbox_messages": "Messages that wait for a channel.",
    "forecast_monitor_failed_deliveries": "Attempts to deliver a message that have ever failed.",
    "forecast_monitor_poll_interval_seconds": "The time from one tick to the next.",
    "forecast_monitor_standby": "1 while another process holds the state.",
}


class Sample(NamedTuple):
    family: str
    labels: dict[str, str]
    value: float


def _window_samples(ledger: Ledger, measures: Measures, window: str, by_series: Cells) -> Iterator[Sample]:
    cells, values = measures.pooled(by_series, "model")
    labels = [{"model": ledger.models[model], "window": window} for model in cells.ints("model")]
    return _samples("forecast", measures, values, labels)


def score_samples(ledger: Ledger, monitor: Monitor) -> Iterator[Sample]:
    if not len(ledger.blocks):
        return
    measures, newest = monitor.measures(ledger.levels), int(ledger.blocks[-1])
    yield from _window_samples(ledger, measures, "all", ledger.total("series"))
    for length in monitor.window_blocks:
        recent = ledger.total("series", newest - length + 1)
        yield from _window_samples(ledger, measures, ledger.calendar.window_label(length), recent)

    def breakdown(by: str, cells: Cells, names: Iterable[object]) -> Iterator[Sample]:
        models = cells.ints("model")
        labels = [{"model": ledger.models[model], by: str(name)} for model, name in zip(models, names, strict=True)]
        for own in labels if by == "weekday" else ():
            own["weekday_number"] = str(WEEKDAYS.index(own[by]) + 1)  # for sorting
        return _samples(f"forecast_{by}", measures, measures.of(cells), labels)

    worst = recent.take(worst_cells(recent, WORST_SERIES))
    yield from breakdown("series", worst, (ledger.series[number] for number in worst.ints("item")))
    by_horizon = ledger.total("horizon", newest - monitor.window_blocks[-1] + 1)
    horizons = np.setdiff1d(by_horizon["item"], [NO_HORIZON])
    by_horizon = by_horizon.take(np.isin(by_horizon["item"], horizons[:: len(horizons) // (HORIZONS + 1) + 1]))
    yield from breakdown("horizon", by_horizon, by_horizon.ints("item"))

    by_block = ledger.table("model", ledger.calendar.months_back(newest, MONTHS))
    for by, cells in (("month", by_block), ("weekday", by_block.take(by_block["block"] > newest - WEEKDAY_DAYS))):
        if by == "month" or ledger.calendar.block_name == "day":
            cells = by_time(ledger, cells, by)
            yield from breakdown(by, cells, (time_label(by, group) for group in cells.ints("item")))


def alert_samples(state: MonitorState, models: Iterable[str], open_alerts: list[Alert]) -> Iterator[Sample]:
    about = [(None if alert.subject == ACTUALS else alert.model, alert.kind) for alert in open_alerts]
    counts, active = (
        Counter(about),
        {key for key, alert in zip(about, open_alerts, strict=True) if not alert.acknowledged},
    )
    for model in models:
        for kind in KINDS:
            own = ((model, kind), (None, kind))  # stale actuals concern every model
            yield Sample("forecast_alert_active", {"model": model, "kind": kind}, bool(active.intersection(own)))
            yield Sample("forecast_alerts_open", {"model": model, "kind": kind}, sum(counts[key] for key in own))
        yield from status_samples(model, state.progress.status.get(model))


def status_samples(model: str, status: Status | None) -> Iterator[Sample]:
    yield Sample("forecast_judged", {"model": model}, bool(status and status.judged))
    if status is None:
        return
    for direction, value in zip(DIRECTIONS, (status.cusum_high, status.cusum_low), strict=True):
        yield Sample("forecast_cusum", {"model": model, "direction": direction}, value)
    yield Sample("forecast_cusum_threshold", {"model": model}, status.threshold)


def source_samples(state: MonitorState) -> Iterator[Sample]:
    ledger = state.ledger
    yield Sample("forecast_monitor_last_success_timestamp_seconds", {}, state.progress.last_success)
    if len(ledger.blocks):
        end = ledger.calendar.start(int(ledger.blocks[-1]) + 1)
        yield Sample("forecast_monitor_newest_period_timestamp_seconds", {}, end.timestamp())
    for side in SIDES:
        yield Sample("forecast_monitor_rows", {"side": side}, state.total(side, "rows"))
    for side, reason, count in state.left_out():
        yield Sample("forecast_monitor_rows_left_out", {"side": side, "reason": reason}, count)


def channel_samples(channels: list[Channel]) -> Iterator[Sample]:
    for channel in channels:
        yield Sample("forecast_monitor_channel_up", {"channel": channel.name}, not channel.error)
    yield Sample("forecast_monitor_outbox_messages", {}, sum(channel.waiting for channel in channels))
    yield Sample("forecast_monitor_failed_deliveries", {}, sum(channel.failures for channel in channels))


def render(samples: Iterable[Sample], **common: str) -> dict[str, bytes]:
    """Each family's sample lines. A scrape only has to join these."""
    families: dict[str, GaugeMetricFamily] = {}
    for count, sample in enumerate(samples, start=1):
        limits.enforce(count, limits.GAUGES, "gauges in one monitor", "Split it with `where`, or name fewer intervals.")
        if sample.family not in families:
            families[sample.family] = GaugeMetricFamily(sample.family, "")
        families[sample.family].add_sample(sample.family, common | sample.labels, float(sample.value))
    return {name: _text(family).split(b"\n", 2)[2] for name, family in families.items()}


def exposition(parts: Iterable[dict[str, bytes]]) -> bytes:
    lines = defaultdict(list)
    for part in parts:
        for family, text in part.items():
            lines[family].append(text)
    return b"".join(text for name, header in _HEADERS.items() for text in (header, *lines[name]))


def _samples(
    prefix: str, measures: Measures, values: dict[str, Floats], labels: list[dict[str, str]]
) -> Iterator[Sample]:
    for column in measures.columns():
        if (family := f"{prefix}_{column.metric.name}") in FAMILIES:
            level = {"level": column.level} if column.level else {}
            for own, value in zip(labels, values[column.name].tolist(), strict=True):
                if value == value:
                    yield Sample(family, own | level, value)


class _One(NamedTuple):
    family: GaugeMetricFamily

    def collect(self) -> list[GaugeMetricFamily]:
        return [self.family]


def _text(family: GaugeMetricFamily) -> bytes:
    return generate_latest(_One(family))


_HEADERS = {name: _text(GaugeMetricFamily(name, text)) for name, text in FAMILIES.items()}
