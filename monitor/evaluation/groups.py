"""Sums over groups of rows, by the cheapest route that the rows' order allows."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from monitor.periods import Floats, Ints

NARROWEST = 200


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
        self.all_single = self.count == len(self.index)
        # Rows that lie in a pattern are first added up in place, which is several times faster than scattering them.
        self._starts, self._width = (None, 1) if self.all_single else _pattern(self.index)
        firsts = (
            np.arange(len(self.index))
            if self._starts is None
            else (self._starts[:, None] * self._width + np.arange(self._width)).ravel()
        )
        self._targets = self.index if self._starts is None else self.index[firsts]
        self.member: Ints = np.empty(self.count, dtype=np.int64)  # any one row of each group
        self.member[self._targets] = firsts

    def sum(self, values: Floats) -> Floats:
        if self.all_single:
            return values[self.member].astype(np.float64, copy=False)
        if values.dtype == bool and np.count_nonzero(values) in (0, len(values)):
            return self.sizes.astype(np.float64) if values[0] else np.zeros(self.count)
        return np.bincount(self._targets, self._reduced(np.add, values), self.count).astype(np.float64, copy=False)

    def max(self, values: Floats) -> Floats:
        greatest = values[self.member]
        if not self.all_single:
            np.maximum.at(greatest, self._targets, self._reduced(np.maximum, values))
        return greatest

    @cached_property
    def sizes(self) -> Ints:
        if self._starts is None:
            return np.bincount(self.index, minlength=self.count)
        repeats = np.diff(self._starts, append=len(self.index) // self._width).repeat(self._width)
        return np.bincount(self._targets, repeats, self.count).astype(np.int64)

    def _reduced(self, how: np.ufunc, values: Floats) -> Floats:
        """One value for each of `_targets`."""
        if self._starts is None:
            return values
        if self._width == 1:
            runs: Floats = how.reduceat(values, self._starts, dtype=np.float64)
            return runs
        lines = values.reshape(-1, self._width)
        ends = pairwise([*self._starts.tolist(), len(lines)])
        return np.concatenate([how.reduce(lines[start:end], dtype=np.float64) for start, end in ends])


def _pattern(index: Ints) -> tuple[Ints | None, int]:
    """Where lines of some width mostly repeat the line before: the first line of each run, and that width.

    The width is 1 where a group's rows are neighbours, and the number of series where each origin lists them all.
    """
    width = int((index[1:] == index[0]).argmax()) + 1
    width = width if width >= NARROWEST and len(index) % width == 0 else 1
    lines = index.reshape(-1, width)
    changes = lines[1:] != lines[:-1]
    changes = changes.any(axis=1) if width > 1 else changes[:, 0]
    if (8 if width == 1 else 3) * (np.count_nonzero(changes) + 1) > len(lines):
        return None, 1
    return np.append(0, np.flatnonzero(changes) + 1), width
