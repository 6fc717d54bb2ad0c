"""Each model's metrics over a window that moves on a block at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import numpy as np

from monitor.evaluation.cells import Cells, concat
from monitor.evaluation.ledger import Kind, Ledger
from monitor.evaluation.metrics import Measures
from monitor.periods import Floats

RATIO = "rmse_mae_ratio"
T = TypeVar("T")
# Called with each block and its cells by series in turn. It gives a metric by model number, NaN where undefined.
Stepper = Callable[[int, Cells], Floats]


class Window(Generic[T]):
    """The sums of the latest `length` blocks, or of all. The first step reads those before it from the ledger."""

    def __init__(
        self, ledger: Ledger, kind: Kind, length: int | None, keep: Callable[[Cells], T], merge: Callable[[list[T]], T]
    ) -> None:
        self.ledger, self.kind, self.length, self.keep, self.merge = ledger, kind, length, keep, merge
        self.held: deque[tuple[int, T]] = deque()

    def step(self, block: int, cells: Cells) -> T:
        if not self.held:
            self.held.extend((number, self.keep(earlier)) for number, earlier in self._before(block))
        self.held.append((block, self.keep(cells)))
        while self.length and self.held[0][0] <= block - self.length:
            self.held.popleft()
        # Added up anew each time: taking a garbage value back out of a running sum would leave its rounding behind.
        merged = self.merge([sums for _, sums in self.held])
        if not self.length:
            self.held = deque([(block, merged)])
        return merged

    def _before(self, block: int) -> Iterator[tuple[int, Cells]]:
        if self.length:
            return self.ledger.each(self.kind, block - self.length + 1, block - 1)
        return iter([(block - 1, self.ledger.total(self.kind, None, block - 1))])


def metric_window(ledger: Ledger, measures: Measures, name: str, length: int | None) -> Stepper:
    if name == RATIO:
        return ratio_window(ledger, length)
    window = model_window(ledger, length)

    def step(block: int, _: Cells) -> Floats:
        cells = window.step(block, ledger.table("model", block, block))
        values = np.full(len(ledger.models), np.nan)
        values[cells.ints("model")] = measures.of(cells)[name]
        return values

    return step


def model_window(ledger: Ledger, length: int | None) -> Window[Cells]:
    return Window(ledger, "model", length, lambda cells: cells, lambda held: concat(ledger.levels, held).by("model"))


def ratio_window(ledger: Ledger, length: int | None) -> Stepper:
    """The one metric that needs each series' own sums. Whole tables of them would be too large to hold and merge."""

    def keep(cells: Cells) -> Floats:
        sums = np.zeros((3, len(ledger.models), len(ledger.series)))
        sums[:, cells.ints("model"), cells.ints("item")] = cells["pairs"], cells["squared_error"], cells["abs_error"]
        return sums

    def merge(held: list[Floats]) -> Floats:
        total = held[0].copy()
        for sums in held[1:]:
            total += sums
        return total

    window = Window(ledger, "series", length, keep, merge)

    def step(block: int, by_series: Cells) -> Floats:
        pairs, squared_error, abs_error = window.step(block, by_series)
        with np.errstate(all="ignore"):
            ratio = np.sqrt(pairs * squared_error).sum(axis=1) / abs_error.sum(axis=1)
        return np.where(np.isfinite(ratio), ratio, np.nan)

    return step
