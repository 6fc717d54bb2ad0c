"""The history as the detectors see it: without the incidents that the user excluded."""

from collections.abc import Iterator, Sequence

import numpy as np

from monitor.evaluation.cells import Cells
from monitor.evaluation.ledger import Kind, Ledger
from monitor.settings.alerts import Exclusion


class Excluding(Ledger):
    def __init__(self, whole: Ledger, incidents: Sequence[Exclusion]) -> None:
        numbers = {name: number for number, name in enumerate(whole.series)}
        self._series = [
            (exclusion.blocks(whole.calendar), [numbers[name] for name in exclusion.series if name in numbers])
            for exclusion in incidents
        ]
        ranges = [exclusion.blocks(whole.calendar) for exclusion in incidents if not exclusion.series]
        blocks = [block for block in whole.between() if not any(block in excluded for excluded in ranges)]
        super().__init__(whole.shelf, whole.calendar, whole.levels, blocks, whole.models, whole.series)

    def _cover(self, kind: Kind, first: int | None, last: int | None, spans: Sequence[int]) -> Iterator[Cells]:
        return super()._cover(kind, first, last, ())  # the merged runs include the incidents

    def _read(self, kind: str, keys: list[int]) -> Iterator[tuple[int, Cells]]:
        for block, cells in super()._read(kind, keys):
            if not (series := [number for blocks, own in self._series if block in blocks for number in own]):
                yield block, cells
            elif kind == "horizon":
                cells["error"] = np.nan  # it cannot be told apart by series
                yield block, cells
            else:
                by_series = cells if kind == "series" else dict(super()._read("series", [block]))[block]
                kept = by_series.take(~np.isin(by_series["item"], series))
                yield block, kept if kind == "series" else kept.by("block", "model")
