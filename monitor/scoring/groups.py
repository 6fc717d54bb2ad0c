"""Sums over groups of rows, by the cheapest route that the rows' order allows."""

from functools import cached_property

import numpy as np

from monitor.periods import Floats, Ints


def renumber(key: Ints) -> tuple[Ints, Ints]:
    """The distinct keys in order, and each row's position among them."""
    if not len(key):
        return key, key
    low = key.min()
    span = int(key.max() - low) + 1
    if span > 8 * len(key) + 1024:
        return np.unique(key, return_inverse=True)
    shifted = key - low if low else key
    seen = np.zeros(span, dtype=bool)
    seen[shifted] = True
    distinct = np.flatnonzero(seen)
    return distinct + low, shifted if len(distinct) == span else (np.cumsum(seen) - 1)[shifted]


def joint_key(*columns: Ints) -> Ints:
    """One number per row that sorts as the columns do together."""
    key, size = np.zeros(len(columns[0]), dtype=np.int64), 1
    for column in columns if len(key) else ():
        low = int(column.min())
        span = int(column.max()) - low + 1
        if size * span >= 2**62:
            key, column, low = renumber(key)[1], renumber(column)[1], 0
            size = span = len(key)
        if span > 1:
            key *= span
            key += column
            key -= low
            size *= span
    return key


class Groups:
    """The rows that agree in every given column. Groups are numbered in the order of those columns."""

    def __init__(self, *columns: Ints) -> None:
        distinct, self.index = renumber(joint_key(*columns))
        self.count = len(distinct)
        self.member: Ints = np.empty(self.count, dtype=np.int64)  # any one row of each group
        self.all_single = self.count == len(self.index)
        # Neighbouring rows of one group are first added up together, which is several times faster than scattering.
        changes = self.index[1:] != self.index[:-1]
        has_runs = 8 * (np.count_nonzero(changes) + 1) < len(self.index)
        self._starts = np.append(0, np.flatnonzero(changes) + 1) if has_runs else None
        self._targets = self.index if self._starts is None else self.index[self._starts]
        self.member[self._targets] = np.arange(len(self.index)) if self._starts is None else self._starts

    def sum(self, values: Floats) -> Floats:
        if self.all_single:
            return values[self.member].astype(np.float64, copy=False)
        if values.dtype == bool and np.count_nonzero(values) in (0, len(values)):
            return self.sizes.astype(np.float64) if values[0] else np.zeros(self.count)
        if self._starts is not None:
            values = np.add.reduceat(values, self._starts, dtype=np.float64)
        return np.bincount(self._targets, values, self.count).astype(np.float64, copy=False)

    def max(self, values: Floats) -> Floats:
        greatest = values[self.member]
        if not self.all_single:
            runs = values if self._starts is None else np.maximum.reduceat(values, self._starts)
            np.maximum.at(greatest, self._targets, runs)
        return greatest

    @cached_property
    def sizes(self) -> Ints:
        if self._starts is None:
            return np.bincount(self.index, minlength=self.count)
        return np.bincount(self._targets, np.diff(self._starts, append=len(self.index)), self.count).astype(np.int64)
