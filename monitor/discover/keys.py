"""Which columns name the model and the series."""

from monitor.discover import vocabulary as says
from monitor.discover.choices import Choices, narrowed, only
from monitor.discover.sample import Column, Sample
from monitor.errors import ConfigError, listing

TAKEN = (".time", ".origin", ".horizon", ".quantile", ".changed", ".value")
DIFFERING = 0.2  # of the rows, before a further column is thought to be needed


def choose_keys(forecasts: Sample, actuals: Sample, choices: Choices) -> None:
    taken = {str(value).lower() for key, value in choices.values.items() if key.endswith(TAKEN)}
    if "forecasts.model" not in choices and not isinstance(choices["forecasts.value"], dict):
        models = [column for column in _labels(forecasts, taken) if column.says(says.MODEL)]
        best = narrowed(
            models,
            lambda own: not own.says({"version", "run"}),
            lambda own: own.says({"model"}),
            lambda own: not own.is_number,
        )
        choices.set("forecasts.model", only(best, "the column of models", "forecasts.model").name if best else None)
    taken.add(str(choices["forecasts.model"]).lower())
    if "forecasts.series" in choices or "actuals.series" in choices:
        choices.set("actuals.series", choices["forecasts.series"])
        choices.set("forecasts.series", choices["actuals.series"])
    elif pairs := _needed(forecasts, shared_keys(forecasts, actuals, taken), choices):
        choices.set("forecasts.series", [own.name for own, _ in pairs])
        choices.set("actuals.series", [other.name for _, other in pairs])
    if not (
        {"forecasts.model", "forecasts.changed"} & choices.values.keys() or isinstance(choices["forecasts.value"], dict)
    ):
        _ask_what_tells_apart(forecasts, taken, choices)


def shared_keys(forecasts: Sample, actuals: Sample, taken: set[str]) -> list[tuple[Column, Column]]:
    own, others = ([c for c in _labels(sample, taken) if not _is_remark(c)] for sample in (forecasts, actuals))
    if forecasts is actuals:
        varying = [column for column in own if not column.is_number and len(forecasts.all_of(column)) > 1]
        return [(column, column) for column in own if column in varying or column.says(says.KEY | says.IDENTIFIER)]
    pairs: list[tuple[Column, Column]] = []
    for column in own:
        by_name = [other for other in others if _stem(other) == _stem(column)]
        by_values = [other for other in others if not column.is_number and _overlap(column, other) > 0.5]
        by_words = [other for other in others if column.words & other.words & says.KEY and _overlap(column, other)]
        best = narrowed(by_name or by_values or by_words, lambda other, column=column: _overlap(column, other))  # type: ignore[misc]
        is_key = column.says(says.KEY | says.IDENTIFIER) or (best and _overlap(column, best[0]))
        if best and is_key and all(other is not best[0] for _, other in pairs):
            pairs.append((column, best[0]))
    return pairs


def named(sample: Sample, name: object) -> Column | None:
    return next((column for column in sample.columns if column.name.lower() == str(name).lower()), None)


def _labels(sample: Sample, taken: set[str]) -> list[Column]:
    def is_label(column: Column) -> bool:
        if column.is_number and (not column.is_whole or column.says(says.HORIZON | says.LOWER | says.UPPER)):
            return False
        is_row_number = len(column.distinct) == len(column.values) > 1 and not column.says(says.KEY | says.MODEL)
        return not (column.is_time or column.is_empty or is_row_number)

    return [column for column in sample.columns if column.name.lower() not in taken and is_label(column)]


def _is_remark(column: Column) -> bool:
    return column.says(says.REMARK | says.TIME | says.MODEL | {"run", "year"}) and not column.says(says.KEY)


def _stem(column: Column) -> str:
    whole = max(column.words, key=len)
    return next((whole.removesuffix(end) for end in column.words & says.IDENTIFIER if whole != end), whole)


def _overlap(one: Column, other: Column) -> float:
    return len(one.distinct & other.distinct) / min(len(one.distinct), len(other.distinct))


def _needed(sample: Sample, pairs: list[tuple[Column, Column]], choices: Choices) -> list[tuple[Column, Column]]:
    """Without those that only describe another key or the time, as a region does a store."""

    def describes(column: Column, other: Column | None) -> bool:
        return bool(
            other
            and len(column.distinct) > 1
            and len({*zip(column.keys, other.keys, strict=True)}) == len(other.distinct)
        )

    time, kept = named(sample, choices["forecasts.time"]), list(pairs)
    for pair in sorted(pairs, key=lambda pair: (pair[0].says(says.IDENTIFIER), -pairs.index(pair))):
        of_time = describes(pair[0], time) and not pair[0].says(says.KEY | says.IDENTIFIER)
        if of_time or any(describes(pair[0], other[0]) for other in kept if other is not pair):
            kept.remove(pair)
    return kept


def _ask_what_tells_apart(sample: Sample, taken: set[str], choices: Choices) -> None:
    names = [choices[f"forecasts.{role}"] for role in ("time", "origin", "horizon", "quantile")]
    keys = [column.keys for name in [*names, *(choices["forecasts.series"] or ())] if (column := named(sample, name))]
    count = len({*zip(*keys, strict=True)})
    telling = [
        own for own in _labels(sample, taken) if len({*zip(own.keys, *keys, strict=True)}) > (1 + DIFFERING) * count
    ]
    if telling := [column for column in telling if not column.is_number or len(column.distinct) < 20]:
        raise ConfigError(
            f"Several forecasts share a period, and differ in {listing(telling)}. If that names the model, add "
            f"--set forecasts.model={telling[0]}. If it names the series, set forecasts.series and actuals.series."
        )
