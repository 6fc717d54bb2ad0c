"""Each model's sums over a window that moves on a block at a time.

Each window is added up anew: taking a garbage value back out of a running sum would leave its rounding behind.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from polars import col

from monitor.archive.merge import batched
from monitor.evaluation import sums
from monitor.evaluation.gather import gather
from monitor.evaluation.query import Query
from monitor.evaluation.scores import Scores
from monitor.evaluation.selection import blocks_of
from monitor.evaluation.sums import SERIES_RMSE
from monitor.periods import Floats

KEYS = ["model", "block"]


def trailing(scores: Scores, query: Query, wanted: list[str]) -> Iterator[pl.DataFrame]:
    """A row for each block with pairs, and each model that has pairs in its window."""
    names = sums.with_prerequisites(name for name in wanted if name != SERIES_RMSE)
    ends = blocks_of(scores, query)
    if not ends:
        yield gather(scores, query, [], names).with_columns(pl.lit(0.0).alias(SERIES_RMSE))
        return
    first = ends[0] - query.window + 1 if query.window else None
    before = blocks_of(scores, replace(query, first=first, last=ends[0] - 1))
    cells = gather(scores, query, before + ends, names)
    ratios = _series_rmse(scores, query, before, ends) if SERIES_RMSE in wanted else None
    for part in _moving(cells, ends, query.window, names) if query.window else [_cumulative(cells, ends, names)]:
        yield part if ratios is None else part.join(ratios, KEYS)


def _moving(cells: pl.DataFrame, ends: list[int], length: int, names: list[str]) -> Iterator[pl.DataFrame]:
    models = cells["model"].n_unique()
    for batch in batched(ends, lambda _: length * models):
        windows = pl.int_ranges(
            col("block").clip(batch[0]), (col("block") + length).clip(None, batch[-1] + 1), dtype=pl.Int32
        )
        members = cells.filter(col("block").is_between(batch[0] - length + 1, batch[-1])).with_columns(block=windows)
        yield sums.merge(members.explode("block").filter(col("block").is_in(batch)), KEYS, names)


def _cumulative(cells: pl.DataFrame, ends: list[int], names: list[str]) -> pl.DataFrame:
    cells = cells.sort("block")
    if sums.MOMENTS[0] in names:
        cells = cells.with_columns(sums.moments_from(col("least_actual").first().over("model")))
    running = (
        col(name).cum_max()
        if name in sums.GREATEST
        else col(name).cum_min()
        if name in sums.LEAST
        else col(name).cum_sum()
        for name in names
    )
    grid = pl.DataFrame({"block": ends}, {"block": pl.Int32}).join(cells.select("model").unique(), how="cross")
    cells = cells.with_columns(own.over("model") for own in running)
    return grid.sort("block").join_asof(cells, on="block", by="model", check_sortedness=False).drop_nulls("pairs")


def _series_rmse(scores: Scores, query: Query, before: list[int], ends: list[int]) -> pl.DataFrame:
    """It needs each series' own sums. Whole tables of them would be too large to hold and merge."""
    held: deque[tuple[int, Floats]] = deque()
    if not query.window:
        start = gather(scores, replace(query, by=["series"]), before, ["squared_error_sum"])
        held.append((0, _dense(scores, start)))
    found = []
    for block, own in _by_block(scores, query, before + ends if query.window else ends):
        held.append((block, own))
        while query.window and held[0][0] <= block - query.window:
            held.popleft()
        if block >= ends[0]:
            total = held[0][1].copy()
            for _, later in list(held)[1:]:
                total += later
            held = held if query.window else deque([(block, total)])
            found.append(np.sqrt(total[0] * total[1]).sum(axis=1))
    blocks, models = np.meshgrid(ends, np.arange(len(scores.models)), indexing="ij")
    columns = {"block": blocks.ravel(), "model": models.ravel(), SERIES_RMSE: np.concatenate(found)}
    return pl.DataFrame(columns).cast(dict.fromkeys(KEYS, pl.Int32))


def _by_block(scores: Scores, query: Query, blocks: Sequence[int]) -> Iterator[tuple[int, Floats]]:
    for batch in scores.batches(blocks):
        cells = gather(scores, replace(query, by=["block", "series"]), batch, ["squared_error_sum"])
        parts = cells.partition_by("block", as_dict=True)
        yield from ((block, _dense(scores, parts.get((block,), cells.clear()))) for block in batch)


def _dense(scores: Scores, cells: pl.DataFrame) -> Floats:
    """Pairs and squared errors, by model and series."""
    layers = np.zeros((2, len(scores.models), scores.archive.series_count))
    place = cells["model"].to_numpy(), cells["series"].to_numpy()
    layers[0][place], layers[1][place] = cells["pairs"].to_numpy(), cells["squared_error_sum"].to_numpy()
    return layers
