"""Writes the archive as two Parquet files that any tool can read."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from polars import col

from monitor.archive.archive import Archive
from monitor.archive.reach import Reach
from monitor.periods import Calendar
from monitor.settings.fields import quantile_label


def export(archive: Archive, reach: Reach | None, folder: Path) -> dict[Path, int]:
    """Gives each file's number of rows. A file appears whole or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    written = {}
    for side in archive.sides:
        path = folder / f"{side}.parquet"
        with TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
            parts, whole, written[path] = [], Path(scratch, "whole"), 0
            for number, rows in enumerate(_batches(archive, side, reach)):
                parts.append(Path(scratch, str(number)))
                rows.write_parquet(parts[-1], compression="lz4")
                written[path] += len(rows)
            pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(whole)
            whole.replace(path)
    return written


def _batches(archive: Archive, side: str, reach: Reach | None) -> Iterator[pl.DataFrame]:
    """The first is empty, so that there is one."""
    stored, calendar, keys = archive.sides[side], archive.calendar, archive.series_table().drop("name")
    models = pl.Series(archive.models.names, dtype=pl.String)
    for blocks in [[], *stored.batches(stored.counts)]:
        rows = stored.table.read(blocks).drop_nulls("value").sort(stored.key)
        time = start_of(rows["period"], calendar)
        series = [column.gather(rows["series"]) for column in keys]
        if side == "actuals":
            # A sum of some of a period's rows would pass for its actual.
            unfinished = col("period") > reach.whole if reach else pl.lit(True)
            unfinished |= col("period") == reach.start if reach and reach.partial else False
            skipped = unfinished & col("opens").is_not_null()
            yield rows.select(*series, time.alias("time"), "value").remove(rows.select(skipped).to_series())
        else:
            yield rows.select(
                models.gather(rows["model"]).alias("model"),
                *series,
                pl.when(col("horizon").is_not_null()).then(moment(col("origin"), calendar)).alias("origin"),
                time.alias("time"),
                "value",
                *bound_columns(archive),
                pl.from_epoch("first_seen").dt.replace_time_zone("UTC"),
            )


def start_of(periods: pl.Series, calendar: Calendar) -> pl.Expr:
    starts = moment(pl.lit(calendar.instants(periods.to_numpy().astype(np.int64))), calendar)
    return starts if calendar.step else starts.dt.date()


def bound_columns(archive: Archive) -> list[pl.Expr]:
    """`lower_80` and `upper_80`, or else `q90`."""
    bounds = sorted(archive.forecasts.bounds, key=lambda name: (float(name.partition("_")[2]), name))
    levels = [name.partition("_")[2] for name in bounds]
    return [
        col(name).alias(name if levels.count(level) == 2 else quantile_label(name))
        for name, level in zip(bounds, levels, strict=True)
    ]


def moment(instants: pl.Expr, calendar: Calendar) -> pl.Expr:
    moments = pl.from_epoch(instants)
    return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(calendar.timezone) if calendar.step else moments
