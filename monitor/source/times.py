"""Reads times however they are stored, and never guesses."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from monitor.errors import ConfigError
from monitor.periods import DAY, MISSING, Bools, Ints, day_number
from monitor.settings.monitor import Monitor, Side

# Years outside these are placeholders, such as 1900-01-01 and 9999-12-31.
FIRST_YEAR, LAST_YEAR = 1901, 2199
ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
DAY_AND_MONTH = re.compile(r"\d\d?[-/.]\d\d?[-/.]")
EPOCH = datetime(1970, 1, 1)
JULIAN_EPOCH = 2_440_587.5

# The spellings that a database sorts by time, each with how it writes the start of a day.
DAY_STARTS: dict[str, Callable[[date], Any]] = {
    "date": lambda day: day,
    "naive": lambda day: datetime.combine(day, time()),
    "aware": lambda day: datetime.combine(day, time(), UTC),
    "iso": date.isoformat,
    "yyyymmdd": lambda day: int(f"{day:%Y%m%d}"),
    "epoch": lambda day: day_number(day) * DAY,
}
MOMENTS = ("date", "naive", "aware", "iso")  # the spellings that no counter has


def spelling(value: object) -> str | None:
    if isinstance(value, datetime):
        return "aware" if value.tzinfo else "naive"
    if isinstance(value, date):
        return "date"
    if isinstance(value, str):
        return "iso" if ISO_DAY.match(value) else None
    if isinstance(value, int | float):
        return "yyyymmdd" if 1e7 <= value < 1e8 else "epoch" if 1e8 <= value < 1e10 else None
    return None


class Times(NamedTuple):
    """One entry per value. Where a value is not usable, the other entries mean nothing."""

    usable: Bools
    instant: Ints  # tells moments apart
    period: Ints
    block: Ints
    written_day: Ints  # the day under which the database sorts the value


def read_times(values: Sequence[object], monitor: Monitor, side: Side) -> Times:
    calendar = monitor.calendar
    monthly = calendar.frequency == "month"
    parsed = np.array([_parse(value, side.date_format, monthly) for value in values], dtype=np.int64).reshape(-1, 3)
    usable, aware = parsed[:, 0] != MISSING, parsed[:, 1] == 1
    seconds = np.where(usable, parsed[:, 0], 0)
    closing = int(monitor.stamped == "end")  # a second earlier lies in the period that the stamp closes
    if calendar.step:
        seconds[~aware] = calendar.to_utc(seconds[~aware])
        usable &= seconds != MISSING
        instant = np.where(usable, seconds, 0) - closing
        local = calendar.to_local(instant)
    else:
        instant = local = seconds - closing
        local[aware] = calendar.to_local(local[aware])
    block = calendar.blocks_of_days(local // DAY)
    return Times(usable, instant, calendar.periods(instant, local), block, parsed[:, 2])


def stamp_order(value: object, side: Side) -> float:
    """A number that orders `changed` values. An unreadable one comes first."""
    with suppress(TypeError, ValueError):
        number = float(value)  # type: ignore[arg-type]
        return number if number == number else -np.inf
    moment = read_moment(value, side.date_format)
    return -np.inf if moment is None else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


@lru_cache(maxsize=1 << 16)
def _parse(value: object, date_format: str | None, monthly: bool) -> tuple[int, bool, int]:
    """Seconds (UTC where the value has an offset, else by the local clock), whether it has one, and the written day."""
    moment = read_moment(value, date_format, monthly)
    if moment is None or not FIRST_YEAR <= moment.year <= LAST_YEAR:
        return MISSING, False, 0
    wall = (moment.replace(tzinfo=None) - EPOCH) // timedelta(seconds=1)
    offset = moment.utcoffset()
    seconds = wall - int(offset.total_seconds()) if offset else wall
    return seconds, offset is not None, (wall if isinstance(value, str) else seconds) // DAY


def read_moment(value: object, date_format: str | None, monthly: bool = False) -> datetime | None:
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time())
    if not isinstance(value, str | int | float | Decimal):
        return None
    text = normalize("NFKC", str(value)).strip()
    if date_format:
        with suppress(ValueError, re.error):
            return datetime.strptime(text, date_format)
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d+(\.\d*)?", text):
            return _from_number(float(text), monthly)
        if re.fullmatch(r"\d{4}[-/]\d\d", text):
            return datetime(int(text[:4]), int(text[5:]), 1)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        # With a format, 01/14 must not be read one way while 01/12 is read the other.
        return None if date_format and DAY_AND_MONTH.match(text) else _from_words(text)
    return None


def _from_number(number: float, monthly: bool) -> datetime | None:
    if 1e7 <= number < 1e8 or (monthly and 1e5 <= number < 1e6):
        return datetime.strptime(f"{number:.0f}01"[:8], "%Y%m%d")
    if 2.4e6 < number < 2.6e6:
        return EPOCH + timedelta(seconds=round((number - JULIAN_EPOCH) * DAY))
    for per_second in (1, 1e3, 1e6, 1e9):
        if 1e8 <= number / per_second < 1e10:
            return datetime.fromtimestamp(number / per_second, UTC)
    return None


def _from_words(text: str) -> datetime | None:
    from dateutil import parser

    def offset(name: str | None, seconds: int | None) -> int | None:
        if name and seconds is None:
            raise ValueError("a zone's abbreviation does not say which zone it is")
        return seconds

    def read(year: int = 2000, dayfirst: bool = False, yearfirst: bool = False) -> datetime:
        default = datetime(year, year - 1999, 1)
        return parser.parse(text, default=default, tzinfos=offset, dayfirst=dayfirst, yearfirst=yearfirst)

    moment = read()
    if moment != read(year=2001):  # the text names no year, or no month
        return None
    leading_year = re.match(r"\d{4}\D", text)
    if not leading_year and not moment == read(dayfirst=True) == read(yearfirst=not re.search(r"\d{4}", text)):
        raise ConfigError(
            f"The date {text!r} could be read in more than one way. "
            "Set `date_format` for its table, such as '%d/%m/%Y' or '%m/%d/%Y'."
        )
    return moment
