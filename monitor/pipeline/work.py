"""The unit of work: a range of blocks goes in, and their marks and blobs come out."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from monitor.evaluation import codec
from monitor.evaluation.actuals import Actuals
from monitor.evaluation.matching import match
from monitor.evaluation.pairs import score
from monitor.periods import Ints
from monitor.settings.monitor import Monitor
from monitor.source.names import Names
from monitor.source.rows import Mark, Rows
from monitor.source.survey import Extent
from monitor.source.table import SourceTable

THREADS = 2
SCORED_ROWS = 100_000  # at once, so that the arrays stay in the cache
MISSES = 3


class Miss(NamedTuple):
    size: float
    actual: float
    row: str


@dataclass
class Task:
    extent: Extent
    known: dict[int, Mark]  # the blocks whose blobs still hold if their rows are unchanged


@dataclass
class Outcome:
    """Only the blocks that changed. One without a mark has no rows left."""

    blocks: list[int]
    marks: dict[int, Mark]
    blobs: dict[tuple[str, int], bytes] = field(default_factory=dict)
    # For `check` and error messages, about all the rows read:
    examples: dict[str, str] = field(default_factory=dict)
    misses: list[Miss] = field(default_factory=list)
    series: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))


@dataclass
class Context:
    series: Names
    models: Names
    actuals: Actuals | None = None  # None while nothing can be scored


def process(table: SourceTable, task: Task, context: Context) -> Outcome:
    rows, marks = table.read(task.extent, context.series, context.models)
    changed = [
        block for block in task.extent.blocks if block not in marks or not marks[block].same_rows(task.known.get(block))
    ]
    outcome = Outcome(changed, {block: marks[block] for block in changed if block in marks}, examples=rows.examples)
    outcome.series = np.flatnonzero(np.bincount(rows["series"]))
    if len(changed) < len(task.extent.blocks):
        rows.keep(np.isin(rows["block"], changed))
    if not len(rows):
        return outcome

    if table.label == "actuals":
        rows.keep(np.argsort(rows["block"], kind="stable"))
        blocks, starts = np.unique(rows["block"], return_index=True)
        matrix = np.stack([rows["period"], rows["series"], rows["value"]])
        for block, part in zip(blocks.tolist(), np.split(matrix, starts[1:], axis=1), strict=True):
            outcome.blobs["actuals", block] = codec.pack(part)
    elif context.actuals is not None:
        for some in rows.split(SCORED_ROWS):
            _score(some, context.actuals, table.monitor, context.models.find(table.monitor.baseline), outcome)
    return outcome


def _score(rows: Rows, actuals: Actuals, monitor: Monitor, baseline: int | None, outcome: Outcome) -> None:
    tables = score(match(rows, actuals, monitor), baseline)
    if rows.quote and len(sizes := np.abs(rows["value"] - rows["actual"])):
        largest = np.argpartition(-sizes, min(MISSES, len(sizes) - 1))[:MISSES]
        outcome.misses += [Miss(sizes[i], rows["actual"][i], rows.quote(rows["row"][i])) for i in largest]
    for kind, cells in tables.items():
        outcome.blobs |= {(kind, block): codec.pack_cells(part) for block, part in cells.blocks()}
    by_block = tables["model"].by("block")
    pairs = dict(zip(by_block.ints("block").tolist(), by_block.ints("pairs").tolist(), strict=True))
    for name, counts in (("pairs", pairs), ("no_actual", rows.counts.get("no_actual", {}))):
        for block, count in counts.items():
            outcome.marks[block] = outcome.marks[block]._replace(**{name: count})


def in_threads(work: Callable[[Task], Outcome], tasks: Iterable[Task]) -> Generator[Outcome, None, None]:
    """One thread scores while another waits for the database. Few results wait at once, which bounds memory."""
    with ThreadPoolExecutor(THREADS, "read") as pool:
        waiting: deque[Future[Outcome]] = deque()
        try:
            for task in tasks:
                waiting.append(pool.submit(work, task))
                if len(waiting) > 3 * THREADS:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
