"""The mergeable sums that every metric is computed from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from monitor.evaluation.groups import Groups
from monitor.periods import Bools, Floats, Ints

# `item` is the series, the horizon or the hour, by the kind of table; it is 0 in a table by model alone.
KEYS = ("block", "model", "item")
NO_HORIZON = -(2**31)

# With e = forecast - actual and y = actual, over the pairs of a cell:
ADDED = (
    "pairs",
    "too_high",
    "too_low",
    "error",
    "abs_error",
    "squared_error",
    "abs_actual",
    "zero_actuals",
    "percent_error",  # abs(e / y), where y is not 0
    "symmetric_error",
    "scaled_pairs",  # pairs whose series has a MASE scale
    "scaled_error",
    "error_beside_naive",  # abs e, where there is a naive forecast
    "naive_error",
    "error_beside_baseline",  # abs e, where the baseline model made the same forecast
    "baseline_error",
    "wis_pairs",
    "wis",
    # These three count each series and period once, however many origins forecast it. They are 0 by horizon.
    "periods",
    "period_error",
    "period_actual",
)
PER_INTERVAL = ("intervals", "covered", "below", "width", "pinball")  # below: from the forecast to the lower bound
GREATEST = ("largest_miss", "last_series", "minus_first_series")
# The mean of y is `actual_anchor + actual_offset`. The anchor is one of the actuals, so no digits are lost near 1e9.
MOMENTS = ("actual_anchor", "actual_offset", "actual_squares")


def level_label(level: float) -> str:
    return f"{level:g}"


@cache
def layout(levels: tuple[float, ...]) -> dict[str, int]:
    """The row of each column in a table's matrix."""
    intervals = [f"{name}_{level_label(level)}" for level in levels for name in PER_INTERVAL]
    return {name: row for row, name in enumerate((*KEYS, *GREATEST, *MOMENTS, *ADDED, *intervals))}


@dataclass(frozen=True)
class Cells:
    """A table of sums: one row of `data` per column name, one column of `data` per cell."""

    levels: tuple[float, ...]
    data: Floats

    @classmethod
    def zeros(cls, levels: tuple[float, ...], count: int = 0) -> Self:
        return cls(levels, np.zeros((len(layout(levels)), count)))

    def __len__(self) -> int:
        return int(self.data.shape[1])

    def __getitem__(self, name: str) -> Floats:
        column: Floats = self.data[layout(self.levels)[name]]
        return column

    def __setitem__(self, name: str, values: Floats | Ints | float) -> None:
        self.data[layout(self.levels)[name]] = values

    def columns(self) -> dict[str, Floats]:
        return dict(zip(layout(self.levels), self.data, strict=True))

    def ints(self, name: str) -> Ints:
        return self[name].astype(np.int64)

    def take(self, which: Bools | Ints | slice) -> "Cells":
        return Cells(self.levels, self.data[:, which])

    def by(self, *keys: str) -> "Cells":
        """Merges the cells that agree in `keys`, sorted by them. The other keys become 0."""
        return merge(self.levels, self.columns(), {key: self.ints(key) for key in keys})

    def blocks(self) -> Iterable[tuple[int, "Cells"]]:
        """Splits a table that is sorted by block."""
        numbers, starts = np.unique(self["block"], return_index=True)
        for number, start, end in zip(numbers, starts, [*starts[1:], len(self)], strict=False):
            yield int(number), self.take(slice(start, end))


def merge(
    levels: tuple[float, ...], sums: dict[str, Floats], keys: dict[str, Ints], groups: Groups | None = None
) -> Cells:
    """Merges rows into cells. A sum that is not given is 0, except that each row is one pair."""
    groups = groups or Groups(*keys.values())
    cells = Cells.zeros(levels, groups.count)
    for name, column in keys.items():
        cells[name] = column[groups.member]
    if "pairs" not in sums:
        cells["pairs"] = groups.sizes
    summed: dict[int, str] = {}  # two sums are often of the very same array
    for name, values in sums.items():
        if name in GREATEST:
            cells[name] = groups.max(values)
        elif name not in KEYS and name not in MOMENTS:
            twin = summed.setdefault(id(values), name)
            cells[name] = groups.sum(values) if twin == name else cells[twin]

    # Chan, Golub and LeVeque's update, about an anchor.
    cells["actual_anchor"] = sums["actual_anchor"][groups.member]
    distance = sums["actual_anchor"] - cells["actual_anchor"][groups.index] + sums.get("actual_offset", 0.0)
    if distance.any():
        weight = sums.get("pairs", 1.0)
        cells["actual_offset"] = groups.sum(weight * distance) / cells["pairs"]
        distance -= cells["actual_offset"][groups.index]
        cells["actual_squares"] = groups.sum(weight * distance**2)
    if "actual_squares" in sums:
        cells["actual_squares"] += groups.sum(sums["actual_squares"])
    return cells


def concat(levels: tuple[float, ...], tables: Sequence[Cells]) -> Cells:
    if len(tables) == 1:
        return tables[0]
    return Cells(levels, np.concatenate([table.data for table in (Cells.zeros(levels), *tables)], axis=1))


def total(levels: tuple[float, ...], tables: Iterable[Cells], *keys: str) -> Cells:
    """Merges any number of tables, holding few of them at once."""
    held: list[Cells] = []
    size, room = 0, 100_000
    for table in tables:
        held.append(table)
        size += len(table)
        if size > room:
            held = [concat(levels, held).by(*keys)]
            size = len(held[0])
            room = max(room, 3 * size)
    return concat(levels, held).by(*keys)
