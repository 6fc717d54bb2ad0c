"""Brings a monitor's sums up to date with its source, by replacing those of every block that changed."""

from collections.abc import Callable
from datetime import timedelta
from math import inf

from monitor import limits
from monitor.errors import MonitorError
from monitor.evaluation import codec
from monitor.evaluation.actuals import Actuals
from monitor.periods import day_number
from monitor.pipeline.reader import Reader
from monitor.settings.monitor import Monitor
from monitor.source import sanity
from monitor.source.changes import Changes
from monitor.source.files import signature
from monitor.source.quantiles import LevelsChanged
from monitor.source.table import SourceTable
from monitor.store.state import SIDES


class Refresh:
    def __init__(
        self,
        monitor: Monitor,
        reader: Reader,
        audit_every: timedelta,
        on_stage: Callable[[set[int], int], None] = lambda *_: None,
    ) -> None:
        """While rows are still being read, `on_stage` is given `rescored` and the last block whose sums are final."""
        self.monitor, self.reader, self.audit_every, self.on_stage = monitor, reader, audit_every, on_stage
        self.state, self.draft, self.now, self.context = reader.state, reader.draft, reader.now, reader.context
        self.rescored: set[int] = set()  # the blocks whose sums changed or went
        self._scored, self._rolled_up = self.state.ledger.between(), -inf

    def is_needless(self) -> bool:
        """Files cost a whole reading each time, so they are left alone until they or the clock bring news."""
        progress, files = self.state.progress, (self.monitor.forecasts.file, self.monitor.actuals.file)
        same = (
            file and signature(file) == getattr(progress, side).signature
            for side, file in zip(SIDES, files, strict=True)
        )
        return all(same) and progress.through == self._newest_scorable() and len(self.state.ledger.blocks) > 0

    def run(self, forecasts: SourceTable, actuals: SourceTable) -> None:
        for table in (forecasts, actuals):
            if table.is_empty:
                raise MonitorError(
                    f"There are no {table.label}: the table is empty, or `where` matches no row. "
                    "That is taken for an outage, and the figures stay as they were."
                )
        state, progress = self.state, self.state.progress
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
        changed = self.reader.read(forecasts, changes.plan(), rescore, self._roll_up)
        if changed:
            sanity.check_forecasts(self.monitor, state.marks["forecasts"])
        if is_first and self.monitor.baseline:
            sanity.check_baseline(self.monitor.baseline, self.context.models.names)
        # A new level shows in the rows that are read. One can only have gone with rows that were read before.
        if progress.quantiles and self.reader.lost_rows and forecasts.find_quantiles() != progress.quantiles:
            raise LevelsChanged
        self._roll_up(changed)

    def _roll_up(self, changed: set[int], last: int | None = None) -> None:
        """`last` is the newest block that this tick has finished with; None once that is all."""
        self.state.put_names(self.draft, "models", self.context.models.names)
        ledger = self.state.ledger
        self.rescored = changed.intersection(self._scored + ledger.between())
        if not self.rescored or (last is not None and not len(ledger.blocks)):
            return
        after, self._rolled_up = self._rolled_up, inf if last is None else min(last, int(ledger.blocks[-1]) - 1)
        # A newer block completes the runs of the one that was newest.
        for kind, run, cells in ledger.rollups([*self.rescored, *self._scored[-1:]], after, self._rolled_up):
            if kind.startswith("series"):
                limits.enforce(
                    len(cells), limits.STREAMS, "pairings of model and series", "Split the monitor with `where`."
                )
            self.draft.put(kind, run, codec.pack_cells(cells) if len(cells) else None)
        if last is not None:
            self.on_stage(self.rescored, int(self._rolled_up))

    def _read_actuals(self, table: SourceTable) -> range:
        """Gives the blocks to score again, whether or not their forecasts changed."""
        state, progress, calendar = self.state, self.state.progress, self.monitor.calendar
        changes = self._changes(table)
        changes.follow_cursor(None, self.context.series, self.context.models)
        changes.spans.append((self._window_start(), None))
        changed = self.reader.read(table, changes.plan(), range(0))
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
            # The page that held the newest period had no totals yet, even if that period was its last.
            for page, data in self.context.actuals.totals_from(min(first, *ends)):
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

    def _changes(self, table: SourceTable) -> Changes:
        changes = Changes(table, getattr(self.state.progress, table.label), self.state.marks[table.label], self.now)
        changes.audit(self.audit_every, sum(self.state.total(side, "rows") for side in SIDES))
        return changes
