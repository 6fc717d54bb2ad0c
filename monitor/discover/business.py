"""Which tables describe the series, which of their columns is a price, and which models are steps of one plan."""

from collections.abc import Sequence

from monitor.discover import vocabulary as says
from monitor.discover.choices import Choices, narrowed
from monitor.discover.keys import named, overlap, stem
from monitor.discover.sample import Column, Sample
from monitor.errors import ConfigError, listing


def choose_attributes(forecasts: Sample, others: Sequence[Sample], choices: Choices) -> None:
    """A master table has one row for each value of some series columns. A file was named as one, so it must be."""
    keys = [column for name in choices["forecasts.series"] or () if (column := named(forecasts, name))]
    keys = [Column(column.name, forecasts.all_of(column)) for column in keys] if others else keys
    found, prices = [], []
    for table in others if "attributes" not in choices else ():
        matches = {key.name: column for key in keys if (column := _counterpart(key, table))}
        fitting = [
            own
            for own in (*([name] for name in matches), list(matches))
            if own and _is_unique([matches[name] for name in own])
        ]
        if table.place.get("file") and not matches:
            raise ConfigError(
                f"{table} shares no series column with the forecasts. "
                f"Add --set 'attributes=[{{file: FILE, keys: {{COLUMN: ITS_NAME}}}}]'."
            )
        chosen = fitting[0] if fitting else list(matches) if table.place.get("file") else []
        rest = [column for column in table.columns if column not in [matches[name] for name in chosen]]
        if chosen and rest:
            same = all(matches[name].name == name for name in chosen)
            found.append(table.place | {"keys": chosen if same else {name: matches[name].name for name in chosen}})
            prices += [
                column for column in rest if column.is_number and column.says(says.PRICE) and not column.is_empty
            ]
    choices.set("attributes", found or None, "every other column is a dimension")
    prices = narrowed(prices, lambda own: own.says({"price"}), lambda own: own.name.lower() in ("price", "unit_price"))
    if len(prices) == 1 and choices["attributes"] is found:
        currencies = [word.upper() for word in prices[0].words & says.CURRENCIES]
        choices.set(
            "weight", {"column": prices[0].name} | ({"unit": currencies[0]} if currencies else {}), "for `--weight`"
        )
    elif prices and "weight" not in choices:
        choices.notes.append(f"Any of {listing(prices)} could be the price. Name one in `weight: {{column: NAME}}`.")


def choose_steps(models: Sequence[str], choices: Choices) -> None:
    """Only where each is named like one step, and the first is the statistical forecast."""
    ranks = [
        next((rank for rank, words in enumerate(says.STEPS) if says.words(model) & words), None) for model in models
    ]
    if len(models) > 1 and None not in ranks and len(set(ranks)) == len(ranks) and 0 in ranks:
        steps = [model for _, model in sorted(zip(ranks, models, strict=True))]
        choices.set("steps", steps, "`compare` judges each against the one before")


def advise_on_stock_outs(actuals: Sample, choices: Choices) -> None:
    for column in (own for own in actuals.columns if own.says(says.STOCK_OUT) and "actuals.ignore" not in choices):
        if flags := column.distinct & {"1", "true", "True", "TRUE", "Y", "y", "yes", "Yes"}:
            quote, flag = actuals.relation.session.engine.dialect.identifier_preparer.quote, min(flags)
            is_text = any(isinstance(value, str) for value in column.values)
            condition = f"{quote(column.name)} = {repr(flag) if is_text else flag}"
            choices.notes.append(
                f"Sales during a stock-out are not demand. "
                f"To leave them unscored, set `ignore: {condition}` under `actuals`."
            )


def _counterpart(key: Column, table: Sample) -> Column | None:
    """The column with a series column's values. Numbers could be anything's, so a name must agree too."""
    wanted = stem(key)
    is_its_table = any(word.startswith(wanted) for word in says.words(table.name))

    def is_named(column: Column) -> bool:
        return stem(column) == wanted or (is_its_table and column.ends_in(says.IDENTIFIER | {"name"}))

    alike = [
        own for own in table.columns if own.values and overlap(key, own) > 0.5 and (is_named(own) or not key.is_number)
    ]
    return next(iter(narrowed(alike, lambda own: stem(own) == wanted, is_named)), None)


def _is_unique(columns: list[Column]) -> bool:
    keys = list(zip(*(column.keys for column in columns), strict=True))
    return len(set(keys)) > 0.9 * len(keys)
