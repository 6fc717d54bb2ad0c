"""The kinds of value that settings hold."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from monitor.errors import suggestion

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


def _timezone(name: str) -> str:
    if name == "UTC":
        return name
    zones = {zone.lower(): zone for zone in sorted(available_timezones())}
    if name.lower() not in zones:
        raise ValueError(f"unknown time zone {name!r}. Use a name like Europe/London or America/New_York.")
    return zones[name.lower()]


Lowered = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Listed = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value or [])
Duration = Annotated[timedelta, BeforeValidator(_duration), Field(ge=timedelta(0), le=timedelta(days=3660))]
Interval = Annotated[Duration, Field(gt=timedelta(0))]
Retention = Annotated[timedelta, BeforeValidator(_duration), Field(ge=timedelta(days=1), le=timedelta(days=36_525))]
Timezone = Annotated[str, AfterValidator(_timezone)]
Weekday = Annotated[Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"], Lowered]
