"""Reads the blocks that a plan wants, and replaces the marks and blobs of those that changed."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from heapq import nlargest

import numpy as np

from monitor import limits
from monitor.evaluation.ledger import KINDS, SPANS
from monitor.periods import Ints
from monitor.pipeline.cluster import on_cluster
from monitor.pipeline.work import MISSES, Context, Miss, Outcome, Task, in_threads, process
from monitor.source.changes import Plan
from monitor.source.names import Names
from monitor.source.table import SourceTable
from monitor.store.blobs import Writable
from monitor.store.state import MonitorState

CHUNK_ROWS = 300_000
# Without an index each chunk costs a scan of the whole table, so there are few of them for as long as memory allows.
SCANS, LARGEST_CHUNK_ROWS = 12, 1_500_000
STAGE_ROWS = 500_000
# Called with the side, the rows read so far and the rows to read. It may raise, to stop the tick.
OnProgress = Callable[[str, int, int], None]


@dataclass
class Reader:
    state: MonitorState
    draft: Writable
    now: datetime
    on_progress: OnProgress
    scheduler: str | None = None
    rows_read: int = 0
    lost_rows: bool = False  # whether some rows that were read before have changed or gone
    examples: dict[tuple[str, str], str] = field(default_factory=dict)  # by side and reason
    misses: list[Miss] = field(default_factory=list)  # the largest
    series_seen: dict[str, Ints] = field(default_factory=dict)  # by side

    def __post_init__(self) -> None:
        self.context = Context(Names("series", self.state.names["series"]), Names("models", self.state.names["models"]))

    def read(
        self,
        table: SourceTable,
        plan: Plan,
        rescore: range,
        on_stage: Callable[[set[int], int], None] = lambda *_: None,
    ) -> set[int]:
        """Gives the blocks that changed. On the way, `on_stage` gets those so far, and the last that is done."""
        side, tasks = table.label, self._tasks(table, plan, rescore)
        if plan.survey.no_time:
            example = plan.survey.no_time_example
            self.examples[side, "no_time"] = f"{table.side.time}={'NULL' if example is None else repr(example)}"
        changed = {block for block in self.state.marks[side] if block not in plan.survey.blocks and plan.wanted(block)}
        self._replace(side, Outcome(list(changed), {}))
        seen, total = np.zeros(limits.SERIES, dtype=bool), sum(task.extent.rows for task in tasks)
        done = unstaged_rows = unstaged_blocks = 0
        with closing(self._outcomes(table, tasks)) as outcomes:
            for task, outcome in zip(tasks, outcomes, strict=True):
                self._replace(side, outcome)
                changed.update(outcome.blocks)
                self.examples = {(side, why): row for why, row in outcome.examples.items()} | self.examples
                self.misses = nlargest(MISSES, self.misses + outcome.misses)
                seen[outcome.series] = True
                done += task.extent.rows
                self.on_progress(side, done, total)
                unstaged_rows += task.extent.rows
                unstaged_blocks += len(task.extent.blocks)
                if unstaged_rows >= STAGE_ROWS and unstaged_blocks >= SPANS[-1] and done < total:
                    unstaged_rows = unstaged_blocks = 0
                    on_stage(changed, task.extent.blocks[-1])
        self.rows_read += total
        self.series_seen[side] = np.flatnonzero(seen[: len(self.context.series.names)])
        if changed:
            self.state.put_marks(self.draft, side)
        return changed

    def _tasks(self, table: SourceTable, plan: Plan, rescore: range) -> list[Task]:
        marks, most_rows = self.state.marks[table.label], CHUNK_ROWS
        rows = sum(extent.rows for block, extent in plan.survey.blocks.items() if plan.wanted(block))
        if rows > SCANS * CHUNK_ROWS and not table.is_indexed(table.time):
            most_rows = min(rows // SCANS, LARGEST_CHUNK_ROWS)
        return [
            Task(extent, {block: marks[block] for block in extent.blocks if block in marks and block not in rescore})
            for extent in plan.survey.chunks(plan.wanted, most_rows // table.forecasts_per_row)
        ]

    def _outcomes(self, table: SourceTable, tasks: list[Task]) -> Generator[Outcome, None, None]:
        if self.scheduler and tasks and not table.side.file:
            return on_cluster(self.scheduler, table, tasks, self.context)
        return in_threads(partial(process, table, context=self.context), tasks)

    def _replace(self, side: str, outcome: Outcome) -> None:
        marks = self.state.marks[side]
        for block in outcome.blocks:
            old, mark = marks.pop(block, None), outcome.marks.get(block)
            if old and side == "forecasts" and (not mark or (mark.rows <= old.rows and not mark.same_rows(old))):
                self.lost_rows = True
            if mark:
                marks[block] = mark._replace(arrived=old.arrived if old and old.usable else int(self.now.timestamp()))
            for kind in ("actuals",) if side == "actuals" else KINDS:
                if (data := outcome.blobs.get((kind, block))) or old:
                    self.draft.put(kind, block, data)
