"""What detectors observe. A *stream* is one series of a model, or the model's total over its series."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.periods import Floats, Ints
from monitor.scoring.cells import Cells
from monitor.scoring.ledger import Ledger

# A stream's key is model * STRIDE + series + 1, so that a model's total comes just before its series.
STRIDE = 2**32
HUGE = 1e140  # garbage beyond this would overflow when squared


def names(ledger: Ledger, key: int) -> tuple[str, str | None]:
    """A stream's model and series."""
    model, place = divmod(int(key), STRIDE)
    return ledger.models[model], ledger.series[place - 1] if place else None


def clip(values: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """Several times faster than `np.clip` on short arrays."""
    clipped: Floats = np.minimum(np.maximum(values, low), high)
    return clipped


@dataclass(frozen=True)
class Observation:
    """One block's streams, sorted by key, each with its mean period. Many origins' forecasts count as their mean."""

    block: int
    by_series: Cells
    keys: Ints
    error: Floats
    actual: Floats
    volume: Floats  # the sum of the series' absolute actuals

    @classmethod
    def of(cls, block: int, by_series: Cells) -> Self:
        models = by_series.ints("model")
        present = np.flatnonzero(np.bincount(models))
        keys = np.concatenate([present * STRIDE, models * STRIDE + by_series.ints("item") + 1])
        order = np.argsort(keys, kind="stable")

        def with_totals(sums: Floats) -> Floats:
            means = clip(sums / by_series["periods"], -HUGE, HUGE)
            return np.concatenate([np.bincount(models, means)[present], means], dtype=np.float64)[order]

        error, actual = by_series["period_error"], by_series["period_actual"]
        return cls(block, by_series, keys[order], with_totals(error), with_totals(actual), with_totals(np.abs(actual)))
