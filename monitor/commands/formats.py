"""Writes a report's rows as a table, CSV or JSON."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any, TextIO

from monitor.evaluation.metrics import SIGN
from monitor.text import WIDTH, figure, one_line, percent, shorten, table

Record = dict[str, Any]
# A spreadsheet runs a cell that starts with one of these.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")

# The table's columns, most wanted first: as many are shown as fit.
SHOWN: dict[str, tuple[str, Callable[[Any], str]]] = {
    "pairs": ("pairs", "{:,.0f}".format),
    "bias": ("bias", partial(figure, signed=True)),
    "mae": ("MAE", figure),
    "rmse": ("RMSE", figure),
    "wape": ("WAPE", partial(percent, decimals=1)),
    "skill": ("skill", partial(percent, signed=True)),
    "value_added": ("added", partial(percent, signed=True)),
    "cost": ("cost", figure),
    "coverage_80": ("in 80%", percent),
    "coverage_95": ("in 95%", percent),
    "mase": ("MASE", figure),
    "wis": ("WIS", figure),
    "rmse_mae_ratio": ("RMSE/MAE", figure),
}


def write_json(records: Iterable[Record], out: TextIO) -> None:
    opening = "[\n"
    for record in records:
        out.write(opening + json.dumps(record))
        opening = ",\n"
    out.write("[]\n" if opening == "[\n" else "\n]\n")


def write_csv(records: Iterable[Record], keys: list[str], columns: list[str], out: TextIO) -> None:
    writer, cells = csv.writer(out), itemgetter(*keys, *columns)
    writer.writerow(keys + columns)
    for record in records:
        for key in keys:
            if isinstance(text := record[key], str) and text.lstrip(" ").startswith(FORMULA_STARTS):
                record[key] = f"'{text}"
        writer.writerow(cells(record))


def table_lines(title: str, records: list[Record], keys: list[str]) -> Iterator[str]:
    columns = readable_columns(records, keys)
    yield shorten(one_line(title), WIDTH)
    yield table(list(columns), list(zip(*columns.values(), strict=True)), left=len(keys))
    yield ""


def readable_columns(records: list[Record], keys: list[str]) -> dict[str, list[str]]:
    """By header."""
    shown = dict(SHOWN)
    if levels := [name for name in records[0] if name.startswith("coverage_")]:
        middle = levels[len(levels) // 2]
        if not shown.keys() & levels:
            shown[middle] = (f"in {middle.removeprefix('coverage_')}%", percent)
    most = 44 // sum(key in ("model", "series") for key in keys)
    columns = {
        key: [shorten(one_line("-" if record[key] is None else str(record[key])), most) for record in records]
        for key in keys
    }
    for name, (header, write) in shown.items():
        if any(record.get(name) is not None for record in records):
            wider = columns | {header: [write(record[name]) for record in records]}
            if sum(max(map(len, [header, *texts])) + 2 for header, texts in wider.items()) - 2 <= WIDTH:
                columns = wider
    return columns


FOOTNOTE = (
    f"{SIGN}\nWAPE is the error as a share of the actuals. Skill is the error saved against a naive forecast.\n"
    "--format csv or json has every metric, in full."
)
