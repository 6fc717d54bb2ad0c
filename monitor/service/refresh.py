"""Brings a monitor's sums up to date with its source, by replacing those of every block that changed."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from heapq import nlargest

import numpy as np

from monitor import limits
from monitor.errors import MonitorError
from monitor.periods import Ints, day_number
from monitor.scoring import codec, sanity
from monitor.scoring.actuals import Actuals
from monitor.scoring.ledger import KINDS, SPANS
from monitor.scoring.names import Names
from monitor.scoring.quantiles import LevelsChanged
from monitor.service.cluster import on_cluster
from monitor.service.work import MISSES, Context, Miss, Outcome, Task, in_threads, process
from monitor.settings.monitor import Monitor
from monitor.source.changes import Changes
from monitor.source.table import Table
from monitor.store.blobs import Writable
from monitor.store.state import State

CHUNK_ROWS = 300_000
# Without an index each chunk costs a scan of the whole table, so there are few of them for as long as memory allows.
SCANS, LARGEST_CHUNK_ROWS = 12, 1_500_000
# While the next rows are read, the sums of each so many are rolled up and handed on.
STAGE_ROWS = 500_000
# Called with the side, the rows read so far and the rows to read. It may raise, to stop the tick.
OnProgress = Callable[[str, int, int], None]


@dataclass
class Refresh:
    monitor: Monitor
    state: State
    draft: Writable
    now: datetime
    audit_every: timedelta
    on_progress: OnProgress
    on_stage: Callable[[set[int], int], None] = lambda *_: None  # given `rescored`, and the last block that is final
    scheduler: str | None = None
    rows_read: int = 0
    _lost_rows: bool = False
    rescored: set[int] = field(default_factory=set)  # the blocks whose sums changed or went
    examples: dict[tuple[str, str], str] = field(default_factory=dict)  # by side and reason
    misses: list[Miss] = field(default_factory=list)  # the largest
    series_seen: dict[str, Ints] = field(default_factory=dict)  # by side

    def run(self, forecasts: Table, actuals: Table) -> None:
        for table in (forecasts, actuals):
            if table.is_empty:
                raise MonitorError(
                    f"There are no {table.label}: the table is empty, or `where` matches no row. "
                    "That is taken for an outage, and the figures stay as they were."
                )
        state, progress = self.state, self.state.progress
        self.context = Context(Names("series", state.names["series"]), Names("models", state.names["models"]))
        self._scored = state.ledger.blocks.tolist()
        is_first = not state.marks["forecasts"]
        if self.monitor.forecasts.quantile:
            forecasts.quantiles = progress.quantiles = progress.quantiles or forecasts.find_quantiles()
            progress.levels = progress.quantiles.levels
            sanity.check_levels(self.monitor, progress.levels)
        rescore = self._read_actuals(actuals)

        changes = self._changes(forecasts)
        last_block = None if progress.through is None else progress.calendar.block_of_period(progress.through)
        changes.follow_cursor(last_block, self.context.series, self.context.models)
        if last_block is not None and not self.monitor.forecasts.changed:
            changes.spans.append((self._window_start(), last_block))
        if rescore:
            changes.spans.append((rescore[0], rescore[-1]))
        changed = self._read(forecasts, changes, rescore)
        if changed:
            sanity.check_forecasts(self.monitor, state.marks["forecasts"])
        if is_first and self.monitor.baseline:
            sanity.check_baseline(self.monitor.baseline, self.context.models.names)
        # A new level shows in the rows that are read. One can only have gone with rows that were read before.
        if progress.quantiles and self._lost_rows and forecasts.find_quantiles() != progress.quantiles:
            raise LevelsChanged
        self._roll_up(changed)

    def _roll_up(self, changed: set[int]) -> None:
        self.state.put_names(self.draft, "models", self.context.models.names)
        ledger, before = self.state.ledger, self._scored
        self._scored = ledger.blocks.tolist()
        if not (stale := changed.intersection(before + self._scored) - self.rescored):
            return
        self.rescored |= stale
        for kind, run, cells in ledger.rollups(stale, before[-1] if before else None):
            if kind.startswith("series"):
                limits.enforce(
                    len(cells), limits.STREAMS, "pairings of model and series", "Split the monitor with `where`."
                )
            self.draft.put(kind, run, codec.pack_cells(cells) if len(cells) else None)

    def _read_actuals(self, table: Table) -> range:
        """Gives the blocks to score again, whether or not their forecasts changed."""
        state, progress, calendar = self.state, self.state.progress, self.monitor.calendar
        changes = self._changes(table)
        changes.follow_cursor(None, self.context.series, self.context.models)
        changes.spans.append((self._window_start(), None))
        changed = self._read(table, changes, range(0))
        marks = state.marks["actuals"]
        if changed:
            sanity.check_actuals(self.monitor, marks)
        state.put_names(self.draft, "series", self.context.series.names)

        before, through = progress.through, self._newest_scorable()
        progress.through = through
        ends = [period for period in (before, through) if period is not None]
        if not ends:
            return range(0)
        # An actual is part of every later MASE scale.
        starts = [calendar.first_period(block) for block in changed]
        if before != through:
            starts.append(min(ends) + 1 if len(ends) == 2 else calendar.first_period(min(marks.keys() | changed)))
        first = min(starts, default=max(ends) + 1)
        if through is not None:
            season, zero = self.monitor.season_periods, self.monitor.actuals.missing == "zero"
            count = len(self.context.series.names)
            self.context.actuals = Actuals(self.draft, calendar, season, zero, sorted(marks), count, through)
            for page, data in self.context.actuals.totals_from(first):
                self.draft.put("scales", page, data)
        if first > max(ends):
            return range(0)
        # A forecast made after its own period has later actuals in its scale.
        backwards = min((mark.shortest_horizon for mark in state.marks["forecasts"].values()), default=0)
        oldest = calendar.first_period(min(marks.keys() | changed))
        return range(calendar.block_of_period(max(first + backwards, oldest)), calendar.block_of_period(max(ends)) + 1)

    def _newest_scorable(self) -> int | None:
        """The newest period that has ended and settled, and that the actuals have reached."""
        calendar, side = self.monitor.calendar, self.monitor.actuals
        today = calendar.block_at(self.now)
        begun = [(block, mark) for block, mark in self.state.marks["actuals"].items() if mark.usable and block <= today]
        if not begun:
            return None
        block, mark = max(begun)
        unfinished = side.combine is not None and mark.newest_day < day_number(calendar.last_day(block))
        return min(mark.newest_period - unfinished, calendar.period_at(self.now - side.settle) - 1)

    def _window_start(self) -> int | None:
        blocks = self.state.ledger.blocks
        return int(blocks[-1]) - self.monitor.window_blocks[-1] + 1 if len(blocks) else None

    def _changes(self, table: Table) -> Changes:
        changes = Changes(table, getattr(self.state.progress, table.label), self.state.marks[table.label], self.now)
        changes.audit(self.audit_every)
        return changes

    def _read(self, table: Table, changes: Changes, rescore: range) -> set[int]:
        """Gives the blocks that changed."""
        plan, marks = changes.plan(), self.state.marks[table.label]
        if plan.survey.no_time:
            self.examples[table.label, "no_time"] = f"{table.side.time}={plan.survey.no_time_example!r}".replace(
                "=None", "=NULL"
            )
        kinds = ("actuals",) if table.label == "actuals" else KINDS
        most_rows = CHUNK_ROWS
        rows = sum(extent.rows for block, extent in plan.survey.blocks.items() if plan.wanted(block))
        if rows > SCANS * CHUNK_ROWS and not table.is_indexed(table.time):
            most_rows = min(rows // SCANS, LARGEST_CHUNK_ROWS)
        tasks = [
            Task(extent, {block: marks[block] for block in extent.blocks if block in marks and block not in rescore})
            for extent in plan.survey.chunks(plan.wanted, most_rows // table.forecasts_per_row)
        ]
        changed = {block for block in marks if block not in plan.survey.blocks and plan.wanted(block)}

        def replace(block: int, outcome: Outcome) -> None:
            old = marks.pop(block, None)
            mark = outcome.marks.get(block)
            if old and table.quantiles and (not mark or (mark.rows <= old.rows and not mark.same_rows(old))):
                self._lost_rows = True
            if mark:
                marks[block] = mark._replace(arrived=old.arrived if old and old.usable else int(self.now.timestamp()))
            for kind in kinds:
                if (data := outcome.blobs.get((kind, block))) or old:
                    self.draft.put(kind, block, data)

        for block in changed:
            replace(block, Outcome([], {}))
        seen = np.zeros(limits.SERIES, dtype=bool)
        staged, staged_block = 0, tasks[0].extent.blocks[0] if tasks else 0
        done, total = 0, sum(task.extent.rows for task in tasks)
        if self.scheduler and tasks and not table.side.file:
            outcomes = on_cluster(self.scheduler, table, tasks, self.context)
        else:
            outcomes = in_threads(partial(process, table, context=self.context), tasks)
        with closing(outcomes):
            for task, outcome in zip(tasks, outcomes, strict=True):
                for block in outcome.blocks:
                    replace(block, outcome)
                changed.update(outcome.blocks)
                self.examples = {(table.label, why): row for why, row in outcome.examples.items()} | self.examples
                self.misses = nlargest(MISSES, self.misses + outcome.misses)
                seen[outcome.series] = True
                done += task.extent.rows
                self.on_progress(table.label, done, total)
                last = task.extent.blocks[-1]
                if (
                    table.label == "forecasts"
                    and staged + STAGE_ROWS <= done < total
                    and last - staged_block >= SPANS[-1]
                ):
                    staged, staged_block = done, last
                    self._roll_up(changed)
                    if self.rescored:
                        self.on_stage(self.rescored, last)
        self.rows_read += total
        self.series_seen[table.label] = np.flatnonzero(seen[: len(self.context.series.names)])
        if changed:
            self.state.put_marks(self.draft, table.label)
        return changed
