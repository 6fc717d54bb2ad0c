"""The kinds of value that settings hold."""

import re
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from monitor.errors import suggestion
from monitor.periods import Calendar

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
SECONDS |= {"mo": 2_629_800, "y": 31_557_600}  # on average


def refuse_unknown_keys(model: type[BaseModel], data: Any) -> Any:
    for key in data if isinstance(data, dict) else ():
        known = [field.alias or name for name, field in model.model_fields.items()]
        if key not in known:
            raise ValueError(f"unknown key {key!r}. {suggestion(str(key), known)}")
    return data


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        return refuse_unknown_keys(cls, data)


def _duration(value: Any) -> Any:
    if isinstance(value, timedelta | int | float):
        return value
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([a-z]*)", str(value).strip().lower())
    if not match or (match[2] or "s") not in SECONDS:
        raise ValueError(f"{value!r} is not a duration. Write it like 30s, 5m, 24h or 2d.")
    return float(match[1]) * SECONDS[match[2] or "s"]


def level_label(level: float) -> str:
    return f"{level:g}"


def bound_name(percent: float) -> str:
    """A quantile is archived as a bound of the interval that it would be one of."""
    return f"{'lower' if percent < 50 else 'upper'}_{level_label(round(abs(100 - 2 * percent), 4))}"


def quantile_label(bound: str) -> str:
    end, _, level = bound.partition("_")
    return f"q{level_label(round(50 + float(level) / (2 if end == 'upper' else -2), 5))}"


def _timezone(name: str) -> str:
    if name == "UTC":
        return name
    zones = {zone.lower(): zone for zone in sorted(available_timezones())}
    if name.lower() not in zones:
        raise ValueError(f"unknown time zone {name!r}. Use a name like Europe/London or America/New_York.")
    return zones[name.lower()]


Lowered = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Listed = BeforeValidator(lambda value: [value] if isinstance(value, str | int | float | dict | date) else value or [])
Duration = Annotated[timedelta, BeforeValidator(_duration), Field(ge=timedelta(0), le=timedelta(days=3660))]
Interval = Annotated[Duration, Field(gt=timedelta(0))]
Retention = Annotated[timedelta, BeforeValidator(_duration), Field(ge=timedelta(days=1), le=timedelta(days=36_525))]
Timezone = Annotated[str, AfterValidator(_timezone)]
Weekday = Annotated[Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"], Lowered]


class Place(Section):
    """Where some rows are."""

    table: str | None = None
    """A table or view, which may be `schema.table`. Give this, `query` or `file`."""
    query: str | None = None
    """A SELECT to read in place of a table."""
    file: Path | None = None
    """A CSV or Parquet file to read in place of a table."""
    encoding: Annotated[Literal["utf-8", "utf-16", "latin-1"], Lowered] = "utf-8"
    """That of a CSV file: `utf-8`, `utf-16` or `latin-1`."""
    where: str | None = None
    """A SQL condition that rows must meet."""
    date_format: str | None = None
    """For dates in text that could be read two ways, such as `%d/%m/%Y`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers in text that could be read two ways, such as `1,234`."""

    @property
    def name(self) -> str:
        return self.table or (self.file.stem if self.file else "query")

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        if sum(map(bool, (self.table, self.query, self.file))) != 1:
            raise ValueError("give either `table` or `query`, or else `file`.")
        return self


class Dates(Section):
    first: date = Field(alias="from")
    """The first date."""
    last: date | None = Field(None, alias="to")
    """The last date; by default the same as the first."""

    def blocks(self, calendar: Calendar) -> range:
        """All that they touch."""
        return range(calendar.block_of(self.first), calendar.block_of(self.last or self.first) + 1)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.last and self.last < self.first:
            raise ValueError("`from` is after `to`. Swap them.")
        return self
