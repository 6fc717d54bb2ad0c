"""Every metric, declared once. Report columns, gauges, limits and the reference page all come from this table."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import polars as pl
from polars import col

from monitor.errors import ConfigError, suggestion
from monitor.evaluation.sums import roots
from monitor.settings.fields import level_label
from monitor.settings.monitor import Cost, Monitor

SIGN = "Error is forecast minus actual: positive means the forecast was too high."


@dataclass(frozen=True)
class Sums:
    """What a formula is made of. Those of an interval are named without its level."""

    level: str
    cost: Cost

    def __getitem__(self, name: str) -> pl.Expr:
        return col(f"{name}_{self.level}" if self.level else name)

    @property
    def cost_sum(self) -> pl.Expr:
        size, error = self["abs_error_sum"], self["error_sum"]
        return self.cost.too_low * (size - error) / 2 + self.cost.too_high * (size + error) / 2


@dataclass(frozen=True)
class Metric:
    name: str
    formula: Callable[[Sums], pl.Expr]
    help: str
    needs: str = ""  # "interval" (one value per level), "quantile" (one for each), "intervals", "cost" or "baseline"
    whole: bool = False
    shown: str = "gauge"  # also a gauge; only in a "report"; or only if "named"


def _rounded_away(share: pl.Expr) -> pl.Expr:
    """The same volume, added in two orders, differs in its last digits."""
    return pl.when(share.abs() < 1e-12).then(0.0).otherwise(share)


METRICS = (
    Metric("pairs", lambda s: s["pairs"], "Forecasts that have an actual.", whole=True),
    Metric("too_high", lambda s: s["too_high"], "Pairs whose forecast was above the actual.", whole=True),
    Metric("too_low", lambda s: s["too_low"], "Pairs whose forecast was below the actual.", whole=True),
    Metric("bias", lambda s: s["error_sum"] / s["pairs"], f"Mean error. {SIGN}"),
    Metric("mae", lambda s: s["abs_error_sum"] / s["pairs"], "Mean absolute error, in the unit of the actuals."),
    Metric("mse", lambda s: s["squared_error_sum"] / s["pairs"], "Mean squared error."),
    Metric("rmse", lambda s: (s["squared_error_sum"] / s["pairs"]).sqrt(), "Root of the mean squared error."),
    Metric(
        "rmse_mae_ratio",
        lambda s: s["series_rmse_sum"] / s["abs_error_sum"],
        "RMSE over MAE: about 1.25 for normal errors, more when a few misses are large. For several series, the sum "
        "of each one's pairs times its RMSE, over the sum of absolute errors; it is then absent by horizon, "
        "origin or hour.",
    ),
    Metric(
        "cumulative_error",
        lambda s: s["period_error_sum"],
        f"Sum over series and periods of the mean error; absent by horizon. {SIGN}",
    ),
    Metric("largest_miss", lambda s: s["largest_miss"], "Greatest absolute error."),
    Metric(
        "mape",
        lambda s: s["percent_error_sum"] / (s["pairs"] - s["zero_actuals"]),
        "Mean of absolute error over absolute actual, as a fraction, where the actual is not zero.",
    ),
    Metric("zero_actuals", lambda s: s["zero_actuals"], "Pairs whose actual is zero, which MAPE skips.", whole=True),
    Metric(
        "smape",
        lambda s: s["symmetric_error_sum"] / s["pairs"],
        "Mean of twice the absolute error over absolute actual plus absolute forecast; 0 where both are zero.",
    ),
    Metric(
        "wape",
        lambda s: s["abs_error_sum"] / s["abs_actual_sum"],
        "Sum of absolute errors over sum of absolute actuals.",
    ),
    Metric(
        "relative_bias",
        lambda s: s["error_sum"] / s["abs_actual_sum"],
        f"Sum of errors over sum of absolute actuals. {SIGN}",
    ),
    Metric(
        "r2",
        lambda s: 1 - s["squared_error_sum"] / (s["squared_rise_sum"] - s["rise_sum"] ** 2 / s["pairs"]),
        "One minus the squared errors over the actuals' squared distances from their mean.",
    ),
    Metric(
        "mase",
        lambda s: s["scaled_error_sum"] / s["scaled_pairs"],
        "Mean of absolute error over the series' mean absolute change across one season, as known at the origin.",
    ),
    Metric(
        "skill",
        lambda s: 1 - s["error_beside_naive_sum"] / s["naive_error_sum"],
        "Share of the seasonal naive forecast's absolute error that the model saves. Negative is worse than naive.",
    ),
    Metric(
        "value_added",
        lambda s: 1 - s["error_beside_baseline_sum"] / s["baseline_error_sum"],
        "Share of the baseline model's absolute error that the model saves, on the pairs that they share.",
        needs="baseline",
    ),
    Metric(
        "cost",
        lambda s: s.cost_sum / s["pairs"],
        "Mean of cost.too_low times the shortfall plus cost.too_high times the excess.",
        needs="cost",
    ),
    Metric(
        "coverage",
        lambda s: s["covered"] / s["intervals"],
        "Share of actuals inside the interval, bounds included.",
        needs="interval",
    ),
    Metric(
        "interval_width", lambda s: s["width_sum"] / s["intervals"], "Mean upper minus lower bound.", needs="interval"
    ),
    Metric(
        "pinball", lambda s: s["pinball_sum"] / s["intervals"], "Mean pinball loss of the two bounds.", needs="interval"
    ),
    Metric(
        "wis",
        lambda s: s["wis_sum"] / s["wis_pairs"],
        "Weighted interval score over all intervals, with the forecast as the median.",
        needs="intervals",
    ),
    Metric("actual_sum", lambda s: s["actual_sum"], "Sum of the pairs' actuals.", shown="report"),
    Metric("forecast_sum", lambda s: s["forecast_sum"], "Sum of the pairs' forecasts.", shown="report"),
    Metric("abs_error_sum", lambda s: s["abs_error_sum"], "Sum of absolute errors.", shown="report"),
    Metric(
        "churn",
        lambda s: s["change_sum"] / s["actual_beside_change_sum"],
        "Sum of absolute changes from the model's latest earlier forecast of the same series and period, over the sum "
        "of absolute actuals, for the pairs that have one. Filters do not hide the earlier forecast.",
        shown="named",
    ),
    Metric(
        "unforecast_share",
        lambda s: _rounded_away(1 - s["covered_volume"] / s["whole_volume"]),
        "Of the absolute actuals in the periods that the model forecast at all, the share in series that it did not.",
        shown="named",
    ),
    Metric(
        "pinball",
        lambda s: s["quantile_loss_sum"] / s["quantile_pairs"],
        "Mean pinball loss of a quantile, be it lone or an interval's bound.",
        needs="quantile",
        shown="named",
    ),
    Metric(
        "below",
        lambda s: s["at_or_below"] / s["quantile_pairs"],
        "Share of actuals at or below that quantile.",
        needs="quantile",
        shown="named",
    ),
)
GAUGE_METRICS = tuple(metric for metric in METRICS if metric.shown == "gauge")


@dataclass(frozen=True)
class Column:
    """A metric as a report shows it: `coverage` at level 80 is the column `coverage_80`."""

    metric: Metric
    level: str = ""

    @property
    def name(self) -> str:
        return f"{self.metric.name}_{self.level}" if self.level else self.metric.name

    @property
    def labels(self) -> dict[str, str]:
        return {"level": self.level} if self.level else {}


@dataclass(frozen=True)
class Measures:
    """The metrics that one monitor has."""

    levels: tuple[float, ...]
    quantiles: tuple[str, ...]
    cost: Cost | None
    baseline: str | None

    @cached_property
    def columns(self) -> dict[str, Column]:
        present = {"": True, "intervals": self.levels, "cost": self.cost, "baseline": self.baseline}
        labels = {needs: [""] * bool(own) for needs, own in present.items()}
        labels |= {"interval": list(map(level_label, self.levels)), "quantile": list(self.quantiles)}
        columns = (Column(metric, label) for metric in METRICS for label in labels[metric.needs])
        return {column.name: column for column in columns}

    @cached_property
    def gauges(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if column.metric.shown == "gauge"}

    @property
    def reported(self) -> list[str]:
        """Where none are named."""
        return [name for name, column in self.columns.items() if column.metric.shown != "named"]

    def formulas(self, names: Iterable[str]) -> list[pl.Expr]:
        """For columns, and for sums as they are. A value that is undefined is NULL."""
        return [self._formula(self.columns[name]).alias(name) if name in self.columns else col(name) for name in names]

    def sums_for(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(root for formula in self.formulas(names) for root in roots(formula)))

    def check(self, monitor: Monitor) -> None:
        """That the settings name only these."""
        known = ["cusum", *self.gauges]
        if monitor.ranking not in known:
            raise ConfigError(f"`rank_by: {monitor.rank_by}` needs `cost` or intervals to be set.")
        for name in (name for name in monitor.alerts.limits if name not in known):
            raise ConfigError(f"alerts.limits: this monitor has no metric {name!r}. {suggestion(name, known)}")

    def _formula(self, column: Column) -> pl.Expr:
        value = column.metric.formula(Sums(column.level, self.cost or Cost()))
        return pl.when(value.is_finite()).then(value)
