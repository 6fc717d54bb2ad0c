"""Alerts in a planner's words."""

import math

from monitor.periods import Calendar
from monitor.scoring.metrics import SIGN
from monitor.settings.monitor import Monitor

PER_PERIOD = {"15min": "a quarter-hour", "30min": "a half-hour", "hour": "an hour"}
SIGNED = ("bias", "relative_bias", "cumulative_error")
IN_UNITS = ("bias", "mae", "rmse", "cumulative_error", "largest_miss")
MOST_DIGITS = 12


def number(value: float, digits: int = 2) -> str:
    """Rounded to significant digits, with thousands marked."""
    if not 1e-6 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    text = f"{round(value, decimals):,.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def when(calendar: Calendar, block: int) -> str:
    day = calendar.first_day(block)
    if calendar.block_name == "month":
        return f"{day:%B %Y}"
    return f"{'the week of ' if calendar.block_name == 'week' else ''}{day.day} {day:%B %Y}"


def bias(monitor: Monitor, model: str, series: str | None, error: float, volume: float, since: int, worse: bool) -> str:
    """`error` and `volume` are those of a mean period."""
    high, low = ("many", "few") if monitor.unit else ("high", "low")
    return _sentence(
        f"{model} has forecast about {number(abs(error))}",
        monitor.unit,
        PER_PERIOD.get(monitor.frequency, f"a {monitor.frequency}"),
        f"too {high if error > 0 else low}",
        f"({number(100 * abs(error) / volume)}%)" if volume else "",
        "" if series is None else f"for {series}",
        f"since {when(monitor.calendar, since)}{', clearly worse than before' if worse else ''}.",
    )


def limit(monitor: Monitor, model: str, metric: str, length: int | None, value: float, bound: float) -> str:
    # As many digits as it takes to tell the value from the limit.
    digits = next((n for n in range(3, MOST_DIGITS) if number(value, n) != number(bound, n)), MOST_DIGITS)
    block = monitor.calendar.block_name
    span = "all time" if length is None else f"the last {block}" if length == 1 else f"the last {length} {block}s"
    return _sentence(
        f"{model}'s {metric}",
        "" if metric == "cusum" else f"over {span}",
        "is",
        _sentence(number(value, digits), monitor.unit if metric in IN_UNITS else "") + ",",
        f"{'above' if value > bound else 'below'} the limit of {number(bound, MOST_DIGITS)}.",
        SIGN if metric in SIGNED else "",
    )


def _sentence(*parts: str) -> str:
    return " ".join(part for part in parts if part)
