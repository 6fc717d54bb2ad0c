"""The figures that a monitor's digest rests on. Once made, they need no database."""

from dataclasses import dataclass

import numpy as np

from monitor.evaluation.cells import Cells, concat, level_label
from monitor.evaluation.ledger import Ledger
from monitor.periods import Floats, Ints
from monitor.settings.monitor import Monitor

CHART_BLOCKS = {"day": 91, "week": 52, "month": 24}
MONTHS = 3
NEGLIGIBLE = 1e-13  # of the actuals: no more than the rounding of floats
# One series' history is picked out of whole blocks, so among very many series it is shorter.
SERIES_HISTORY_CELLS = 2_000_000


@dataclass
class Trace:
    """A stream by block, as its mean period. A block counts once, however many origins forecast it."""

    cells: Cells
    periods: Floats

    @property
    def blocks(self) -> Ints:
        return self.cells.ints("block")

    @property
    def error(self) -> Floats:
        errors = self.cells["period_error"]
        return np.where(np.abs(errors) > NEGLIGIBLE * self.cells["abs_actual"], errors, 0) / self.periods

    @property
    def series(self) -> Floats:
        return self.cells["periods"] / self.periods

    @property
    def actual(self) -> Floats:
        return self.cells["period_actual"] / self.periods

    def since(self, first: int) -> "Trace":
        wanted = self.cells["block"] >= first
        return Trace(self.cells.take(wanted), self.periods[wanted])

    def per_interval(self, name: str, level: float) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.cells[f"{name}_{level_label(level)}"] / self.cells[f"intervals_{level_label(level)}"]


class Summary:
    """By default it is about the shortest window, and draws on the longest where that is too short to judge by."""

    def __init__(self, ledger: Ledger, monitor: Monitor, first: int | None = None, last: int | None = None) -> None:
        self.monitor, self.calendar, self.models, self.series = monitor, ledger.calendar, ledger.models, ledger.series
        self.measures = monitor.measures(ledger.levels)
        self.level = min(ledger.levels, key=lambda level: abs(level - 80), default=None)
        blocks = ledger.between(first, last)
        self.last = last = blocks[-1]
        if first is None:
            lengths = (monitor.window_blocks[0], monitor.window_blocks[-1], CHART_BLOCKS[self.calendar.block_name])
            self.first, self.long_first, self.chart_first = (max(last - length + 1, blocks[0]) for length in lengths)
            self.months_first = self.calendar.months_back(last, MONTHS)
        else:
            self.first = self.long_first = self.chart_first = self.months_first = blocks[0]
        before = 2 * self.first - last - 1
        oldest = min(before, self.long_first, self.chart_first, self.months_first)
        self.by_block = ledger.table("model", oldest, last)
        self._periods = self._periods_by_block(ledger, oldest)
        self.recent, self.before = self._metrics(self.first, last), self._metrics(before, self.first - 1)
        self.long = self._metrics(self.long_first, last)
        self.shared = self._on_shared_pairs(ledger.table("shared", self.long_first, last))
        self.by_horizon = ledger.total("horizon", self.long_first, last)
        cells = ledger.total("series", self.long_first, last)
        order = np.argsort(-cells["abs_error"], kind="stable")
        kept = ("model", "item", "pairs", "error", "abs_error", "abs_actual")
        self.by_series = {name: cells[name][order] for name in kept}  # the most error first
        self.series_counts = np.bincount(cells.ints("model"), minlength=len(self.models))

    def ranked(self) -> list[int]:
        """The models with recent pairs, best first."""
        measure = self.monitor.ranking

        def key(model: int) -> tuple[bool, bool, float, str]:
            value = self.shared.get(model, self.long[model]).get(measure, np.inf)
            return model not in self.recent, model not in self.shared, value, self.models[model]

        return sorted(self.long, key=key)

    def trace(self, model: int) -> Trace:
        cells = self.by_block.take(self.by_block["model"] == model)
        return Trace(
            cells, np.array([self._periods.get((block, model), 1.0) for block in cells.ints("block").tolist()])
        )

    def series_traces(self, ledger: Ledger, series: int) -> dict[int, Trace]:
        """By model."""
        affordable = SERIES_HISTORY_CELLS // len(self.by_series["item"])
        first = max(self.chart_first, min(self.long_first, self.last - affordable + 1))
        tables = ledger.each("series", first, self.last)
        cells = concat(ledger.levels, [own.take(own["item"] == series) for _, own in tables])
        parts = {model: cells.take(cells["model"] == model) for model in np.unique(cells.ints("model")).tolist()}
        return {model: Trace(part, part["periods"]) for model, part in parts.items()}

    def _periods_by_block(self, ledger: Ledger, first: int) -> dict[tuple[int, int], float]:
        """By block and model, where a block has several: a shop is not open at all hours."""
        if not self.calendar.step:
            return {}
        hours = ledger.table("hour", first, self.last)
        places, counts = np.unique([hours.ints("block"), hours.ints("model")], axis=1, return_counts=True)
        return dict(zip(map(tuple, places.T.tolist()), (counts * 3600 / self.calendar.step).tolist(), strict=True))

    def _metrics(self, first: int, last: int) -> dict[int, dict[str, float]]:
        return self._by_model(self.by_block.take((self.by_block["block"] >= first) & (self.by_block["block"] <= last)))

    def _by_model(self, by_block: Cells) -> dict[int, dict[str, float]]:
        """Without the undefined metrics."""
        cells = by_block.by("model")
        columns = {name: values.tolist() for name, values in self.measures.of(cells).items()}
        return {
            model: {name: values[place] for name, values in columns.items() if values[place] == values[place]}
            for place, model in enumerate(cells.ints("model").tolist())
        }

    def _on_shared_pairs(self, shared: Cells) -> dict[int, dict[str, float]]:
        """For the models that were there most of the time and still are, over the blocks in which they all were."""
        shared = shared.take(np.isin(shared["model"], list(self.recent)))
        presence = np.bincount(shared.ints("model"), minlength=1)
        shared = shared.take(2 * presence[shared.ints("model")] > presence.max())
        _, place, counts = np.unique(shared["block"], return_inverse=True, return_counts=True)
        shared = shared.take(counts[place] == (2 * presence > presence.max()).sum())
        blocks = shared.ints("block").tolist() or [self.last]
        self.shared_span = min(blocks), max(blocks)
        return self._by_model(shared)
