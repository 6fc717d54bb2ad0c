"""One monitor's archive: its forecasts, its actuals, and the series and models that they are about."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from monitor.archive.actuals import ActualCounts, ArchivedActuals
from monitor.archive.blobs import Blobs, from_json, read_one, to_json, to_parquet
from monitor.archive.context import Context, ContextIndex
from monitor.archive.forecasts import ArchivedForecasts, ForecastCounts
from monitor.archive.merge import ArchivedSide
from monitor.archive.paged import Layout
from monitor.periods import Calendar
from monitor.settings.monitor import SIDES
from monitor.source.names import Names, keys_of

# A series' key column cannot have one of these names in a table of ours.
OWN_COLUMNS = ("name", "model", "origin", "time", "value", "first_seen")


@dataclass
class Index:
    """This is part of the state's format."""

    layouts: dict[str, Layout] = field(default_factory=lambda: {side: Layout() for side in SIDES})
    forecasts: dict[int, ForecastCounts] = field(default_factory=dict)
    actuals: dict[int, ActualCounts] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)  # by number
    series_count: int = 0
    key_columns: tuple[str, ...] = ()  # as the series are stored
    reading: dict[str, dict[str, Any]] = field(default_factory=dict)  # by side, the settings that it was read by
    keep: str = ""
    sealed_through: int | None = None  # the newest period whose actuals have ever been whole
    context: ContextIndex = field(default_factory=ContextIndex)


class Archive:
    def __init__(self, blobs: Blobs, *, is_new: bool) -> None:
        self.blobs = blobs
        self._stored = b"" if is_new else read_one(blobs, "index")
        self.index = index = Index() if is_new else from_json(Index, self._stored)
        self.forecasts = ArchivedForecasts(blobs, index.layouts["forecasts"], index.forecasts)
        self.actuals = ArchivedActuals(blobs, index.layouts["actuals"], index.actuals)
        self.sides: dict[str, ArchivedSide[Any]] = {"forecasts": self.forecasts, "actuals": self.actuals}
        self.context = Context(blobs, index.context)
        # Numbers follow arrival, and a name may have no rows left.
        self.models = Names("models", index.models)

    @cached_property
    def series(self) -> Names:
        return Names("series", self.series_table(["name"])["name"].to_list())

    @property
    def series_count(self) -> int:
        """Without reading their names."""
        return len(self.series.names) if "series" in vars(self) else self.index.series_count

    def series_table(self, columns: list[str] | None = None) -> pl.DataFrame:
        """A row for each stored number: the series' `name`, and its keys as text."""
        if not self.index.series_count:
            return self._series_table([]).select(columns or pl.all())
        return pl.read_parquet(read_one(self.blobs, "series"), columns=columns)

    def keys(self) -> dict[str, pl.Series]:
        """Each series column by series, under the source's name."""
        columns = tuple(self.setting("series") or ())
        is_saved = (self.series_count, columns) == (self.index.series_count, self.index.key_columns)
        table = self.series_table() if is_saved else self._series_table(self.series.names)
        return dict(zip(columns, table.get_columns()[1:], strict=True))

    @property
    def calendar(self) -> Calendar:
        reading = self.index.reading.get("forecasts", {"frequency": "day"})
        return Calendar(**{key: reading[key] for key in ("frequency", "timezone", "week_starts") if key in reading})

    def setting(self, key: str) -> Any:
        """One of those that the forecasts were read by, unless it had its default."""
        return self.index.reading.get("forecasts", {}).get("side", {}).get(key)

    def save(self) -> None:
        index, key_columns = self.index, tuple(self.setting("series") or ())
        if (self.series_count, key_columns) != (index.series_count, index.key_columns):
            names = self.series.names
            index.series_count, index.key_columns = len(names), key_columns
            self.blobs.put("series", 0, to_parquet(self._series_table(names)))
        index.models = self.models.names
        if (data := to_json(index)) != self._stored:
            self.blobs.put("index", 0, data)

    def _series_table(self, names: list[str]) -> pl.DataFrame:
        columns = ["name"]
        for column in self.setting("series") or ():
            while column.lower() in (*OWN_COLUMNS, *map(str.lower, columns)):
                column += "_key"
            columns.append(column)
        rows = [(name, *keys_of(name, len(columns) - 1)) for name in names]
        return pl.DataFrame(rows, dict.fromkeys(columns, pl.String), orient="row")
