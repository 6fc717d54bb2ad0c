"""Notices settings that do not fit the data, before they turn into wrong numbers."""

from math import gcd

import numpy as np

from monitor.errors import ConfigError
from monitor.periods import STEP_SECONDS
from monitor.settings.monitor import Monitor
from monitor.source.rows import SourceBlock

ENOUGH_BLOCKS = 8
Blocks = dict[int, SourceBlock]


def check_actuals(monitor: Monitor, blocks: Blocks) -> None:
    if _mostly(blocks, "finer_keys"):
        raise ConfigError(
            f"The actuals are finer than `frequency: {monitor.frequency}`. "
            "Correct `frequency`, or set `actuals.combine` to sum or mean."
        )
    if _mostly(blocks, "conflicting_keys"):
        raise ConfigError(
            "Most periods have several actuals that differ. Name the columns that tell them apart in `series`, "
            "or set `actuals.combine` (sum or mean) or `actuals.changed` (the newest wins)."
        )
    sparse_by_design = monitor.actuals.combine or monitor.actuals.missing == "zero"
    if not sparse_by_design and (coarser := _coarser_frequency(monitor, blocks)):
        raise ConfigError(
            f"The actuals come once a {coarser}, but `frequency` is {monitor.frequency}. Set `frequency: {coarser}`."
        )


def check_forecasts(monitor: Monitor, blocks: Blocks) -> None:
    if _mostly(blocks, "finer_keys"):
        raise ConfigError(f"The forecasts are finer than `frequency: {monitor.frequency}`. Correct `frequency`.")
    if _mostly(blocks, "conflicting_keys"):
        raise ConfigError(
            "Most forecasts collide: several differing rows have the same model, series, origin and period. "
            "Name the column that tells them apart: `forecasts.origin`, `model`, `series` or `changed`."
        )
    if total(blocks, "no_level") and not total(blocks, "usable"):
        raise ConfigError(
            "forecasts.quantile: there is no median among the levels. "
            "Name the column with levels like 0.1, 0.5 and 0.9, and leave other rows out with `where`."
        )


def total(blocks: Blocks, field: str) -> int:
    position = SourceBlock._fields.index(field)
    return sum(block[position] for block in blocks.values())


def _mostly(blocks: Blocks, field: str) -> bool:
    return 2 * total(blocks, field) > total(blocks, "usable") + total(blocks, "conflicting_keys")


def _coarser_frequency(monitor: Monitor, blocks: Blocks) -> str | None:
    numbers = sorted(number for number, block in blocks.items() if block.usable)
    if len(numbers) < ENOUGH_BLOCKS or monitor.frequency == "month":
        return None
    days = np.diff(numbers) * (7 if monitor.frequency == "week" else 1)
    if step := monitor.calendar.step:
        stride = gcd(*(blocks[number].stride for number in numbers)) * step
        if stride:
            return next((name for name, size in STEP_SECONDS.items() if size == stride > step), None)
    if days.min() >= 28 and np.median(days) <= 35:
        return "month"
    if monitor.frequency != "week" and not (days % 7).any() and np.median(days) == 7:
        return "week"
    return "day" if step else None
