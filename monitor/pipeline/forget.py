"""Removes rows from the archive, on request."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import polars as pl
from polars import col

from monitor.archive.archive import Archive
from monitor.archive.merge import Status, has
from monitor.archive.reach import find_reach
from monitor.errors import ConfigError, MonitorError, suggestion
from monitor.periods import DAY, day_number
from monitor.pipeline import reconfigure
from monitor.pipeline.derive import Derivation
from monitor.pipeline.reader import Reader
from monitor.pipeline.repair import verify
from monitor.pipeline.tick import believable, reading_all
from monitor.settings.load import Settings
from monitor.settings.monitor import SIDES
from monitor.source.names import Names
from monitor.store.blobs import DamagedBlob
from monitor.store.state import MonitorState, NextState, commit


@dataclass(frozen=True)
class Selection:
    """Of the rows that meet all that is given. Actuals have no model or origin."""

    models: tuple[str, ...] = ()
    series: tuple[str, ...] = ()
    origins: tuple[date, ...] = ()
    first: date | None = None
    last: date | None = None
    gone: bool = False
    damaged: bool = False


@dataclass
class Removed:
    rows: int = 0
    only_here: int = 0


def check_names(archives: Sequence[Archive], selection: Selection) -> None:
    """Each must be known to one of the monitors."""
    for what, field in (("model", "models"), ("series", "series")):
        for name in getattr(selection, field):
            known: list[Names] = [getattr(archive, field) for archive in archives]
            if all(own.find(name) is None for own in known):
                names = sorted({other for own in known for other in own.names[:10_000]})
                raise ConfigError(f"There is no {what} {name!r}. {suggestion(name, names)}")


def remove(state: MonitorState[Any], selection: Selection, now: datetime) -> dict[str, Removed] | None:
    """By side; None where the archive was too damaged to count."""
    if selection == Selection():
        try:
            removed = _sizes(state)
        except DamagedBlob:
            removed = None
        state.erase()
        return removed
    before = _sizes(state)
    if damage := verify(state, everything=True, gives_up=selection.damaged):
        raise damage
    if selection.damaged:
        return _difference(before, _sizes(state))

    # Which rows the source still has is known only as of the last audit.
    changed, verified = reconfigure.changed_sides(state), set(SIDES)
    if selection.gone:
        verified = reconfigure.find_what_is_left(state, [*SIDES], reading_all(state, Reader(), believable(state, now)))
        if unread := [side for side in SIDES if side not in verified and side not in changed]:
            raise MonitorError(f"Nothing was removed, as the source's {unread[0]} cannot be compared. See `check`.")
    before, calendar = _sizes(state), state.archive.calendar
    first, last = calendar.blocks_between(selection.first, selection.last)
    for side, stored in state.archive.sides.items():
        if side == "forecasts" or not (selection.models or selection.origins):
            conditions = _conditions(state, selection)
            conditions += [has(Status.KEPT, Status.REWRITTEN, Status.MISSING)] * (selection.gone and side in verified)
            blocks = [
                block
                for block in stored.counts
                if (first is None or first <= block) and (last is None or block <= last)
            ]
            state.read_again(side, stored.remove(blocks, pl.all_horizontal(conditions) if conditions else None))
    return _difference(before, _sizes(state))


def save(state: NextState, settings: Settings, now: datetime) -> None:
    """With figures and alerts that follow at once. What is read again on the next tick causes no message."""
    now = believable(state, now)
    if reconfigure.changed_sides(state):  # the next tick deals with that
        state.monitor = reconfigure.as_read(state.monitor, state.archive.index.reading)
    derived = Derivation(state, find_reach(state.archive.actuals, state.monitor, now))
    with commit(state) as connection:
        derived.store(connection, settings, None, now, quiet=True)


def _conditions(state: MonitorState[Any], selection: Selection) -> list[pl.Expr]:
    archive, calendar, conditions = state.archive, state.archive.calendar, []
    if selection.models:
        conditions.append(col("model").is_in(_numbers(archive.models, selection.models)))
    if selection.series:
        conditions.append(col("series").is_in(_numbers(archive.series, selection.series)))
    if selection.origins:
        starts = [
            [
                int(calendar.start(day_number(day) + later).timestamp())
                if calendar.step
                else (day_number(day) + later) * DAY
                for later in (0, 1)
            ]
            for day in selection.origins
        ]
        on_those_days = pl.any_horizontal(col("origin").is_between(start, end, closed="left") for start, end in starts)
        conditions.append(on_those_days & col("horizon").is_not_null())
    return conditions


def _numbers(known: Names, names: tuple[str, ...]) -> pl.Series:
    return pl.Series([known.find(name) for name in names], dtype=pl.Int32).drop_nulls().implode()


def _sizes(state: MonitorState[Any]) -> dict[str, Removed]:
    sides = state.archive.sides
    return {
        side: Removed(own.total("size" if side == "forecasts" else "usable"), own.total("only_here"))
        for side, own in sides.items()
    }


def _difference(before: dict[str, Removed], after: dict[str, Removed]) -> dict[str, Removed]:
    return {
        side: Removed(old.rows - after[side].rows, old.only_here - after[side].only_here)
        for side, old in before.items()
    }
