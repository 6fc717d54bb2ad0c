"""Turns pairs of forecast and actual into each block's tables of sums."""

from dataclasses import dataclass

import numpy as np

from monitor.evaluation.cells import Cells, level_label, merge
from monitor.evaluation.groups import Groups, joint_key
from monitor.evaluation.ledger import Kind
from monitor.periods import Bools, Floats, Ints


@dataclass(frozen=True)
class Pairs:
    """One entry per pair in each array. NaN stands for a scale, naive forecast or bound that is not there."""

    block: Ints
    period: Ints
    hour: Ints | None  # for periods shorter than a day
    horizon: Ints
    model: Ints
    series: Ints
    forecast: Floats
    actual: Floats
    scale: Floats
    naive: Floats
    intervals: dict[float, tuple[Floats, Floats]]


def good_interval(lower: Floats, upper: Floats) -> Bools:
    return lower <= upper


def score(pairs: Pairs, baseline: int | None = None) -> dict[Kind, Cells]:
    """Each kind of table, sorted by block. `baseline` is a model's number."""
    levels = tuple(pairs.intervals)
    with np.errstate(all="ignore"):
        terms = _terms(pairs)
        if baseline is not None:
            terms |= _beside_baseline(pairs, pairs.model == baseline, terms["abs_error"])
        tables = _by_series_and_hour(pairs, terms)
        keys = {"block": pairs.block, "model": pairs.model}
        tables["horizon"] = merge(levels, terms | _series_range(pairs.series), keys | {"item": pairs.horizon})
        tables["model"] = tables["shared"] = tables["series"].by("block", "model")
        if (shared := _shared(pairs, tables["model"])) is not None:
            kept = {name: term[shared] for name, term in terms.items()} | _series_range(pairs.series[shared])
            tables["shared"] = merge(levels, kept, {name: key[shared] for name, key in keys.items()})
    return tables


def _by_series_and_hour(pairs: Pairs, terms: dict[str, Floats]) -> dict[Kind, Cells]:
    levels = tuple(pairs.intervals)
    groups = Groups(pairs.period, pairs.model, pairs.series)
    cells = merge(levels, terms, {"block": pairs.block, "model": pairs.model, "item": pairs.series}, groups)
    for name, values in _series_range(cells.ints("item")).items():
        cells[name] = values
    cells["periods"] = 1
    cells["period_error"] = cells["error"] / cells["pairs"]
    cells["period_actual"] = cells["actual_anchor"]
    if pairs.hour is None:
        return {"series": cells}
    by_hour = {"block": cells.ints("block"), "model": cells.ints("model"), "item": pairs.hour[groups.member]}
    return {"series": cells.by("block", "model", "item"), "hour": merge(levels, cells.columns(), by_hour)}


def _series_range(series: Ints) -> dict[str, Floats]:
    return {"last_series": (numbers := series.astype(np.float64)), "minus_first_series": -numbers}


def _shared(pairs: Pairs, by_model: Cells) -> Bools | None:
    """The pairs that every model of their block has; None if that is all of them."""
    blocks, models = np.unique(by_model.ints("block"), return_counts=True)
    if not len(models) or models.max() == 1:
        return None
    key = joint_key(pairs.period, pairs.horizon, pairs.series)
    if (span := int(key.max()) + 1) * (count := int(pairs.model.max()) + 1) < 16 * len(key):
        seen = np.zeros((count, span), dtype=bool)
        seen.ravel()[pairs.model * span + key] = True
        if (seen == seen[0]).all():
            return None
    targets = Groups(key)
    once_per_model = Groups(pairs.model, targets.index).member
    present = np.bincount(targets.index[once_per_model], minlength=targets.count)
    complete = present == models[np.searchsorted(blocks, pairs.block[targets.member])]
    return None if complete.all() else complete[targets.index]


def _beside_baseline(pairs: Pairs, is_baseline: Bools, abs_error: Floats) -> dict[str, Floats]:
    """Where the baseline forecast the same series and period as far ahead: from several origins, their mean."""
    targets = Groups(pairs.period, pairs.horizon, pairs.series)
    theirs = (targets.sum(abs_error * is_baseline) / targets.sum(is_baseline.astype(np.float64)))[targets.index]
    shared = theirs >= 0
    return {"error_beside_baseline": _only(shared, abs_error), "baseline_error": _only(shared, theirs)}


def _terms(pairs: Pairs) -> dict[str, Floats]:
    """What each pair adds to each sum."""
    actual = pairs.actual
    error = pairs.forecast - actual
    abs_error, abs_actual = np.abs(error), np.abs(actual)
    size = abs_actual + np.abs(pairs.forecast)
    naive_error = np.abs(pairs.naive - actual)
    has_scale, has_naive = pairs.scale > 0, naive_error >= 0
    terms = {
        "too_high": error > 0,
        "too_low": error < 0,
        "error": error,
        "abs_error": abs_error,
        "squared_error": error * error,
        "largest_miss": abs_error,
        "abs_actual": abs_actual,
        "actual_anchor": actual,
        "zero_actuals": actual == 0,
        "percent_error": _only(actual != 0, abs_error / abs_actual),
        "symmetric_error": _only(size > 0, 2 * abs_error / size),
        "scaled_pairs": has_scale,
        "scaled_error": _only(has_scale, abs_error / pairs.scale),
        "error_beside_naive": _only(has_naive, abs_error),
        "naive_error": _only(has_naive, naive_error),
    }
    all_good, loss = np.ones(len(error), dtype=bool), abs_error / 2
    for level, (lower, upper) in pairs.intervals.items():
        good, width, tail = good_interval(lower, upper), upper - lower, (100 - level) / 200
        outside = np.maximum(np.maximum(lower - actual, actual - upper), 0)
        both_losses = tail * width + outside  # the pinball losses of the two bounds add up to this
        label = level_label(level)
        terms[f"intervals_{label}"] = good
        terms[f"covered_{label}"] = good & (outside == 0)
        terms[f"below_{label}"] = _only(good, pairs.forecast - lower)
        terms[f"width_{label}"] = _only(good, width)
        terms[f"pinball_{label}"] = _only(good, both_losses / 2)
        all_good &= good
        loss += both_losses
    if pairs.intervals:
        # Bracher et al. (2021), "Evaluating epidemic forecasts in an interval format".
        terms["wis_pairs"] = all_good
        terms["wis"] = _only(all_good, loss / (len(pairs.intervals) + 0.5))
    return terms


def _only(wanted: Bools, values: Floats) -> Floats:
    return values if wanted.all() else np.where(wanted, values, 0.0)
