"""Pairs the archive's forecasts with their actuals, and with whatever else the wanted sums need."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from polars import col

from monitor.evaluation.scores import Scores
from monitor.evaluation.sums import roots
from monitor.source.rows import BOUNDS

TARGET = ("period", "horizon", "series")


def needs_of(scores: Scores, sums: Collection[str]) -> set[str]:
    return {root for name, term in scores.terms.items() if name in sums for root in roots(term)}


def due_forecasts(
    scores: Scores, blocks: Sequence[int], needs: Collection[str], series: Sequence[int] | None = None
) -> pl.DataFrame:
    """Those of periods that may be scored, with their `actual` or NULL, and whether they are `in_horizons`."""
    columns = [
        "block",
        "period",
        "model",
        "series",
        "horizon",
        "value",
        *sorted(own for own in needs if own.startswith(BOUNDS)),
    ]
    rows, (low, high) = scores.archive.forecasts.table.read(blocks, columns), scores.rules.horizons
    rows = _only(
        rows, (col("period") <= scores.lookup.reach.through) & (series is None or col("series").is_in(series))
    ).rechunk()
    inside = col("horizon").is_between(-(2**31) if low is None else low, 2**31 - 1 if high is None else high)
    actual = scores.lookup.values(rows["period"].to_numpy(), rows["series"].to_numpy())
    return rows.with_columns(pl.Series("actual", actual, nan_to_null=True), in_horizons=inside.fill_null(True))


def to_pairs(scores: Scores, due: pl.DataFrame, needs: Collection[str]) -> pl.DataFrame:
    pairs, rules, lookup = _only(due, col("in_horizons") & col("actual").is_not_null()), scores.rules, scores.lookup
    if {"scale", "naive"}.intersection(needs):
        period, series = pairs["period"].to_numpy(), pairs["series"].to_numpy()
        unseen = (pairs["horizon"] + rules.data_lag).fill_null(1).to_numpy()
        if "scale" in needs:
            pairs = pairs.with_columns(pl.Series("scale", lookup.scales(period - unseen, series), nan_to_null=True))
        if "naive" in needs:
            back = (np.maximum(unseen, 1) + (rules.season - 1)) // rules.season * rules.season
            pairs = pairs.with_columns(pl.Series("naive", lookup.values(period - back, series), nan_to_null=True))
    if "baseline_miss" in needs:
        # Where the baseline forecast the same series and period as far ahead: from several origins, their mean.
        is_baseline = col("model") == pl.lit(scores.archive.models.find(rules.baseline), pl.Int32)
        miss = pl.when(is_baseline).then((col("value") - col("actual")).abs())
        pairs = pairs.with_columns(baseline_miss=miss).with_columns(col("baseline_miss").mean().over(TARGET))
    return pairs


def shared(pairs: pl.DataFrame, models: int) -> pl.DataFrame:
    """Those that so many models have."""
    is_first = pl.struct(*TARGET, "model").is_first_distinct()
    return _only(pairs.with_columns(is_first=is_first), col("is_first").sum().over(TARGET) == models)


def _only(rows: pl.DataFrame, wanted: pl.Expr) -> pl.DataFrame:
    flags = rows.select(wanted).to_series()
    return rows if flags.all() else rows.filter(flags)
