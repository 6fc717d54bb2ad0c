"""Gathers the sums for a query: from the cache as far as it has them, and else from the rows."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import polars as pl
from polars import col

from monitor.evaluation import pairs, sums
from monitor.evaluation.query import TIMES, Query, time_group
from monitor.evaluation.scores import Scores


def blocks_of(scores: Scores, query: Query) -> list[int]:
    """Those with pairs in its range, less those that it excludes whole."""
    blocks = scores.between(query.first, query.last)
    for excluded in (own.blocks(scores.calendar) for own in query.exclude if not own.series):
        blocks = [block for block in blocks if block not in excluded]
    return blocks


def gather(scores: Scores, query: Query, blocks: Sequence[int], names: Collection[str]) -> pl.DataFrame:
    """By the query's keys, in no promised order."""
    absent = sums.PER_PERIOD.keys() & names if "horizon" in query.by else set()
    names = sums.with_prerequisites(name for name in names if name not in absent)
    merged = sums.merge_all(_parts(scores, query, blocks, names), query.keys, names)
    return merged.with_columns(pl.lit(None, pl.Float64).alias(name) for name in absent)


def _parts(scores: Scores, query: Query, blocks: Sequence[int], names: list[str]) -> Iterator[pl.DataFrame]:
    exclusions = _series_exclusions(scores, query)
    whole = {block for block in blocks if not any(block in excluded for excluded, _ in exclusions)}
    rest = set(blocks) - whole
    for cells in _cached(scores, query, whole, names):
        yield _with_times(scores, query, _chosen(cells, query))
    needs = pairs.needs_of(scores, names)
    for batch in scores.batches(sorted(rest | whole)):
        rows = _chosen(pairs.to_pairs(scores, pairs.due_forecasts(scores, batch, needs, query.series), needs), query)
        for excluded, series in exclusions:
            rows = rows.remove(col("block").is_between(excluded[0], excluded[-1]), col("series").is_in(series))
        if query.shared:
            rows = pairs.shared(rows, len(query.models or ()))
        yield sums.of_pairs(_with_times(scores, query, rows), query.keys, names, scores.terms)


def _cached(scores: Scores, query: Query, blocks: set[int], names: list[str]) -> Iterator[pl.DataFrame]:
    """The blocks that it serves are taken out of `blocks`."""
    by, by_series = set(query.by), "series" in query.by or query.series is not None
    if query.shared or "hour" in by or (by_series and "horizon" in by):
        return
    if by_series:
        columns = ["block", "model", "series", *names]
        yield from scores.cache.by_series(blocks, columns, months=by <= {"series", "month"}, past=by <= {"series"})
    else:
        table = scores.cache.tables["by_horizon" if "horizon" in by else "by_model"]
        yield table.read(blocks, ["block", "model", *by & {"horizon"}, *names])
        blocks.clear()


def _series_exclusions(scores: Scores, query: Query) -> list[tuple[range, list[int]]]:
    return [
        (own.blocks(scores.calendar), [number for number, name in enumerate(scores.series) if name in own.series])
        for own in query.exclude
        if own.series
    ]


def _chosen(rows: pl.DataFrame, query: Query) -> pl.DataFrame:
    for key, wanted in (("model", query.models), ("series", query.series)):
        rows = rows if wanted is None else rows.filter(col(key).is_in(wanted))
    return rows


def _with_times(scores: Scores, query: Query, rows: pl.DataFrame) -> pl.DataFrame:
    calendar = scores.calendar
    for key in (key for key in query.by if key in (*TIMES, "hour")):
        source = rows["period" if key == "hour" else "block"]
        distinct = source.unique().to_numpy().astype(np.int64)
        if key == "hour":
            groups = (calendar.to_local(calendar.instants(distinct)) // 3600 % 24).tolist()
        else:
            groups = [time_group(calendar, key, block) for block in distinct.tolist()]
        rows = rows.with_columns(source.replace_strict(distinct.tolist(), groups, return_dtype=pl.Int32).alias(key))
    return rows
