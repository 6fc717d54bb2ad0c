"""Reads the small tables beside forecasts and actuals: attributes of the series, and events."""

import re
from contextlib import suppress
from typing import Any

import polars as pl
import yaml

from monitor import limits
from monitor.errors import ConfigError, listing
from monitor.periods import Calendar
from monitor.settings.business import Attributes, Event, Lookup
from monitor.settings.load import validated
from monitor.source.names import NULL, key_text
from monitor.source.relation import Relation, find_name
from monitor.source.session import Session
from monitor.source.times import read_moment

REMARKS = {"note", "notes", "comment", "comments", "remark", "remarks", "description"}  # beside an event


def read_texts(session: Session, place: Lookup, label: str) -> pl.DataFrame:
    """Each cell as series keys are spelt. Rows with nothing in them are skipped."""
    relation = Relation(session, place, label)
    limits.enforce(len(relation.types), limits.ATTRIBUTES, f"columns in the {label}", "Name fewer in a `query`.")
    fields = [session.readable(relation.field(name, "column")) for name in relation.types]
    schema = dict.fromkeys(relation.types, pl.String)
    parts = [pl.DataFrame(schema=schema)]
    for batch in session.batches(session.select(relation.rows, fields).limit(limits.SERIES + 1)):
        parts.append(
            pl.DataFrame([list(map(_text, column)) for column in zip(*batch, strict=True)], schema, orient="col")
        )
    rows = pl.concat(parts, rechunk=True)
    limits.enforce(len(rows), limits.SERIES, f"rows in the {label}", "Narrow them with `where`.")
    return rows.remove(pl.all_horizontal(pl.all().fill_null("") == ""))


def by_series(rows: pl.DataFrame, place: Attributes, keys: dict[str, pl.Series], label: str) -> pl.DataFrame:
    """A row for each series, with the table's other columns. `keys` has the series' key columns."""
    own = [_column(name, list(keys), f"{label}.keys: the forecasts have no series column") for name in place.keys]
    theirs = [_column(name, rows.columns, f"{label}.keys: there is no column") for name in place.keys.values()]
    others = [name for name in rows.columns if name not in theirs]
    # By place, as a user's name could be taken for a pattern.
    on, columns = [f"key{place}" for place in range(len(own))], [str(place) for place in range(len(others))]
    table = pl.DataFrame([rows[name].alias(new) for name, new in zip(theirs + others, on + columns, strict=True)])
    series = pl.DataFrame([keys[name].alias(new) for name, new in zip(own, on, strict=True)])
    # Padding, and the `.0` of a whole number that was once a float, unless they are what tells two rows apart.
    plain = pl.col(on).str.strip_chars().str.replace(r"^(\d+)\.0+$", "$1")
    if table.select(plain).n_unique() == table.select(on).n_unique():
        table, series = table.with_columns(plain), series.select(plain)
    table = table.with_columns(pl.col(columns).str.strip_chars().replace("", None)).unique(maintain_order=True)
    used = table.join(series, on, "semi", nulls_equal=True, maintain_order="left")
    if len(series) and used.is_empty():
        ours, other = ("/".join(map(key_text, own.select(on).row(0))) for own in (series, table))
        raise ConfigError(
            f"{label}: the keys never meet. The series have keys like {ours!r}, and {place.name} like {other!r}. "
            "Check `keys`, or make them alike in a `query`."
        )
    if len(repeated := used.filter(pl.len().over(on) > 1)):
        key = repeated.row(0)[: len(on)]
        twins = repeated.join(repeated.head(1), on, "semi", nulls_equal=True)
        name, values = next(
            (name, twins[new]) for name, new in zip(others, columns, strict=True) if twins[new].n_unique() > 1
        )
        one, other = values.unique(maintain_order=True)[:2]
        raise ConfigError(
            f"{label}: {listing(f'{column} {value!r}' for column, value in zip(theirs, key, strict=True))} is in "
            f"{place.name} more than once, with {name} {one!r} and {other!r}. "
            "Keep one row for each key, with `where` or a `query`, or add a column to `keys`."
        )
    joined = series.join(used, on, "left", nulls_equal=True, maintain_order="left")
    return pl.DataFrame([joined[new].alias(name) for name, new in zip(others, columns, strict=True)])


def to_events(rows: pl.DataFrame, place: Lookup, calendar: Calendar) -> list[Event]:
    """From `name`, `from` and maybe `to`. A column `where` has text like `store=S3`; any other names a dimension."""
    limits.enforce(len(rows), limits.EVENTS, "events", "Narrow them with `where`.")
    named = {own: find_name(own, rows.columns) for own in ("to", "where")}
    named |= {own: _column(own, rows.columns, "events: there is no column") for own in ("name", "from")}
    events = []
    for row in rows.iter_rows(named=True):
        row = {name: value and value.strip() for name, value in row.items() if name.lower() not in REMARKS}
        own = {key: row.pop(name) or None for key, name in named.items() if name}
        if not own["name"]:
            raise ConfigError(f"events: the one from {own['from']} has no `name`. Give it one in {place.name}.")
        event: dict[str, Any] = {"name": own["name"], "where": {name: [value] for name, value in row.items() if value}}
        for key in (key for key in ("from", "to") if own.get(key) or key == "from"):
            if (moment := read_moment(own[key], place.date_format)) is None:
                raise ConfigError(
                    f"events: {own['name']!r} has no date in `{key}`, but {own[key] or ''!r}. "
                    f"Correct it in {place.name}."
                )
            event[key] = (moment.astimezone(calendar.zone) if moment.tzinfo else moment).date()
        event["where"] |= _conditions(own.get("where") or "", f"events: {own['name']!r} in {place.name}")
        events.append(validated(Event, event, f"events: {own['name']!r} in {place.name}"))
    return events


def _conditions(text: str, label: str) -> dict[str, Any]:
    """From `store=S3, S4; category=Bread`, or a mapping as in the settings."""
    found: dict[str, Any] = {}
    if "=" not in text or text.startswith("{"):
        with suppress(yaml.YAMLError):
            found = yaml.load(f"{{{text.strip('{}')}}}", yaml.BaseLoader)
    elif "=" in (parts := re.split("[,;]", text))[0]:
        for part in filter(str.strip, parts):
            if "=" in part:
                name, _, part = part.partition("=")
            found.setdefault(name.strip(), []).append(part.strip(" '\""))
    if text.strip("{} ") and not (found and all(found.values())):
        raise ConfigError(f"{label}: write `where` like store=S3, not {text!r}.")
    return found


def _text(value: object) -> str | None:
    text = key_text(value)
    return None if text == NULL else value if isinstance(value, str) else text


def _column(name: str, known: list[str], problem: str) -> str:
    if (found := find_name(name, known)) is None:
        raise ConfigError(f"{problem} {name!r}. The columns are: {listing(known) or 'none'}.")
    return found
