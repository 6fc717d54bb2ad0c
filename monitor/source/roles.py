"""From the user's columns to columns by role."""

from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Integer, cast, null

from monitor.evaluation.cells import NO_HORIZON, level_label
from monitor.periods import MISSING
from monitor.settings.monitor import Actuals, Forecasts, Monitor, Side
from monitor.source.names import ONLY_MODEL, Names
from monitor.source.numbers import read_numbers
from monitor.source.relation import Relation, find_name
from monitor.source.rows import Rows
from monitor.source.session import Fetched, Field, Request
from monitor.source.times import read_times, stamp_order

LONGEST_HORIZON = 10**7
QUOTED_NUMBERS = 12
Columns = dict[str, NDArray[Any]]


def columns_wanted(relation: Relation, side: Side) -> Request:
    """Numbers are keyed by role and, after a colon, by the model whose column they are."""
    coded = {"time": relation.field(side.time, "time")}
    numbers = {}
    if isinstance(side, Actuals):
        numbers["value:"] = relation.field(side.value, "value")
    elif isinstance(side, Forecasts):
        named = {"model": side.model, "origin": side.origin, "horizon": None if side.origin else side.horizon}
        named["quantile"] = side.quantile
        coded |= {role: relation.field(name, role) for role, name in named.items() if name}
        for model, value in _value_columns(side).items():
            numbers[f"value:{model}"] = relation.field(value, "value")
            for level, bounds in sorted(side.intervals.items()):
                for end, name in zip(("lower", "upper"), bounds, strict=True):
                    numbers[f"{end}_{level_label(level)}:{model}"] = _bound(relation, name, model, side)
    return Request(
        relation.rows, coded, numbers, [relation.field(name, "series") for name in side.series], side.decimal
    )


def to_rows(fetched: Fetched, blocks: list[int], monitor: Monitor, side: Side, models: Names, more: Columns) -> Rows:
    """The fetched rows that lie in `blocks`, with `more` columns."""
    values, codes = fetched.coded["time"]
    times = read_times(values, monitor, side)
    columns = more | {"series": fetched.series, "period": times.period[codes]}
    columns["block"] = times.block[codes] if monitor.calendar.step else columns["period"]
    columns["instant"] = times.instant[codes]
    columns["local"] = times.local[codes] if monitor.calendar.step else columns["instant"]
    if stamps := fetched.coded.get("changed"):
        columns["changed"] = np.array([stamp_order(value, side) for value in stamps.values], dtype=float)[stamps.codes]
    if isinstance(side, Forecasts):
        columns["origin"], columns["horizon"] = _origins(fetched, columns["period"], monitor)
    columns |= {role: read_numbers(column, side.decimal) for role, column in fetched.numbers.items()}
    if names := fetched.coded.get("model"):
        columns["model"] = np.array([models[name,] for name in names.values], dtype=np.int64)[names.codes]

    rows = Rows(columns)
    if not (wanted := times.usable & np.isin(times.block, blocks)).all():
        rows.keep(wanted[codes])
    return _one_row_per_model(rows, side, models)


def quote_row(request: Request, fetched: Fetched, series: Names, row: int) -> str:
    cells = {"/".join(str(key.column.key) for key in request.keys): series.names[fetched.series[row]]}
    for role, field in request.coded.items():
        values, codes = fetched.coded[role]
        cells[str(field.column.key)] = values[codes[row]]
    for role, field in islice(request.numbers.items(), QUOTED_NUMBERS):
        cells[str(field.column.key)] = fetched.numbers[role][row]
    return ", ".join(f"{name}={_cell(value)}" for name, value in cells.items() if name)


def _cell(value: object) -> str:
    if value is None or value != value:
        return "NULL"
    return repr(value) if isinstance(value, str) else f"{value:,.15g}" if isinstance(value, int | float) else str(value)


def _bound(relation: Relation, pattern: str, model: str, side: Forecasts) -> Field:
    """Some models may lack an interval that others have."""
    columns = {own: find_name(pattern.replace("{model}", own), relation.types) for own in _value_columns(side)}
    if any(columns.values()) and not columns[model]:
        return Field(cast(null(), Integer).label(f"no {pattern}"), None)
    return relation.field(pattern.replace("{model}", model), "intervals")


def _value_columns(side: Forecasts) -> dict[str, str]:
    return side.value if isinstance(side.value, dict) else {ONLY_MODEL: side.value}


def _origins(fetched: Fetched, period: NDArray[Any], monitor: Monitor) -> tuple[NDArray[Any], NDArray[Any]]:
    """What tells a period's forecasts apart (MISSING if that is unusable), and the horizon."""
    if origin := fetched.coded.get("origin"):
        times = read_times(origin.values, monitor, monitor.forecasts)
        return np.where(times.usable, times.instant, MISSING)[origin.codes], period - times.period[origin.codes]
    if horizon := fetched.coded.get("horizon"):
        numbers = read_numbers(horizon.values, monitor.forecasts.decimal)
        usable = (numbers == np.round(numbers)) & (np.abs(numbers) < LONGEST_HORIZON)
        ahead = np.where(usable, numbers, 0).astype(np.int64)
        return np.where(usable, ahead, MISSING)[horizon.codes], ahead[horizon.codes]
    return np.zeros_like(period), np.full_like(period, NO_HORIZON)


def _one_row_per_model(rows: Rows, side: Side, models: Names) -> Rows:
    parts = []
    common = {role: column for role, column in rows.columns.items() if ":" not in role}
    for model in _value_columns(side) if isinstance(side, Forecasts) else [""]:
        own = {
            key.partition(":")[0]: column
            for key, column in rows.columns.items()
            if key.partition(":")[1:] == (":", model)
        }
        if isinstance(side, Forecasts) and not side.model:
            own["model"] = np.full(len(rows), models[model,], dtype=np.int64)
        parts.append(common | own)
    return Rows(parts[0] if len(parts) == 1 else {role: np.concatenate([p[role] for p in parts]) for role in parts[0]})
