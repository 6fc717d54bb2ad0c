"""Decides which rows count: one forecast per model, series, origin and period, and one actual per series and period."""

from collections.abc import Callable

import numpy as np

from monitor import limits
from monitor.evaluation.cells import NO_HORIZON
from monitor.evaluation.groups import Groups, joint_key, renumber
from monitor.evaluation.pairs import good_interval
from monitor.periods import DAY, MISSING, Bools, Ints
from monitor.settings.monitor import Monitor
from monitor.source.quantiles import UNUSED, Quantiles, pivot
from monitor.source.rows import Rows


class StampsNeeded(Exception):
    """Rows of one key differ, so they must be read again with their `changed` column, which is otherwise skipped."""


def clean_forecasts(rows: Rows, monitor: Monitor, quantiles: Quantiles | None) -> dict[str, dict[int, int]]:
    """Cleans in place, and gives further fields for the blocks' marks."""
    rows.count("rows", slice(None))
    rows.leave_out("no_origin", rows["origin"] == MISSING)
    has_horizon = monitor.forecasts.origin or monitor.forecasts.horizon
    if has_horizon and monitor.horizons.min is not None:
        rows.leave_out("horizon", rows["horizon"] < monitor.horizons.min)
    if has_horizon and monitor.horizons.max is not None:
        rows.leave_out("horizon", rows["horizon"] > monitor.horizons.max)
    rows.leave_out("bad_value", np.isnan(rows["value"]))
    if len(rows) and np.ptp(rows["horizon"]) >= limits.HORIZONS:
        fix = "Check `origin` or `horizon`, or set `horizons.max`."
        limits.enforce(len(renumber(rows["horizon"])[0]), limits.HORIZONS, "horizons", fix)
    key = ("period", "model", "series", *["slot"] * bool(quantiles))
    if quantiles:
        rows.leave_out("no_level", rows["slot"] == UNUSED)
    if _repeats(rows["horizon"], *(rows[role] for role in key)):
        _drop_repeats(rows, (*key, "origin"), bool(monitor.forecasts.changed))
    if quantiles:
        pivot(rows, quantiles.levels)
    good = np.ones(len(rows), dtype=bool)
    for bounds in rows.intervals.values():
        good &= good_interval(*bounds)
    rows.count("bad_interval", ~good)
    rows.count("usable", slice(None))
    backwards = (rows["horizon"] < 0) & (rows["horizon"] != NO_HORIZON)
    return {"shortest_horizon": _per_block(rows["block"][backwards], rows["horizon"][backwards], np.minimum.reduceat)}


def clean_actuals(rows: Rows, monitor: Monitor) -> dict[str, dict[int, int]]:
    """As for forecasts, but a key with no usable row stays, as NaN: `missing: zero` must not take it for a zero."""
    rows.count("rows", slice(None))
    arrived = dict(rows.columns)
    rows.leave_out("bad_value", np.isnan(rows["value"]))
    newest_day = _per_block(rows["block"], rows["local"] // DAY, np.maximum.reduceat)
    if monitor.actuals.combine:
        _combine(rows, monitor.actuals.combine)
    elif _repeats(rows["period"], rows["series"]):
        _drop_repeats(rows, ("period", "series"), bool(monitor.actuals.changed))
    rows.count("usable", slice(None))

    periods, position = renumber(rows["period"])
    blocks = np.zeros(len(periods), dtype=np.int64)
    blocks[position] = rows["block"]
    gaps = np.diff(periods, prepend=0) * (np.diff(blocks, prepend=blocks[:1] - 1) == 0)
    if monitor.actuals.missing == "zero" and len(arrived["block"]) > len(rows):
        _keep_unusable_keys(rows, arrived)
    return {
        "newest_day": newest_day,
        "newest_period": _per_block(blocks, periods, np.maximum.reduceat),
        "stride": _per_block(blocks, gaps, np.gcd.reduceat),
    }


def _per_block(blocks: Ints, values: Ints, reduce: Callable[[Ints, Ints], Ints]) -> dict[int, int]:
    order = np.argsort(blocks, kind="stable")
    distinct, starts = np.unique(blocks[order], return_index=True)
    return dict(zip(distinct.tolist(), reduce(values[order], starts).tolist(), strict=True))


def _repeats(*columns: Ints) -> bool:
    key = joint_key(*columns)
    if len(key) and key.max() < 16 * len(key):
        seen = np.zeros(key.max() + 1, dtype=bool)
        seen[key] = True
        return bool(np.count_nonzero(seen) < len(key))
    key.sort()
    return bool((key[1:] == key[:-1]).any())


def _drop_repeats(rows: Rows, key: tuple[str, ...], has_stamps: bool) -> None:
    groups = Groups(*(rows[role] for role in key))

    def in_any_row(flags: Bools) -> Bools:
        return np.bincount(groups.index[flags], minlength=groups.count) > 0

    def differs_from(chosen: Ints) -> Bools:
        differs = np.zeros(len(rows), dtype=bool)
        for role in rows.value_roles:
            own, other = rows[role], rows[role][chosen[groups.index]]
            differs |= (own != other) & ~(np.isnan(own) & np.isnan(other))
        return differs

    chosen = groups.member.copy()
    differs = differs_from(chosen)
    finer = in_any_row(differs) & in_any_row(rows["instant"] != rows["instant"][chosen[groups.index]])
    rows.count("finer_keys", chosen[finer])
    if has_stamps and differs.any():
        if "changed" not in rows.columns:
            raise StampsNeeded
        newest = rows["changed"] == groups.max(rows["changed"])[groups.index]
        chosen[groups.index[newest]] = np.flatnonzero(newest)
        differs = differs_from(chosen) & newest
    conflicting = in_any_row(differs)
    repeated = ~conflicting[groups.index]
    repeated[chosen] = False
    rows.count("conflicting_keys", chosen[conflicting])
    rows.count("conflict", conflicting[groups.index])
    rows.count("repeat", repeated)
    rows.keep(chosen[~conflicting])


def _combine(rows: Rows, how: str) -> None:
    # Added in order of size, so that the same rows always give the same bits.
    rows.keep(np.argsort(rows["value"]))
    groups = Groups(rows["period"], rows["series"])
    totals = np.bincount(groups.index, rows["value"], groups.count).astype(np.float64)
    rows.keep(groups.member)
    rows.columns["value"] = totals / groups.sizes if how == "mean" else totals


def _keep_unusable_keys(rows: Rows, arrived: dict[str, Ints]) -> None:
    both = {role: np.concatenate([arrived[role], column]) for role, column in rows.columns.items()}
    groups = Groups(both["period"], both["series"])
    values = np.full(groups.count, np.nan)
    values[groups.index[len(arrived["block"]) :]] = rows["value"]
    rows.columns = {role: column[groups.member] for role, column in both.items()} | {"value": values}
