"""Notices settings that do not fit the data, before they turn into wrong numbers."""

from math import gcd

import numpy as np

from monitor.errors import ConfigError, suggestion
from monitor.periods import STEP_SECONDS
from monitor.settings.monitor import Monitor
from monitor.source.rows import Mark

ENOUGH_BLOCKS = 8


def check_actuals(monitor: Monitor, marks: dict[int, Mark]) -> None:
    if _mostly(marks, "finer_keys"):
        raise ConfigError(
            f"The actuals are finer than `frequency: {monitor.frequency}`. "
            "Correct `frequency`, or set `actuals.combine` to sum or mean."
        )
    if _mostly(marks, "conflicting_keys"):
        raise ConfigError(
            "Most periods have several actuals that differ. Name the columns that tell them apart in `series`, "
            "or set `actuals.combine` (sum or mean) or `actuals.changed` (the newest wins)."
        )
    sparse_by_design = monitor.actuals.combine or monitor.actuals.missing == "zero"
    if not sparse_by_design and (coarser := _coarser_frequency(monitor, marks)):
        raise ConfigError(
            f"The actuals come once a {coarser}, but `frequency` is {monitor.frequency}. Set `frequency: {coarser}`."
        )


def check_forecasts(monitor: Monitor, marks: dict[int, Mark]) -> None:
    if _mostly(marks, "finer_keys"):
        raise ConfigError(f"The forecasts are finer than `frequency: {monitor.frequency}`. Correct `frequency`.")
    if _mostly(marks, "conflicting_keys"):
        raise ConfigError(
            "Most forecasts collide: several differing rows have the same model, series, origin and period. "
            "Name the column that tells them apart: `forecasts.origin`, `model`, `series` or `changed`."
        )


def check_levels(monitor: Monitor, levels: tuple[float, ...]) -> None:
    try:
        monitor.check_metrics(levels)
    except ValueError as error:
        raise ConfigError(str(error)) from None


def check_baseline(baseline: str, models: list[str]) -> None:
    if baseline not in models:
        raise ConfigError(f"baseline: there is no model {baseline!r}. {suggestion(baseline, models)}")


def _mostly(marks: dict[int, Mark], field: str) -> bool:
    keys = sum(mark.usable + mark.conflicting_keys for mark in marks.values())
    return 2 * sum(int(getattr(mark, field)) for mark in marks.values()) > keys


def _coarser_frequency(monitor: Monitor, marks: dict[int, Mark]) -> str | None:
    blocks = sorted(block for block, mark in marks.items() if mark.usable)
    if len(blocks) < ENOUGH_BLOCKS or monitor.frequency == "month":
        return None
    days = np.diff(blocks) * (7 if monitor.frequency == "week" else 1)
    if step := monitor.calendar.step:
        stride = gcd(*(marks[block].stride for block in blocks)) * step
        if stride:
            return next((name for name, size in STEP_SECONDS.items() if size == stride > step), None)
    if days.min() >= 28 and np.median(days) <= 35:
        return "month"
    if monitor.frequency != "week" and not (days % 7).any() and np.median(days) == 7:
        return "week"
    return "day" if step else None
