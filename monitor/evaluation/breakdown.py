"""A monitor's metrics, grouped as a report asks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import Any, Self

import numpy as np

from monitor.errors import ConfigError, suggestion
from monitor.evaluation.cells import NO_HORIZON, Cells, concat, merge, total
from monitor.evaluation.groups import renumber
from monitor.evaluation.ledger import Kind, Ledger
from monitor.evaluation.metrics import Measures
from monitor.periods import WEEKDAYS, Calendar, Floats, Ints

ITEMS: tuple[Kind, ...] = ("series", "horizon", "hour")
TIMES = ("day", "week", "month", "weekday")
BATCH_CELLS = 50_000


@dataclass(frozen=True)
class By:
    item: Kind | None = None
    time: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        words = {word.strip().lower() for word in text.split(",")} - {"", "model", "monitor"}
        for word in words - {*ITEMS, *TIMES}:
            raise ConfigError(f"--by cannot be {word!r}. {suggestion(word, (*ITEMS, *TIMES))}")
        items, times = [item for item in ITEMS if item in words], [time for time in TIMES if time in words]
        if len(items) > 1 or len(times) > 1:
            raise ConfigError(f"--by takes at most one of {', '.join(ITEMS)}, and one of {', '.join(TIMES)}.")
        return cls(next(iter(items), None), next(iter(times), None))

    @property
    def keys(self) -> list[str]:
        return [key for key in (self.item, self.time) if key]

    def check(self, name: str, calendar: Calendar) -> None:
        too_fine = {"week": ("hour", "day", "weekday"), "month": ("hour", "day", "weekday", "week"), "day": ("hour",)}
        for key in set(self.keys) & set(too_fine.get(calendar.frequency, ())):
            raise ConfigError(
                f"The monitor {name!r} has one period a {calendar.frequency}, so it has no figures by {key}. "
                "Change --by, or pick another with --monitor."
            )


@dataclass
class Batch:
    """Rows of a report, as columns."""

    keys: dict[str, list[Any]]
    values: dict[str, Floats]

    def records(self) -> Iterator[dict[str, Any]]:
        """Undefined values are None."""
        columns = self.keys | {
            name: [None if value != value else value for value in values.tolist()]
            for name, values in self.values.items()
        }
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def breakdown(ledger: Ledger, measures: Measures, by: By, first: int | None, last: int | None) -> Iterator[Batch]:
    """Sorted by time, model and item."""
    model_rank = _ranks(ledger.models)
    series_rank = _ranks(ledger.series) if by.item == "series" else None
    for cells in _batched(ledger, _grouped(ledger, by, first, last)):
        cells, values = (cells, measures.of(cells)) if by.item else measures.pooled(cells, "block", "model")
        time, model, item = cells.ints("block"), cells.ints("model"), cells.ints("item")
        order = np.lexsort((item if series_rank is None else series_rank[item], model_rank[model], time))
        keys: dict[str, list[Any]] = {"model": [ledger.models[number] for number in model[order].tolist()]}
        if by.item == "series":
            keys["series"] = [ledger.series[number] for number in item[order].tolist()]
        elif by.item:
            keys[by.item] = [None if number == NO_HORIZON else number for number in item[order].tolist()]
        if by.time:
            labels = {group: time_label(by.time, group) for group in set(time.tolist())}
            keys[by.time] = [labels[group] for group in time[order].tolist()]
        yield Batch(keys, {name: column[order] for name, column in values.items()})


def time_group(calendar: Calendar, time: str | None, block: int) -> int:
    """A weekday's number, or the ordinal of the group's first day. A week belongs to the month in which it starts."""
    day = calendar.first_day(block)
    if time == "weekday":
        return day.weekday()
    return (day.replace(day=1) if time == "month" else calendar.week_start(day) if time == "week" else day).toordinal()


def by_time(ledger: Ledger, by_block: Cells, time: str) -> Cells:
    """Merges cells by model and time group, which becomes their item."""
    blocks, position = renumber(by_block.ints("block"))
    groups = np.array([time_group(ledger.calendar, time, block) for block in blocks.tolist()], dtype=np.int64)
    return merge(ledger.levels, by_block.columns(), {"model": by_block.ints("model"), "item": groups[position]})


def worst_cells(by_series: Cells, most: int) -> Ints:
    """Each model's series with the greatest sum of absolute errors, worst first."""
    order = np.lexsort((-by_series["abs_error"], by_series["model"]))
    models = by_series["model"][order]
    return order[np.arange(len(order)) - np.searchsorted(models, models) < most]


def time_label(time: str, group: int) -> str:
    return WEEKDAYS[group] if time == "weekday" else date.fromordinal(group).isoformat()[: 7 if time == "month" else 10]


def _grouped(ledger: Ledger, by: By, first: int | None, last: int | None) -> Iterator[Cells]:
    """Each time group's cells by model and item, with the group's number in place of the block."""
    kind = by.item or "series"

    def group_of(block: int) -> int:
        return time_group(ledger.calendar, by.time, block)

    def labelled(block: int, cells: Cells) -> Cells:
        cells["block"] = group_of(block)
        return cells

    each = (labelled(block, cells) for block, cells in ledger.each(kind, first, last))
    if by.time is None:
        yield ledger.total(kind, first, last)
    elif by.time == "weekday":
        yield total(ledger.levels, each, "block", "model", "item")
    elif by.time == ledger.calendar.block_name:
        yield from each
    else:
        for _, run in groupby(ledger.between(first, last), group_of):
            blocks = list(run)
            yield labelled(blocks[0], ledger.total(kind, blocks[0], blocks[-1]))


def _batched(ledger: Ledger, tables: Iterator[Cells]) -> Iterator[Cells]:
    held: list[Cells] = []
    size = 0
    for cells in tables:
        held.append(cells)
        size += len(cells)
        if size > BATCH_CELLS:
            yield concat(ledger.levels, held)
            held, size = [], 0
    if size:
        yield concat(ledger.levels, held)


def _ranks(names: Sequence[str]) -> Ints:
    return np.argsort(sorted(range(len(names)), key=names.__getitem__))
