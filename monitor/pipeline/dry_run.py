"""Scores a monitor without storing anything, and says what happened to its rows."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from monitor.errors import listing
from monitor.evaluation.ledger import MemoryShelf
from monitor.pipeline.diagnosis import date_range, series_seen, unknown_names
from monitor.pipeline.reader import OnProgress, Reader
from monitor.pipeline.refresh import Refresh
from monitor.settings.monitor import Monitor
from monitor.source.connect import open_tables
from monitor.source.indexes import index_advice
from monitor.source.rows import REASONS
from monitor.store.state import SIDES, MonitorState, Progress
from monitor.words import counted

# A miss is extreme when it is this many times the others' MAE, and makes up this share of all squared error.
EXTREME_TIMES, EXTREME_SHARE = 10, 0.05


class Scratch(MemoryShelf):
    """Keeps only what scoring reads back, and the totals by model."""

    content: dict[tuple[str, int], bytes]

    def put(self, kind: str, key: int, data: bytes | None) -> None:
        if data and kind in ("actuals", "scales", "model"):
            self.content[kind, key] = data


class DryRun:
    def __init__(self, name: str, monitor: Monitor, now: datetime, on_progress: OnProgress) -> None:
        scratch = Scratch({})
        self.state = MonitorState(
            name, 1, Progress(scoring="", calendar=monitor.calendar, levels=monitor.levels), scratch
        )
        self.refresh = Refresh(monitor, Reader(self.state, scratch, now, on_progress), timedelta(days=1))
        with open_tables(monitor) as tables:
            for table in tables:
                table.quotes_rows = True
            self.refresh.run(*tables)
            self.advice = [line for table in tables for line in index_advice(table)]
        self.pairs = self.state.total("forecasts", "pairs")

    def lines(self) -> Iterator[str]:
        yield from self.found()
        yield from self.left_out()
        yield from self._one_sided_keys()
        yield from unknown_names(self.refresh)
        yield from self._extremes()
        yield from self.advice

    def found(self) -> Iterator[str]:
        state, refresh, ledger = self.state, self.refresh, self.state.ledger
        for side in SIDES:
            rows = state.total(side, "rows") + getattr(state.progress, side).no_time
            dates = f", {date_range(refresh, side)}" if state.marks[side] else ""
            series = len(refresh.reader.series_seen[side])
            yield f"{side.capitalize()}: {counted(rows, 'row')} of {series:,} series{dates}"
        yield f"Models: {listing(sorted(ledger.models), 10) or 'none'}"
        if ledger.levels:
            yield f"Intervals: {listing(f'{level:g}%' for level in ledger.levels)}"
        if self.pairs:
            first, last = (
                ledger.calendar.first_day(int(ledger.blocks[0])),
                ledger.calendar.last_day(int(ledger.blocks[-1])),
            )
            yield f"Scored: {counted(self.pairs, 'pair')}, {first} to {last}"
        if waiting := state.total("forecasts", "usable") - self.pairs - state.total("forecasts", "no_actual"):
            yield f"Waiting: {counted(waiting, 'forecast')} for periods that have not ended or have no actuals yet"

    def left_out(self) -> Iterator[str]:
        for side, reason, count in self.state.left_out():
            if count:
                verb = "Noted" if reason == "bad_interval" else "Left out"
                yield f"{verb}: {count:,} of the {side}, with {REASONS[reason]}"
                if example := self.refresh.reader.examples.get((side, reason)):
                    yield f"  for example {example}"

    def _one_sided_keys(self) -> Iterator[str]:
        seen = {side: series_seen(self.refresh, side) for side in SIDES}
        only = {side: sorted(seen[side] - seen[other]) for side, other in (SIDES, SIDES[::-1])}
        for side, names in only.items():
            if names:
                yield f"Only in the {side}: {len(names):,} series: {listing(map(repr, names), 5)}"
        alike = {_loosely(name): name for name in seen["actuals"]}
        for name in [name for name in only["forecasts"] if _loosely(name) in alike][:1]:
            yield f"  {name!r} and {alike[_loosely(name)]!r} look alike, but keys must be equal. Use a `query`."

    def _extremes(self) -> Iterator[str]:
        sums = self.state.ledger.total("model")
        squares, errors = sums["squared_error"].sum(), sums["abs_error"].sum()
        for miss in self.refresh.reader.misses:
            mae_of_others = (errors - miss.size) / max(self.pairs - 1, 1)
            if self.pairs > 1 and miss.size > EXTREME_TIMES * mae_of_others and miss.size**2 > EXTREME_SHARE * squares:
                yield (
                    f"Extreme: one pair makes up {miss.size**2 / squares:.0%} of all squared error. "
                    "If it is garbage, correct it or leave it out with `where`."
                )
                yield f"  the actual is {miss.actual:,.15g} for {miss.row}"


def _loosely(name: str) -> str:
    return "/".join(part.strip().casefold().lstrip("0") for part in name.split("/"))
