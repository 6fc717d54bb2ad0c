"""The pairs themselves, for work that no report does."""

from collections.abc import Iterator

import polars as pl
from polars import col

from monitor.archive.export import bound_columns, moment, start_of
from monitor.evaluation.query import DIMENSION
from monitor.evaluation.report import Answer
from monitor.evaluation.selection import blocks_of, select

OWN_COLUMNS = ("time", "forecast", "actual", "error")


class PairList(Answer):
    def frames(self) -> Iterator[pl.DataFrame]:
        scores, calendar, dimensions = self.scores, self.scores.calendar, self.scores.dimensions
        bounds = scores.archive.forecasts.bounds
        models = pl.Series("model", scores.models, pl.String)
        names = {"series": "series"} | {
            f"{own}_key" if own in OWN_COLUMNS else own: DIMENSION + own for own in dimensions.names
        }
        if not scores.blocks:
            yield pl.DataFrame(schema=["model", *names, "origin", "time", "horizon", *OWN_COLUMNS[1:]])
            return
        blocks = blocks_of(scores, self.query)  # where there is none, any other gives the columns
        for rows in select(scores, self.query, blocks or [min(scores.blocks)], ["origin", *bounds]):
            rows = rows.sort("period", "model", "origin", "series") if blocks else rows.clear()
            figures = rows.select(
                pl.when(col("horizon").is_not_null()).then(moment(col("origin"), calendar)).alias("origin"),
                start_of(rows["period"], calendar).alias("time"),
                "horizon",
                col("value").alias("forecast"),
                "actual",
                (col("value") - col("actual")).alias("error"),
                *bound_columns(scores.archive),
            )
            labels = [dimensions.values(key).gather(rows["series"]).alias(name) for name, key in names.items()]
            yield pl.DataFrame([models.gather(rows["model"]), *labels, *figures])
