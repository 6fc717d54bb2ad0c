"""Answers a query. No reader works out a metric in any other way."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import polars as pl
from numpy.typing import NDArray
from polars import col

from monitor.archive.merge import batched
from monitor.evaluation import windows
from monitor.evaluation.gather import blocks_of, gather
from monitor.evaluation.metrics import SERIES_RMSE
from monitor.evaluation.query import TIMES, Query, time_group, time_label
from monitor.evaluation.scores import Scores

Arrays = dict[str, NDArray[Any]]
PAIRS_TIMES_RMSE = (col("pairs") * col("squared_error_sum")).sqrt().alias(SERIES_RMSE)


def evaluate(scores: Scores, query: Query) -> pl.DataFrame:
    """The query's keys and columns, sorted by time and then by the other keys."""
    return pl.concat(stream(scores, query))


def stream(scores: Scores, query: Query) -> Iterator[pl.DataFrame]:
    """The same in one part or more, so that an answer by time need not be held whole."""
    columns = list(scores.measures.columns if query.columns is None else query.columns)
    names = scores.measures.sums_for(columns)
    query = query if query.window is None else replace(query, by=["block"])
    parts: Iterator[pl.DataFrame]
    if query.window is None:
        parts = (_sums(scores, query, blocks, names) for blocks in _runs(scores, query, SERIES_RMSE in names))
    else:
        parts = windows.trailing(scores, query, names)
    for part in parts:
        figures = part.lazy().select(*query.keys, *scores.measures.formulas(columns))
        yield figures.sort(_order(query)).collect(engine="in-memory")


def labelled(scores: Scores, query: Query, answer: pl.DataFrame) -> pl.DataFrame:
    """With names in place of numbers, and in their order."""
    for key in {"model", "series"}.intersection(query.keys):
        names = pl.Series(key, scores.models if key == "model" else scores.series, pl.String)
        answer = answer.with_columns(names.gather(answer[key]))
    answer = answer.sort(_order(query))
    for key in set(TIMES).intersection(query.by):
        labels = {group: time_label(key, group) for group in answer[key].unique()}
        answer = answer.with_columns(col(key).replace_strict(labels, return_dtype=pl.String))
    return answer


def as_arrays(answer: pl.DataFrame) -> Arrays:
    """With NaN for NULL."""
    return {own.name: (own.cast(pl.Int64) if own.dtype.is_integer() else own).to_numpy() for own in answer}


def _order(query: Query) -> list[str]:
    return sorted(query.keys, key=lambda key: key not in ("block", *TIMES))


def _runs(scores: Scores, query: Query, needs_series: bool) -> Iterator[list[int]]:
    """Where sums by time and series would be too many at once: the blocks of a few whole groups at a time."""
    blocks, times = blocks_of(scores, query), [key for key in query.by if key in ("block", *TIMES)]
    if not (blocks and (needs_series or "series" in query.by) and len(times) == 1 and times != ["weekday"]):
        yield blocks
        return
    runs = groupby(blocks, None if times == ["block"] else lambda block: time_group(scores.calendar, times[0], block))
    groups, scored = [list(run) for _, run in runs], scores.cache.index.blocks
    most = len(scores.models) * scores.archive.series_count
    for places in batched(
        range(len(groups)), lambda place: 3 * min(sum(scored[own].pairs for own in groups[place]), most)
    ):
        yield [block for place in places for block in groups[place]]


def _sums(scores: Scores, query: Query, blocks: Sequence[int], names: list[str]) -> pl.DataFrame:
    if SERIES_RMSE not in names:
        return gather(scores, query, blocks, names)
    names = [name for name in names if name != SERIES_RMSE]
    if {"series", "horizon", "hour"}.intersection(query.by):
        cells = gather(scores, query, blocks, [*names, "squared_error_sum", "first_series", "last_series"])
        return cells.with_columns(pl.when(col("first_series") == col("last_series")).then(PAIRS_TIMES_RMSE))
    by_series = gather(scores, replace(query, by=[*query.by, "series"]), blocks, ["squared_error_sum"])
    pooled = by_series.with_columns(PAIRS_TIMES_RMSE).group_by(query.keys).agg(col(SERIES_RMSE).sum())
    return gather(scores, query, blocks, names).join(pooled, query.keys)
