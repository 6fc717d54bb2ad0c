"""Rows from either side, as columns, with a count of what has been left out of them."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.evaluation.groups import renumber
from monitor.periods import Bools, Floats, Ints
from monitor.source.names import Names

REASONS = {
    "no_time": "no usable time",
    "no_origin": "no usable origin or horizon",
    "bad_value": "a value that is empty, infinite or not a number",
    "horizon": "a horizon outside `horizons`",
    "no_level": "a quantile level that is unreadable, has no partner, or whose forecast has no median",
    "repeat": "a repeat of another row, or an older version of it",
    "conflict": "differing values for one key, and no `changed` to choose by",
    "bad_interval": "a missing or crossed bound (scored, but not as an interval)",
    "no_actual": "no actual",
}


class Mark(NamedTuple):
    """What one block of one side held when it was last read. This is part of the state's format."""

    rows: int = 0
    fingerprint: int = 0
    usable: int = 0
    no_origin: int = 0
    bad_value: int = 0
    horizon: int = 0
    no_level: int = 0
    repeat: int = 0
    conflict: int = 0
    bad_interval: int = 0
    conflicting_keys: int = 0
    finer_keys: int = 0  # keys with rows at several times within their period
    shortest_horizon: int = 0
    newest_period: int = 0
    newest_day: int = 0
    stride: int = 0  # the greatest common divisor of the gaps between its periods
    # Not from the rows alone, and so not compared:
    pairs: int = 0
    no_actual: int = 0
    arrived: int = 0  # when the block was first seen, in seconds

    def same_rows(self, other: "Mark | None") -> bool:
        return other is not None and self[:-3] == other[:-3]


@dataclass
class Rows:
    """Columns by role: block, period, instant, series and value; for forecasts also model, origin and horizon."""

    columns: dict[str, NDArray[Any]]
    counts: dict[str, Counter[int]] = field(default_factory=dict)  # by Mark field, then by block
    # For `check`: given the "row" column's number, this writes the row as the database has it.
    quote: Callable[[int], str] | None = None
    examples: dict[str, str] = field(default_factory=dict)  # the first row counted under each reason

    def __len__(self) -> int:
        return len(self.columns["block"])

    def __getitem__(self, role: str) -> NDArray[Any]:
        return self.columns[role]

    @property
    def value_roles(self) -> list[str]:
        return sorted(role for role in self.columns if role.startswith(("value", "lower_", "upper_")))

    @property
    def intervals(self) -> dict[float, tuple[Floats, Floats]]:
        """Lower and upper bounds by ascending level."""
        labels = sorted((role.removeprefix("lower_") for role in self.columns if role.startswith("lower_")), key=float)
        return {float(label): (self[f"lower_{label}"], self[f"upper_{label}"]) for label in labels}

    def keep(self, which: Bools | Ints) -> None:
        if which.dtype != bool or not which.all():
            self.columns = {role: column[which] for role, column in self.columns.items()}

    def split(self, size: int) -> Iterator["Rows"]:
        """Into runs of whole blocks, each of about `size` rows, with counts of its own."""
        if len(self) > size and (self["block"][1:] < self["block"][:-1]).any():
            self.keep(np.argsort(renumber(self["block"])[1].astype(np.uint32), kind="stable"))
        cuts = np.unique(np.searchsorted(self["block"], self["block"][size::size])).tolist()
        for start, end in pairwise(dict.fromkeys([0, *cuts, len(self)])):
            yield Rows(
                {role: column[start:end] for role, column in self.columns.items()}, {}, self.quote, self.examples
            )

    def count(self, what: str, which: Bools | Ints | slice) -> None:
        blocks, position = renumber(self["block"][which])
        if len(blocks):
            tally = dict(zip(blocks.tolist(), np.bincount(position).tolist(), strict=True))
            self.counts.setdefault(what, Counter()).update(tally)
            if self.quote and what in REASONS:
                self.examples.setdefault(what, self.quote(self["row"][which][0]))

    def leave_out(self, reason: str, which: Bools) -> None:
        if which.any():
            self.count(reason, which)
            self.keep(~which)

    def marks(self, series: Names, models: Names, **more: dict[int, int]) -> dict[int, Mark]:
        """Each block's mark. The fingerprint ignores the rows' order, yet changes when two values swap places."""
        mixed = series.hashes(self["series"])
        parts = [self["period"], *(self[role] for role in self.value_roles)]
        if "model" in self.columns:
            parts += [self["origin"], models.hashes(self["model"])]
        for part in parts:
            mixed ^= part.view(np.uint64)
            mixed ^= mixed >> np.uint64(32)
            mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
        blocks, position = renumber(self["block"])
        sums = np.zeros(len(blocks), dtype=np.uint64)
        np.add.at(sums, position, mixed)
        fields = {"fingerprint": dict(zip(blocks.tolist(), sums.view(np.int64).tolist(), strict=True))}
        fields |= more | self.counts
        return {
            block: Mark(**{name: by_block[block] for name, by_block in fields.items() if block in by_block})
            for block in self.counts.get("rows", ())
        }
