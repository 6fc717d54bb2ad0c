"""Forecasts stored as one row per quantile: the median is the forecast, and each pair of levels an interval."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor import limits
from monitor.errors import ConfigError, MonitorError, listing
from monitor.evaluation.cells import level_label
from monitor.evaluation.groups import Groups
from monitor.periods import Floats, Ints
from monitor.source.rows import Rows

DIGITS = 6  # a level may have been a float32, or 1 - 0.9
UNUSED = -1


class LevelsChanged(MonitorError):
    def __init__(self, message: str = "The quantile levels changed. The next tick reads them again.") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class Quantiles:
    written: tuple[float, ...]  # every level in the table, ascending: fractions, or else percentages

    @classmethod
    def of(cls, numbers: Floats) -> Self:
        found = cls(tuple(np.unique(numbers[~np.isnan(numbers)].round(DIGITS)).tolist()))
        if 50 not in found._percentages():
            raise ConfigError(
                f"forecasts.quantile: there is no median among the levels ({listing(found.written, 12) or 'none'}). "
                "Name the column with levels like 0.1, 0.5 and 0.9, and leave other rows out with `where`."
            )
        limits.enforce(len(found.levels), limits.INTERVALS, "intervals", "Leave some levels out with `where`.")
        return found

    @property
    def levels(self) -> tuple[float, ...]:
        present = set(self._percentages())
        return tuple(
            sorted(round(100 - 2 * low, 4) for low in present if 0 < low < 50 and round(100 - low, 4) in present)
        )

    def slots(self, numbers: Floats) -> Ints:
        """0 for the median, then each interval's lower and upper bound."""
        wanted = [50, *(round(50 + side * level / 2, 4) for level in self.levels for side in (-1, 1))]
        known = {
            level: wanted.index(own) if own in wanted else UNUSED
            for level, own in zip(self.written, self._percentages(), strict=True)
        }
        levels = numbers.round(DIGITS).tolist()
        if any(level == level and level not in known for level in levels):
            raise LevelsChanged
        return np.array([known.get(level, UNUSED) for level in levels], dtype=np.int64)

    def _percentages(self) -> list[float]:
        return [round(level * (1 if self.written[-1] > 1 else 100), 4) for level in self.written]


def pivot(rows: Rows, levels: Iterable[float]) -> None:
    """From one row per slot to one per forecast."""
    roles = ["value", *(f"{end}_{level_label(level)}" for level in levels for end in ("lower", "upper"))]
    groups = Groups(*(rows[role] for role in ("period", "model", "origin", "series")))
    values = np.full((len(roles), groups.count), np.nan)
    values[rows["slot"], groups.index] = rows["value"]
    rows.count("no_level", np.isnan(values[0])[groups.index])
    rows.keep(groups.member)
    rows.columns |= dict(zip(roles, values, strict=True))
    rows.keep(~np.isnan(values[0]))
