"""Forecasts stored as one row per quantile: the median is the forecast, and each other level an interval's bound."""

import polars as pl
from polars import col

from monitor import limits
from monitor.settings.fields import bound_name
from monitor.source.rows import Rows

DIGITS = 4  # a level may have been a float32, or 1 - 0.9


def to_percent(rows: Rows) -> None:
    """Levels are fractions, unless their period has one above 1."""
    factor = pl.when(col("level").max().over("block") > 1).then(1).otherwise(100)
    rows.frame = rows.frame.with_columns((col("level") * factor).round(DIGITS))
    rows.leave_out("no_level", ~col("level").is_between(0, 100, closed="none").fill_null(False))


def pivot(rows: Rows, key: list[str]) -> None:
    """From one row per level to one per forecast. A level with no partner is kept, though it makes no interval."""
    rows.leave_out("no_level", ~(col("level") == 50).any().over(key))
    levels = sorted({50.0, *rows.frame["level"].unique()})
    limits.enforce(len(levels) // 2, limits.INTERVALS, "intervals", "Leave some levels out with `where`.")
    index = ["block", *key, "horizon"]
    wide = rows.frame.pivot("level", on_columns=levels, index=index, values="value")
    rows.frame = wide.rename(dict(zip(wide.columns[len(index) :], map(_column, levels), strict=True)))


def _column(level: float) -> str:
    return "value" if level == 50 else bound_name(level)
