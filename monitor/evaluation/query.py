"""What can be asked, and the groups that it can be asked by."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from monitor.errors import ConfigError, suggestion
from monitor.periods import WEEKDAYS, Calendar
from monitor.settings.alerts import Exclusion

ITEMS = ("series", "horizon", "hour")
TIMES = ("day", "week", "month", "weekday")
ALL_TIME = 0  # as a window


@dataclass(frozen=True)
class Query:
    """Figures are always by model. Models, series and blocks are numbers, here and in the answer."""

    by: Sequence[str] = ()  # `block`, and any of ITEMS and TIMES
    columns: Sequence[str] | None = None  # metrics or sums; by default every metric
    first: int | None = None
    last: int | None = None
    models: Sequence[int] | None = None
    series: Sequence[int] | None = None
    shared: bool = False  # only the pairs that all of `models` have
    exclude: Sequence[Exclusion] = ()
    window: int | None = None  # by block, each with so many blocks up to it, however far before `first`

    @property
    def keys(self) -> list[str]:
        return ["model", *self.by]


def parse_by(text: str) -> list[str]:
    words = {word.strip().lower() for word in text.split(",")} - {"", "model", "monitor"}
    for word in words - {*ITEMS, *TIMES}:
        raise ConfigError(f"--by cannot be {word!r}. {suggestion(word, (*ITEMS, *TIMES))}")
    items, times = [item for item in ITEMS if item in words], [time for time in TIMES if time in words]
    if len(items) > 1 or len(times) > 1:
        raise ConfigError(f"--by takes at most one of {', '.join(ITEMS)}, and one of {', '.join(TIMES)}.")
    return items + times


def check_by(by: Sequence[str], name: str, calendar: Calendar) -> None:
    too_fine = {"week": ("hour", "day", "weekday"), "month": ("hour", "day", "weekday", "week"), "day": ("hour",)}
    for key in set(by) & set(too_fine.get(calendar.frequency, ())):
        raise ConfigError(
            f"The monitor {name!r} has one period a {calendar.frequency}, so it has no figures by {key}. "
            "Change --by, or pick another with --monitor."
        )


def time_group(calendar: Calendar, time: str, block: int) -> int:
    """A weekday's number, or the ordinal of the group's first day. A week belongs to the month in which it starts."""
    day = calendar.first_day(block)
    if time == "weekday":
        return day.weekday()
    return (day.replace(day=1) if time == "month" else calendar.week_start(day) if time == "week" else day).toordinal()


def time_label(time: str, group: int) -> str:
    return WEEKDAYS[group] if time == "weekday" else date.fromordinal(group).isoformat()[: 7 if time == "month" else 10]
