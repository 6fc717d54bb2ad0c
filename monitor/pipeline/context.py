"""Reads a monitor's attributes and events again when they may have changed."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

import polars as pl

from monitor.archive.archive import Archive
from monitor.archive.context import Attribute, Reading
from monitor.errors import Damaged, MonitorError, Stopped
from monitor.evaluation.dimensions import Dimensions
from monitor.evaluation.events import Events
from monitor.settings.business import Lookup
from monitor.settings.monitor import Monitor
from monitor.source.connect import Sessions
from monitor.source.files import signature
from monitor.source.lookups import by_series, read_texts, to_events
from monitor.source.table import SMALL_TABLE
from monitor.store.state import MonitorState


def _read_context(
    archive: Archive, monitor: Monitor, sessions: Sessions, now: datetime, audit_every: timedelta
) -> None:
    """What fails stays as it was last read."""
    context = archive.context

    def begin(kind: str, places: Sequence[Lookup], *more: object) -> Reading | None:
        """None unless it is due: a small table always, a large one with the audit, a file when it has changed."""
        if not places:
            context.drop(kind)
            return None
        parts = [(place.model_dump_json(), place.file and signature(place.file)) for place in places]
        basis, last = sha256(repr((parts, more)).encode()).hexdigest(), context.index.readings.get(kind)
        if last and last.basis == basis and audit_every:
            is_recent = 0 <= now.timestamp() - last.at < audit_every.total_seconds()
            if all(place.file for place in places) or (last.rows > SMALL_TABLE and is_recent):
                return None
        return Reading(basis, now.timestamp(), 0, 0)

    def rows_of(place: Lookup, label: str, reading: Reading) -> pl.DataFrame:
        rows = read_texts(sessions.at(place), place, label)
        reading.rows += len(rows)
        # Only a large table's time matters, and the index need not be written again for another's.
        reading.at = now.timestamp() if reading.rows > SMALL_TABLE else 0
        return rows

    if reading := begin("attributes", monitor.attributes, archive.series_count, monitor.forecasts.series):
        keys, attributes, values = archive.keys(), [], []
        for number, place in enumerate(monitor.attributes):
            label = f"attributes.{number}"
            if (rows := rows_of(place, label, reading)).is_empty():
                raise MonitorError(f"{label}: {place.name} has no rows. The attributes stay as they were.")
            for column in by_series(rows, place, keys, label):
                attributes.append(Attribute(place.name, column.name, place.decimal))
                values.append(column)
        context.put_attributes(attributes, values, reading)
    if reading := begin("events", tables := monitor.event_tables, monitor.timezone):
        events = (to_events(rows_of(place, "events", reading), place, monitor.calendar) for place in tables)
        context.put_events([event for own in events for event in own], reading)


def read_context(
    state: MonitorState[Any], sessions: Sessions, now: datetime, audit_every: timedelta
) -> MonitorError | None:
    """Gives what is wrong with it, since that must not keep forecasts from being archived and watched."""
    archive, monitor = state.archive, state.monitor
    try:
        _read_context(archive, monitor, sessions, now, audit_every)
        dimensions = Dimensions(archive, ())
        if monitor.weight:
            dimensions.weights(dimensions.find(monitor.weight.column, "`weight.column`"))
        if monitor.events:
            Events.of(monitor, dimensions).check()
    except (Stopped, Damaged):
        raise
    except MonitorError as error:
        sessions.close()  # a failed statement may have ended the snapshot
        return error
    return None
