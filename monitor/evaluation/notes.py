"""What a reader of the figures should know about the rows behind them."""

import re
from collections.abc import Iterator

from monitor.evaluation.scores import Scores
from monitor.periods import Calendar
from monitor.settings.monitor import Monitor
from monitor.words import counted, joined, number, sentence

HELD = {
    ("forecasts", "kept"): "Kept: {} that the source no longer has.",
    (
        "forecasts",
        "rewritten",
    ): "Rewritten: {} that the source changed after the actual was read. The first value stands.",
    ("forecasts", "waiting"): "Waiting: {} for periods that have not ended or have no actuals yet.",
    ("actuals", "kept"): "Kept: {} that the source has purged.",
    (
        "actuals",
        "missing",
    ): ("Missing: {} whose rows suddenly left the source. They stay until the rows are back, or `forget --gone`."),
    ("actuals", "waiting"): "Waiting: {} of periods that have only part of their usual rows so far.",
}
# A condition that tests a flag of any name, or speaks of stock or closure, but not of Stockport or Copenhagen.
FLAG = re.compile(
    r"(?:(?<![<>])=|<>|\bis(?: not)?) *(?:[01]|true|false|'[01ynft]'|'yes'|'no')(?![\w.])"
    r"|(?<!is )\bnot (?!in\b|like\b|between\b)"
    r"|(?<![a-z])(?:(?:in|outof)?stock(?:outs?|ed)?|oos|avail\w*|clos(?:ed|ure)|open|outage|shortage|censored|on_?hand)(?![a-z])",
    re.IGNORECASE,
)
ROUTINE = ("forecasts", "waiting")


def held(scores: Scores) -> dict[tuple[str, str], int]:
    """The counts of HELD."""
    archive, reach = scores.archive, scores.cache.index.reach
    due = sum(map(scores.total, ("pairs", "horizon", "no_actual")))
    waiting = {"forecasts": archive.forecasts.total("size") - due, "actuals": reach.waiting if reach else 0}
    return {(side, how): waiting[side] if how == "waiting" else archive.sides[side].total(how) for side, how in HELD}


def held_notes(scores: Scores, *, routine: bool = True) -> Iterator[str]:
    is_snapshot = scores.archive.setting("snapshot")
    for (side, how), count in held(scores).items():
        if count and (routine or (side, how) != ROUTINE):
            text = (
                "Kept: {} from snapshots." if is_snapshot and (side, how) == ("forecasts", "kept") else HELD[side, how]
            )
            yield text.format(counted(count, side.removesuffix("s")))


def zero_notes(monitor: Monitor) -> Iterator[str]:
    side = monitor.actuals
    if side.missing == "zero" and side.where and FLAG.search(side.where):
        yield (
            "With `missing: zero`, a period whose rows `actuals.where` leaves out counts as zero. "
            "To leave stock-outs or closures unscored, name them in `actuals.ignore` instead."
        )


def mase_note(scores: Scores, last: int | None = None) -> str:
    """Names the actuals that make MASE look better than it is, up to block `last`."""
    index, calendar = scores.cache.index, scores.calendar
    outliers = [own for own in index.outliers if last is None or calendar.block_of_period(own.period) <= last]
    if not outliers:
        return ""
    names = [
        sentence(
            number(value, 6),
            f"for {scores.series[series]}" * (len(scores.series) > 1),
            f"on {period_label(calendar, period)}",
        )
        for series, period, value in outliers
    ]
    more = index.outlier_count - len(index.outliers)
    what = "an actual" if len(names) == 1 else "actuals"
    return (
        f"MASE is lowered by {what} far out of line: {joined(names)}. An actual is part of its series' scale from then "
        f"on, so correct it if it is wrong.{f' {more:,} more series have one, by the newest period.' * (more > 0)}"
    )


def period_label(calendar: Calendar, period: int) -> str:
    return calendar.period_start(period).strftime("%Y-%m-%d %H:%M" if calendar.step else "%Y-%m-%d")
