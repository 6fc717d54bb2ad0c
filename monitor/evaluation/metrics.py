"""Every metric, declared once. Report columns, gauges, limits and the reference page all come from this table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from monitor.evaluation.cells import PER_INTERVAL, Cells, level_label
from monitor.evaluation.groups import Groups
from monitor.periods import Floats

Sums = dict[str, Floats]
SIGN = "Error is forecast minus actual: positive means the forecast was too high."


@dataclass(frozen=True)
class Metric:
    name: str
    formula: Callable[[Sums], Floats]
    help: str
    needs: str = ""  # "interval" (one value per level), "intervals", "cost" or "baseline"
    whole: bool = False


METRICS = (
    Metric("pairs", lambda s: s["pairs"], "Forecasts that have an actual.", whole=True),
    Metric("too_high", lambda s: s["too_high"], "Pairs whose forecast was above the actual.", whole=True),
    Metric("too_low", lambda s: s["too_low"], "Pairs whose forecast was below the actual.", whole=True),
    Metric("bias", lambda s: s["error"] / s["pairs"], f"Mean error. {SIGN}"),
    Metric("mae", lambda s: s["abs_error"] / s["pairs"], "Mean absolute error, in the unit of the actuals."),
    Metric("mse", lambda s: s["squared_error"] / s["pairs"], "Mean squared error."),
    Metric("rmse", lambda s: np.sqrt(s["squared_error"] / s["pairs"]), "Root of the mean squared error."),
    Metric(
        "rmse_mae_ratio",
        lambda s: s["series_rmse"] / s["abs_error"],
        "RMSE over MAE: about 1.25 for normal errors, more when a few misses are large. For several series, the sum "
        "of each one's pairs times its RMSE, over the sum of absolute errors; it is then absent by horizon or hour.",
    ),
    Metric(
        "cumulative_error",
        lambda s: np.where(s["periods"] > 0, s["period_error"], np.nan),
        f"Sum over series and periods of the mean error; absent by horizon. {SIGN}",
    ),
    Metric("largest_miss", lambda s: s["largest_miss"], "Greatest absolute error."),
    Metric(
        "mape",
        lambda s: s["percent_error"] / (s["pairs"] - s["zero_actuals"]),
        "Mean of absolute error over absolute actual, as a fraction, where the actual is not zero.",
    ),
    Metric("zero_actuals", lambda s: s["zero_actuals"], "Pairs whose actual is zero, which MAPE skips.", whole=True),
    Metric(
        "smape",
        lambda s: s["symmetric_error"] / s["pairs"],
        "Mean of twice the absolute error over absolute actual plus absolute forecast; 0 where both are zero.",
    ),
    Metric("wape", lambda s: s["abs_error"] / s["abs_actual"], "Sum of absolute errors over sum of absolute actuals."),
    Metric(
        "relative_bias", lambda s: s["error"] / s["abs_actual"], f"Sum of errors over sum of absolute actuals. {SIGN}"
    ),
    Metric(
        "r2",
        lambda s: 1 - s["squared_error"] / s["actual_squares"],
        "One minus the squared errors over the actuals' squared distances from their mean.",
    ),
    Metric(
        "mase",
        lambda s: s["scaled_error"] / s["scaled_pairs"],
        "Mean of absolute error over the series' mean absolute change across one season, as known at the origin.",
    ),
    Metric(
        "skill",
        lambda s: 1 - s["error_beside_naive"] / s["naive_error"],
        "Share of the seasonal naive forecast's absolute error that the model saves. Negative is worse than naive.",
    ),
    Metric(
        "value_added",
        lambda s: 1 - s["error_beside_baseline"] / s["baseline_error"],
        "Share of the baseline model's absolute error that the model saves, on the pairs that they share.",
        needs="baseline",
    ),
    Metric(
        "cost",
        lambda s: s["cost"] / s["pairs"],
        "Mean of cost.too_low times the shortfall plus cost.too_high times the excess.",
        needs="cost",
    ),
    Metric(
        "coverage",
        lambda s: s["covered"] / s["intervals"],
        "Share of actuals inside the interval, bounds included.",
        needs="interval",
    ),
    Metric("interval_width", lambda s: s["width"] / s["intervals"], "Mean upper minus lower bound.", needs="interval"),
    Metric(
        "pinball", lambda s: s["pinball"] / s["intervals"], "Mean pinball loss of the two bounds.", needs="interval"
    ),
    Metric(
        "wis",
        lambda s: s["wis"] / s["wis_pairs"],
        "Weighted interval score over all intervals, with the forecast as the median.",
        needs="intervals",
    ),
)


@dataclass(frozen=True)
class Column:
    """A metric as a report shows it: `coverage` at level 80 is the column `coverage_80`."""

    metric: Metric
    level: str = ""

    @property
    def name(self) -> str:
        return f"{self.metric.name}_{self.level}" if self.level else self.metric.name


@dataclass(frozen=True)
class Measures:
    """The metrics that one monitor has."""

    levels: tuple[float, ...] = ()
    cost: tuple[float, float] | None = None  # per unit too low, and too high
    baseline: str | None = None

    def columns(self) -> Iterator[Column]:
        present = {"": True, "intervals": self.levels, "cost": self.cost, "baseline": self.baseline}
        for metric in METRICS:
            if metric.needs == "interval":
                yield from (Column(metric, level_label(level)) for level in self.levels)
            elif present[metric.needs]:
                yield Column(metric)

    def of(self, cells: Cells) -> dict[str, Floats]:
        """Each column's value per cell, NaN where it is undefined. Cells of several series have no RMSE/MAE ratio."""
        one_series = cells["last_series"] == -cells["minus_first_series"]
        return self._evaluate(cells, np.where(one_series, _pairs_times_rmse(cells), np.nan))

    def pooled(self, by_series: Cells, *keys: str) -> tuple[Cells, dict[str, Floats]]:
        """Merges cells, of which each holds all of one series, by `keys`; gives them with their metrics."""
        groups = Groups(*(by_series.ints(key) for key in keys))
        cells = by_series.by(*keys)
        return cells, self._evaluate(cells, groups.sum(_pairs_times_rmse(by_series)))

    def _evaluate(self, cells: Cells, series_rmse: Floats) -> dict[str, Floats]:
        sums = cells.columns() | {"series_rmse": series_rmse}
        values = {}
        with np.errstate(all="ignore"):
            if self.cost:
                shortfall, excess = (sums["abs_error"] - sums["error"]) / 2, (sums["abs_error"] + sums["error"]) / 2
                sums["cost"] = self.cost[0] * shortfall + self.cost[1] * excess
            for column in self.columns():
                interval = {name: sums[f"{name}_{column.level}"] for name in PER_INTERVAL if column.level}
                value = column.metric.formula(sums | interval)
                values[column.name] = np.where(np.isfinite(value), value, np.nan)
        return values


def _pairs_times_rmse(cells: Cells) -> Floats:
    return np.sqrt(cells["pairs"] * cells["squared_error"])
