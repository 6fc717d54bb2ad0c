"""Decides which blocks of a table to read again: by the `changed` cursor, the recent periods, and the audit."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import inf
from typing import Any

from sqlalchemy import literal, or_, true

from monitor.source import times
from monitor.source.names import Names
from monitor.source.rows import Mark
from monitor.source.session import Field
from monitor.source.survey import Survey
from monitor.source.table import SMALL_TABLE, Condition, SourceTable
from monitor.store.state import Reading

Span = tuple[int | None, int | None]  # inclusive blocks; None is open
AUDIT_ROWS, APART = 100_000, 5
# Rows stamped exactly at the cursor are compared on each tick while they are few, and counted while they are many.
# Beyond that they are a bulk load, and left to the audit.
COMPARED_TIES, COUNTED_TIES = 100_000, 1_000_000
STAMP_TYPES: dict[str, Callable[[str], Any]] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "str": str,
}


@dataclass
class Plan:
    survey: Survey
    wanted: Callable[[int], bool]  # a wanted block that the survey lacks has no rows


class Changes:
    """Updates `reading` as it goes; the caller stores that only together with what it then read."""

    def __init__(self, table: SourceTable, reading: Reading, marks: dict[int, Mark], now: datetime) -> None:
        self.table, self.reading, self.marks, self.now = table, reading, marks, now
        self.everything = not marks or table.is_small or table.relation.signature != reading.signature
        reading.signature = table.relation.signature
        self.spans: list[Span] = []
        self._stamped: set[int] = set()
        self._survey_all = self.everything or reading.odd_times or table.spelling is None

    def follow_cursor(self, last_block: int | None, series: Names, models: Names) -> None:
        """Blocks after `last_block` can wait: they are read anyway when their actuals arrive."""
        table, reading = self.table, self.reading
        if table.changed is None:
            return
        if table.is_small:
            reading.cursor, reading.ties = None, {}
            return
        scope = true() if self._survey_all else or_(table.around(None, last_block), table.time.column.is_(None))
        newest = self._newest_stamp(table.changed)
        cursor = STAMP_TYPES[reading.cursor[0]](reading.cursor[1]) if reading.cursor else None
        if cursor is None or type(cursor) is not type(newest):
            self.everything |= newest is not None
        else:
            newer = table.survey((table.changed.column > literal(cursor)) & scope)
            self._survey_all |= newer.has_odd_values or newer.no_time > 0
            ties = self._ties((table.changed.column == literal(cursor)) & scope, last_block, series, models)
            moved = {block for block in ties.keys() | reading.ties.keys() if ties.get(block) != reading.ties.get(block)}
            self._stamped = {
                block for block in moved | newer.blocks.keys() if last_block is None or block <= last_block
            }
            reading.ties = ties
        if newest is None or type(newest).__name__ not in STAMP_TYPES:
            reading.cursor, reading.ties = None, {}
        elif newest != cursor:
            reading.cursor = (type(newest).__name__, str(newest))
            reading.ties = self._ties((table.changed.column == literal(newest)) & scope, last_block, series, models)

    def audit(self, every: timedelta, rows_of_both_sides: int) -> None:
        """Takes a slice so large that, at this pace of ticks, every row is read within `every`."""
        reading, blocks = self.reading, sorted(self.marks)
        elapsed = max(self.now.timestamp() - reading.audited_at, 0)
        reading.audited_at = self.now.timestamp()
        share = 1.1 * elapsed / max(every.total_seconds() - elapsed, 1e-9)
        if self.everything or share >= 1:
            self.everything, reading.audit_next = True, None
            return
        budget = max(AUDIT_ROWS / rows_of_both_sides, share) * sum(mark.rows for mark in self.marks.values())
        while budget > 0:
            first = reading.audit_next
            position = 0 if first is None else bisect_left(blocks, first)
            while position < len(blocks) and budget > 0:
                budget -= max(self.marks[blocks[position]].rows, 1)
                position += 1
            reading.audit_next = blocks[position] if position < len(blocks) else None
            self.spans.append((first, None if reading.audit_next is None else reading.audit_next - 1))
            if reading.audit_next is None:
                # Once a round: no range finds a NULL or an odd spelling.
                if (unusable := self.table.count_unusable_times()) is None:
                    self._survey_all = True
                else:
                    reading.no_time = unusable

    def plan(self) -> Plan:
        spans = [(None, None)] if self.everything else self.spans
        stamped, recounted = self._stamped, set()
        survey = None if self._survey_all or self.everything else self._survey([*spans, *_runs(stamped)])
        if survey is None or survey.has_odd_values:
            survey = self.table.survey(true())
            self.reading.no_time, self.reading.odd_times = survey.no_time, survey.has_odd_values
            stored = {block: mark.rows // self.table.forecasts_per_row for block, mark in self.marks.items()}
            found = {block: extent.rows for block, extent in survey.blocks.items()}
            recounted = {block for block, _ in stored.items() ^ found.items()}
        return Plan(survey, lambda block: block in stamped or block in recounted or _inside(block, spans))

    def _survey(self, spans: list[Span]) -> Survey:
        return self.table.survey(*(self.table.around(*span) for span in _merged(spans)))

    def _newest_stamp(self, changed: Field) -> Any:
        newest = self.table.greatest(changed, true())
        if newest is None:  # as it is for `infinity`
            newest = self.table.greatest(changed, self.table.session.readable(changed).is_not(None))
        spelling = times.spelling(newest)
        tomorrow = self.now.astimezone(UTC) + timedelta(days=2)
        # One stamp far in the future must not hide all later changes.
        if spelling in times.MOMENTS and times.stamp_order(newest, self.table.side) > tomorrow.timestamp():
            return self.table.greatest(
                changed, changed.column < literal(times.DAY_STARTS[str(spelling)](tomorrow.date()))
            )
        return newest

    def _ties(self, tied: Condition, last_block: int | None, series: Names, models: Names) -> dict[int, int]:
        count = self.table.count(tied, COUNTED_TIES + 1)
        if not 0 < count <= COUNTED_TIES:
            return {}
        survey = self.table.survey(tied)
        extents = survey.chunks(lambda block: last_block is None or block <= last_block, SMALL_TABLE)
        if count > COMPARED_TIES:
            return {block: survey.blocks[block].rows for extent in extents for block in extent.blocks}
        marks = (self.table.read(extent, series, models, tied)[1] for extent in extents)
        return {block: mark.fingerprint ^ mark.rows for chunk in marks for block, mark in chunk.items()}


def _inside(block: int, spans: Iterable[Span]) -> bool:
    return any((first is None or first <= block) and (last is None or block <= last) for first, last in spans)


def _merged(spans: list[Span]) -> list[Span]:
    """So far apart that no row lies around two of them."""
    merged: list[Span] = []
    for first, last in sorted(spans, key=lambda span: -inf if span[0] is None else span[0]):
        if not merged or (first is not None and (end := merged[-1][1]) is not None and first > end + APART):
            merged.append((first, last))
        else:
            start, end = merged[-1]
            merged[-1] = start, None if end is None or last is None else max(end, last)
    return merged


def _runs(blocks: set[int], most: int = 50) -> list[Span]:
    firsts = sorted(block for block in blocks if block - 1 not in blocks)
    lasts = sorted(block for block in blocks if block + 1 not in blocks)
    return list(zip(firsts, lasts, strict=True)) if len(firsts) <= most else [(firsts[0], lasts[-1])]
