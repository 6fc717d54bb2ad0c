"""A monitor's scored history, as detectors and views read it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import Literal, Protocol

import numpy as np

from monitor.evaluation import codec
from monitor.evaluation.cells import Cells, concat, total
from monitor.periods import Calendar

# What a table's `item` is. "model" has none; nor has "shared", which holds the pairs that all a block's models have.
Kind = Literal["series", "horizon", "hour", "model", "shared"]
KINDS: tuple[Kind, ...] = ("series", "horizon", "hour", "model", "shared")

# Whole runs of this many blocks are also stored merged, so that any range is the sum of a few tables.
SPANS = (512, 64, 8)
ROLLED_UP: tuple[Kind, ...] = ("series", "horizon", "hour")


class Shelf(Protocol):
    def read(self, kind: str, keys: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        """What is stored under these ascending keys, in order; absent keys are skipped."""


class Ledger:
    def __init__(
        self,
        shelf: Shelf,
        calendar: Calendar,
        levels: tuple[float, ...],
        blocks: Sequence[int],
        models: Sequence[str],
        series: Sequence[str],
    ) -> None:
        self.shelf, self.calendar, self.levels = shelf, calendar, levels
        self.blocks = np.array(blocks, dtype=np.int64)  # those with pairs, ascending
        # Names by number. Numbers follow arrival, and a name may have no rows left.
        self.models, self.series = models, series

    def between(self, first: int | None = None, last: int | None = None) -> list[int]:
        """The blocks with pairs in an inclusive range."""
        start = None if first is None else np.searchsorted(self.blocks, first)
        end = None if last is None else np.searchsorted(self.blocks, last, side="right")
        blocks: list[int] = self.blocks[start:end].tolist()
        return blocks

    def each(self, kind: Kind, first: int | None = None, last: int | None = None) -> Iterator[tuple[int, Cells]]:
        """Each block's table, oldest first. Its cells are in no promised order."""
        return self._read(kind, self.between(first, last))

    def table(self, kind: Kind, first: int | None = None, last: int | None = None) -> Cells:
        """All the blocks' cells in one table: for the small kinds, or short ranges."""
        return concat(self.levels, [cells for _, cells in self.each(kind, first, last)])

    def total(self, kind: Kind, first: int | None = None, last: int | None = None) -> Cells:
        """The range merged, and sorted by model and item."""
        spans = SPANS if kind in ROLLED_UP else ()
        return total(self.levels, self._cover(kind, first, last, spans), "model", "item")

    def rollups(
        self, stale: Collection[int], after: float = -inf, until: float = inf
    ) -> Iterator[tuple[str, int, Cells]]:
        """The merged runs that hold `stale` blocks and end in a range. Store each before taking the next."""
        for position, span in reversed(list(enumerate(SPANS))):
            for run in sorted({block // span for block in stale}):
                first, last = run * span, run * span + span - 1
                for kind in ROLLED_UP if after < last <= until else ():
                    parts = self._cover(kind, first, last, SPANS[position + 1 :]) if self._closed(last) else ()
                    yield f"{kind}/{span}", run, total(self.levels, parts, "model", "item")

    def _closed(self, block: int) -> bool:
        """Whether a later block has pairs. The newest block changes often, so no merged run holds it."""
        return bool(len(self.blocks)) and block < self.blocks[-1]

    def _cover(self, kind: Kind, first: int | None, last: int | None, spans: Sequence[int]) -> Iterator[Cells]:
        rest = np.array(self.between(first, last), dtype=np.int64)
        for span in spans if len(rest) else ():
            start = rest // span * span
            whole = start + span - 1 <= min(self.blocks[-1] - 1, self.blocks[-1] if last is None else last)
            if first is not None:
                whole &= start >= first
            yield from (cells for _, cells in self._read(f"{kind}/{span}", np.unique(rest[whole] // span).tolist()))
            rest = rest[~whole]
        yield from (cells for _, cells in self._read(kind, rest.tolist()))

    def _read(self, kind: str, keys: list[int]) -> Iterator[tuple[int, Cells]]:
        for key, data in self.shelf.read(kind, keys):
            yield key, codec.unpack_cells(self.levels, data)


class MemoryShelf:
    def __init__(self, content: Mapping[tuple[str, int], bytes]) -> None:
        self.content = content

    def read(self, kind: str, keys: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        return ((key, self.content[kind, key]) for key in keys if (kind, key) in self.content)
