"""Puts the findings together, and writes them as a configuration."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from monitor.discover import vocabulary as says
from monitor.discover.business import advise_on_stock_outs, choose_attributes
from monitor.discover.choices import GIVEN, Choices
from monitor.discover.keys import choose_keys, named
from monitor.discover.sample import Column, Sample
from monitor.discover.tables import find_tables
from monitor.discover.timing import choose_frequency, choose_times
from monitor.discover.values import choose_values, measures
from monitor.errors import ConfigError
from monitor.evaluation.evaluate import evaluate
from monitor.evaluation.notes import ROUTINE, held
from monitor.evaluation.query import Query
from monitor.evaluation.scores import Scores
from monitor.settings.load import validated
from monitor.settings.monitor import Actuals, Forecasts, Monitor, Side
from monitor.source.numbers import read_numbers, readings
from monitor.source.session import Session
from monitor.source.times import read_times
from monitor.text import one_line
from monitor.words import number

FAR_APART = 2.5
HINTS = {
    "unit": "unit: loaves  # for sentences",
    "timezone": "timezone: Europe/London  # of the periods; UTC unless set",
}


def propose(session: Session, choices: Choices, files: Sequence[str] = ()) -> Monitor:
    """`files` are master tables."""
    forecasts, actuals, masters = find_tables(session, choices, files)
    choose_times(forecasts, "forecasts", choices)
    if actuals is forecasts:
        for key in ("time", "date_format", "changed"):
            choices.set(f"actuals.{key}", choices[f"forecasts.{key}"])
    else:
        choose_times(actuals, "actuals", choices)
    choose_values(forecasts, actuals, choices)
    choose_keys(forecasts, actuals, choices)
    for side, sample in (("forecasts", forecasts), ("actuals", actuals)):
        _choose_decimal(sample, side, choices)
    is_finer = choose_frequency(forecasts, actuals, choices)
    monitor = validated(Monitor, choices.nested())
    _choose_data_lag(forecasts, monitor, choices)
    if actuals is not forecasts:
        _choose_combine(forecasts, actuals, monitor, is_finer, choices)
    choose_attributes(forecasts, masters, choices)
    advise_on_stock_outs(actuals, choices)
    return validated(Monitor, choices.nested())


def configuration(name: str, choices: Choices) -> Iterator[str]:
    """Its lines."""
    yield "# Written by `forecast-monitor init`. docs/settings.md has every key."
    yield f"monitors:\n  {name}:"
    tree = choices.nested()
    sides: dict[str, type[Side]] = {"forecasts": Forecasts, "actuals": Actuals}
    yield from (
        _line(key, tree[key], choices.comments.get(key), 4)
        for key in Monitor.model_fields
        if key in tree and key not in sides
    )
    yield from (f"    # {hint}" for key, hint in HINTS.items() if key not in tree)
    for side, kind in sides.items():
        yield f"    {side}:"
        for key in (key for key in kind.model_fields if key in tree[side]):
            yield _line(key, tree[side][key], choices.comments.get(f"{side}.{key}"), 6)
    if choices["actuals.combine"] == "sum" and "actuals.missing" not in choices:
        yield "      # missing: zero  # if a period without rows means that nothing was sold"


def _line(key: str, value: Any, comment: str | None, indent: int) -> str:
    text = yaml.safe_dump([value], default_flow_style=True, width=10**6, allow_unicode=True, sort_keys=False).strip()
    return f"{' ' * indent}{key}: {text[1:-1]}" + (f"  # {one_line(comment)}" if comment else "")


def _choose_decimal(sample: Sample, side: str, choices: Choices) -> None:
    columns = [{value.strip() for value in column.values if isinstance(value, str)} for column in measures(sample)]
    texts = set().union(*columns)
    marks = {next(iter(found)) for text in texts if len(found := readings(text)) == 1}
    if not marks and choices["forecasts.decimal"] and side == "actuals":
        marks = {choices["forecasts.decimal"]}
    # Between semicolons, or beside 988, the dot in 1.043 may well mark thousands.
    dotted = [{"." in text for text in own if readings(text)} for own in columns]
    may_group = any(True in own and (False in own or sample.relation.separator == ";") for own in dotted)
    is_unclear = any("," in text for text in texts) or (marks != {"."} and may_group)
    if f"{side}.decimal" in choices or not (is_unclear or marks == {","}):
        return
    if len(marks) != 1:
        example = next(text for text in sorted(texts) if "," in text or "." in text)
        raise ConfigError(
            f"Cannot tell how the numbers in {sample} are written, such as {example!r}. "
            f"Add --set {side}.decimal=, or --set {side}.decimal=."
        )
    choices.set(f"{side}.decimal", marks.pop())


def choose_keep(scores: Scores, choices: Choices) -> None:
    """To mirror a live table would lose its history, so this takes clear names, and no forecast that still waits."""
    place = Path(choices["forecasts.table"] or choices["forecasts.file"] or "").name
    origin = says.words(choices["forecasts.origin"] or "")
    is_one_table = all(choices[f"forecasts.{key}"] == choices[f"actuals.{key}"] for key in ("table", "query", "file"))
    is_named = (says.words(place) | origin) & says.BACKTEST or (is_one_table and "cutoff" in origin)
    if is_named and scores.blocks and not held(scores)[ROUTINE] and "keep" not in choices:
        choices.set("keep", "source", "a backtest: each run of it replaces the last")
        choices.notes.append(
            "This looks like a backtest's output, so `keep: source` mirrors it and keeps no earlier run. "
            "If these forecasts are live, remove that line."
        )


def check_sizes(scores: Scores, choices: Choices) -> None:
    """A wrong table, column or way to combine rows shows as forecasts of quite another size than their actuals."""
    ratios = {
        model: 1 + bias for model, bias in evaluate(scores, Query((), ["relative_bias"])).drop_nulls().iter_rows()
    }
    far = [model for model, ratio in ratios.items() if not 1 / FAR_APART < ratio < FAR_APART]
    if far and len(far) == len(ratios) and choices.comments["actuals.value"] != GIVEN:
        raise ConfigError(
            f"The forecasts are {number(ratios[far[0]])} times the size of {choices['actuals.value']}, so a choice "
            "above may be wrong. Correct it with --set, or confirm it with --set actuals.value=NAME."
        )
    for model in far:
        name, ratio = scores.models[model], number(ratios[model])
        choices.notes.append(f"{name} is {ratio} times the size of the actuals. Check that it is a forecast of them.")


def _column(sample: Sample, name: object) -> Column:
    """The relation says which columns there are, if this is none."""
    return named(sample, sample.relation.field(str(name), "column").column.key)  # type: ignore[return-value]


def _choose_data_lag(sample: Sample, monitor: Monitor, choices: Choices) -> None:
    side = monitor.forecasts
    if side.origin:
        time, origin = (read_times(_column(sample, name).values, monitor, side) for name in (side.time, side.origin))
        has_zero = (time.usable & origin.usable & (time.period == origin.period)).any()
    else:
        has_zero = (
            side.horizon and (read_numbers(sample.all_of(_column(sample, side.horizon)), side.decimal) == 0).any()
        )
    if has_zero:
        choices.set("forecasts.data_lag", 1, "horizon 0 occurs, so the origin's own actual was not yet known")


def _choose_combine(forecasts: Sample, actuals: Sample, monitor: Monitor, is_finer: bool, choices: Choices) -> None:
    """Many rows for one period are summed, averaged or versions: whichever comes nearest to the forecasts' size."""
    side, value = monitor.actuals, monitor.forecasts.value
    periods = read_times(_column(actuals, side.time).values, monitor, side).period.tolist()
    values = read_numbers(_column(actuals, side.value).values, side.decimal).tolist()
    groups: dict[tuple[object, ...], list[float]] = defaultdict(list)
    for own, *key in zip(values, periods, *(_column(actuals, name).keys for name in side.series), strict=True):
        groups[tuple(key)] += [own] * (own == own)
    if not (filled := list(filter(None, groups.values()))):
        return
    if not is_finer and np.mean([len(own) > 1 for own in filled]) < 0.2:
        return
    column = _column(forecasts, next(iter(value.values())) if isinstance(value, dict) else value)
    size = np.nanmean(np.abs(read_numbers(column.values, monitor.forecasts.decimal)))
    total, mean = (np.mean([abs(how(own)) for own in filled]) for how in (np.sum, np.mean))
    if total <= 1.2 * mean or size**2 >= total * mean:
        choices.set("actuals.combine", "sum", "many rows make one period")
    elif is_finer or not side.changed:
        choices.set("actuals.combine", "mean", "many rows make one period, and each is about the size of a forecast")
