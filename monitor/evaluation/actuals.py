"""Looks up past actuals and MASE scales, a page of periods at a time, so that memory does not follow the history."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monitor.evaluation import codec
from monitor.evaluation.groups import renumber
from monitor.evaluation.ledger import Shelf
from monitor.periods import Calendar, Floats, Ints

CACHE_BYTES = 48_000_000


@dataclass
class Actuals:
    """Reads "actuals" (period, series and value, per block) and "scales" (running totals at each page's end)."""

    shelf: Shelf
    calendar: Calendar
    season: int
    missing_is_zero: bool
    blocks: Sequence[int]  # those with rows, ascending
    series_count: int
    through: int  # the newest period that may be scored
    _cache: dict[tuple[str, int], Floats] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.page_size = 96 if self.calendar.step else 16
        edges = [self.calendar.first_period(block + end) - end for block in self.blocks for end in (0, 1)]
        pages = {period // self.page_size for period in edges}
        pages |= {(first + last) // 2 // self.page_size for first, last in zip(edges[::2], edges[1::2], strict=True)}
        end = self.through // self.page_size
        self.first_page = min(pages, default=end)
        self.totalled = range(self.first_page, end) if self.missing_is_zero else sorted(p for p in pages if p < end)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def values(self, periods: Ints, series: Ints) -> Floats:
        """NaN where there is none."""
        return self._look_up(self._values, periods, series)

    def scales(self, periods: Ints, series: Ints) -> Floats:
        """The mean absolute seasonal change up to and including each period."""
        return self._look_up(self._scales, np.minimum(periods, self.through), series)

    def totals_from(self, period: int) -> Iterator[tuple[int, bytes]]:
        """The running totals that a change at `period` outdates. Store each before taking the next."""
        for page in self.totalled[bisect_left(self.totalled, period // self.page_size) :]:
            sums, counts = self._running(page)
            started = np.maximum(self._totals_before(page)[2], self._stored(page)[1].any(axis=0))
            yield page, codec.pack(np.stack([sums[-1], counts[-1], started]))

    def _look_up(self, page_of: Callable[[int], Floats], periods: Ints, series: Ints) -> Floats:
        distinct, position = renumber(periods)
        found: Floats = self._rows(page_of, distinct).ravel()[position * self.series_count + series]
        return found

    def _rows(self, page_of: Callable[[int], Floats], periods: Ints) -> Floats:
        rows = np.full((len(periods), self.series_count), np.nan)
        pages, starts = np.unique(periods // self.page_size, return_index=True)
        for page, start, end in zip(pages.tolist(), starts, [*starts[1:], len(periods)], strict=False):
            if page >= self.first_page:
                rows[start:end] = page_of(page)[periods[start:end] % self.page_size]
        return rows

    def _values(self, page: int) -> Floats:
        def compute() -> Floats:
            values, has_row = self._stored(page)
            if self.missing_is_zero:
                started = np.maximum(self._totals_before(page)[2], np.maximum.accumulate(has_row))
                values = np.where(started > has_row, 0.0, values)
            return np.asarray(values)

        return self._cached("values", page, compute)

    def _scales(self, page: int) -> Floats:
        with np.errstate(invalid="ignore"):
            return self._cached("scales", page, lambda: np.divide(*self._running(page)))

    def _running(self, page: int) -> tuple[Floats, Floats]:
        periods = np.arange(self.page_size) + page * self.page_size
        change = np.abs(self._values(page) - self._rows(self._values, periods - self.season))
        known = ~np.isnan(change)
        sums, counts = np.where(known, change, 0.0), known.astype(np.float64)
        before = self._totals_before(page)
        sums[0] += before[0]
        counts[0] += before[1]
        return sums.cumsum(axis=0), counts.cumsum(axis=0)

    def _totals_before(self, page: int) -> Floats:
        """Per series: the sum of changes, their count, and whether it has had a row."""
        totals = np.zeros((3, self.series_count))
        position = bisect_left(self.totalled, page)
        for _, data in self.shelf.read("scales", self.totalled[max(position - 1, 0) : position]):
            stored = codec.unpack(data)
            totals[:, : stored.shape[1]] = stored
        return totals

    def _stored(self, page: int) -> Floats:
        """Two layers by period and series: the value, and whether there is a row."""

        def compute() -> Floats:
            layers = np.zeros((2, self.page_size, self.series_count))
            layers[0] = np.nan
            first = page * self.page_size
            ends = [self.calendar.block_of_period(period) for period in (first, first + self.page_size - 1)]
            blocks = self.blocks[bisect_left(self.blocks, ends[0]) : bisect_left(self.blocks, ends[1] + 1)]
            if stored := [codec.unpack(data) for _, data in self.shelf.read("actuals", blocks)]:
                rows = np.concatenate(stored, axis=1)
                period, series, value = rows[:, (rows[0] >= first) & (rows[0] < first + self.page_size)]
                place = (period.astype(np.int64) - first) * self.series_count + series.astype(np.int64)
                layers[0].ravel()[place], layers[1].ravel()[place] = value, 1.0
            return layers

        return self._cached("stored", page, compute)

    def _cached(self, kind: str, page: int, compute: Callable[[], Floats]) -> Floats:
        # Threads share this without a lock: at worst two of them compute the same page.
        cache = self._cache
        result = cache.pop((kind, page), None)
        cache[kind, page] = result = compute() if result is None else result
        room = max(10, CACHE_BYTES // (8 * self.page_size * max(self.series_count, 1)))
        if len(cache) > room:
            for oldest in list(cache)[:-room]:
                cache.pop(oldest, None)
        return result
