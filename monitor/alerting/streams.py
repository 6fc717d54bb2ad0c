"""What detectors observe. A *stream* is a model's total over its series, one series, or the model's long horizons."""

import numpy as np

from monitor.evaluation.evaluate import Arrays
from monitor.evaluation.scores import Scores
from monitor.periods import Bools, Floats, Ints

# A stream's key is model * STRIDE + place. The total has place 0, a series its number + 1, and the long horizons FAR.
STRIDE = 2**32
FAR = STRIDE - 1
FAR_SHARE = 0.25  # of the range of a block's horizons
SUMS: tuple[str, ...] = ("pairs", "periods", "period_error_sum", "period_actual_sum", "abs_error_sum", "largest_miss")
SUMS += ("error_beside_naive_sum", "naive_error_sum")
INTERVAL_SUMS = ("intervals", "covered", "width_sum")
HUGE = 1e140  # garbage beyond this would overflow when squared
TINY = 1e-150


def names(scores: Scores, key: int) -> tuple[str, str | None]:
    """A stream's model and series."""
    model, place = divmod(int(key), STRIDE)
    return scores.models[model], scores.series[place - 1] if 0 < place < FAR else None


def clip(values: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """Several times faster than `np.clip` on short arrays."""
    clipped: Floats = np.minimum(np.maximum(values, low), high)
    return clipped


class Observation:
    """One block's streams, sorted by key, each with its mean period. Many origins' forecasts count as their mean."""

    def __init__(self, block: int, by_series: Arrays, by_horizon: Arrays) -> None:
        self.block, self.by_series, self.by_horizon = block, by_series, by_horizon
        self._of_cell, self.cell_count = by_series["model"], len(by_series["model"])
        series_counts = np.bincount(self._of_cell)
        self.models = np.flatnonzero(series_counts)
        self._far, far_error = self._long_horizons()
        series_keys = self._of_cell * STRIDE + by_series["series"] + 1
        keys = np.concatenate([self.models * STRIDE, series_keys, self._far * STRIDE + FAR])
        self._order = np.argsort(keys, kind="stable")
        self.keys: Ints = keys[self._order]
        self.is_total: Bools = self._order < len(self.models)

        error, actual = (
            clip(by_series[name] / by_series["periods"], -HUGE, HUGE)
            for name in ("period_error_sum", "period_actual_sum")
        )
        self.series_error = error
        self.error, self.actual = self.summed(error), self.summed(actual)
        self.volume = self.summed(np.abs(actual))
        if len(self._far):
            self.error[self._order >= len(keys) - len(self._far)] = far_error * series_counts[self._far]

    def summed(self, per_series: Floats) -> Floats:
        """By stream: a series has its own value, and the others their model's sum."""
        totals = np.bincount(self._of_cell, per_series)
        return np.concatenate([totals[self.models], per_series, totals[self._far]], dtype=np.float64)[self._order]

    def per_pair(self, name: str) -> Floats:
        return self.summed(self.by_series[name] / self.by_series["pairs"])

    def _long_horizons(self) -> tuple[Ints, Floats]:
        """The models that forecast a period from several origins, and their mean error from the earliest of those."""
        cells, models = self.by_horizon, self.by_horizon["model"]
        if len(models) <= len(self.models):
            return self.models[:0], np.zeros(0)
        repeats = np.bincount(self._of_cell, self.by_series["pairs"] - self.by_series["periods"], models.max() + 1)
        longest, shortest = np.full(len(repeats), -np.inf), np.full(len(repeats), np.inf)
        np.maximum.at(longest, models, cells["horizon"])
        np.minimum.at(shortest, models, cells["horizon"])
        far = cells["horizon"] >= longest[models] - FAR_SHARE * (longest[models] - shortest[models])
        error, pairs = (np.bincount(models[far], cells[name][far], len(repeats)) for name in ("error_sum", "pairs"))
        wanted = np.flatnonzero((repeats > 0) & (longest > shortest))
        return wanted, clip(error[wanted] / pairs[wanted], -HUGE, HUGE)
