"""Which tables hold the forecasts and the actuals."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import inspect

from monitor.discover import vocabulary as says
from monitor.discover.choices import Choices, narrowed, only
from monitor.discover.keys import shared_keys, stem
from monitor.discover.sample import Sample
from monitor.discover.values import has_actual, has_forecast, measures, unnamed_measures
from monitor.errors import ConfigError, MonitorError
from monitor.settings.fields import Place
from monitor.settings.load import validated
from monitor.source.relation import Relation, table_names
from monitor.source.session import Session

GLANCE, SAMPLE, MOST_TABLES = 200, 20_000, 300
PLACES = ("table", "query", "file")


def find_tables(session: Session, choices: Choices, files: Sequence[str]) -> tuple[Sample, Sample, list[Sample]]:
    """The forecasts; the actuals, which may be the same sample; and what could be master tables."""
    masters = [_sample(session, "attributes", {"file": file}, SAMPLE) for file in files]
    forecasts, actuals = (_given(session, choices, side) for side in ("forecasts", "actuals"))
    if (
        forecasts
        and actuals
        and "file" in actuals.place
        and has_actual(forecasts, says.ACTUAL | says.SOLD)
        and has_forecast(forecasts)
        and not has_actual(actuals, says.ACTUAL | says.SOLD | says.QUANTITY)
    ):
        masters, actuals = [actuals, *masters], None
        del choices.values["actuals.file"]
    everything = [] if choices["forecasts.file"] else _glances(session)
    forecasts, actuals = _sides(session, choices, everything, forecasts, actuals)
    keys = [column for column in forecasts.columns if not (column.is_time or column.is_empty)]
    for table in (own for own in everything if own.name not in (forecasts.name, actuals.name)):
        if any(stem(key) == stem(own) or key.distinct & own.distinct for key in keys for own in table.columns):
            masters.append(_sample(session, "table", table.place, SAMPLE))
    return forecasts, actuals, masters


def _sides(
    session: Session, choices: Choices, everything: list[Sample], forecasts: Sample | None, actuals: Sample | None
) -> tuple[Sample, Sample]:
    dated = [own for own in everything if any(column.is_time for column in own.columns) and measures(own)]
    if not forecasts:
        named = [own for own in dated if has_forecast(own) or says.words(own.name) & says.FORECAST]
        best = narrowed(named, lambda own: says.words(own.name) & says.FORECAST or has_actual(own))
        choices.set("forecasts.table", only(best, "the table of forecasts", "forecasts.table", everything).name)
        forecasts = _given(session, choices, "forecasts")
    assert forecasts
    others = [own for own in dated if own.name != forecasts.name and not has_forecast(own)]
    counts = {own.name: len(shared_keys(forecasts, own, set())) for own in others}
    has_rival = any(says.words(own.name) & (says.ACTUAL | says.SALES_TABLE) for own in others)
    is_alone = (
        not others
        and any(own.says(says.FORECAST) for own in measures(forecasts))
        and len(unnamed_measures(forecasts)) == 1
    )
    has_sales = has_forecast(forecasts) and not has_rival and (has_actual(forecasts, says.SOLD) or is_alone)
    if not actuals and (has_actual(forecasts) or has_sales):
        for key in (*PLACES, "encoding"):
            choices.set(f"actuals.{key}", choices[f"forecasts.{key}"], "the same as the forecasts'")
        return forecasts, forecasts
    if not actuals and choices["forecasts.file"]:
        raise ConfigError(
            f"{forecasts} has no column that looks like actuals. Name a second file that has them, "
            "or add --set actuals.value=COLUMN."
        )
    if not actuals:
        best = narrowed(
            others,
            lambda own: counts[own.name] == max(counts.values()),
            lambda own: says.words(own.name) & {"actual", "actuals"} or has_actual(own, {"actual", "actuals"}),
            lambda own: says.words(own.name) & (says.SALES_TABLE | says.words(forecasts.name)),
            lambda own: says.words(own.name) & says.ACTUAL or has_actual(own, says.ACTUAL | says.SOLD),
        )
        choices.set("actuals.table", only(best, "the table of actuals", "actuals.table", everything).name)
        actuals = _given(session, choices, "actuals")
    assert actuals
    return forecasts, forecasts if actuals.place == forecasts.place else actuals


def _given(session: Session, choices: Choices, side: str) -> Sample | None:
    if side == "actuals" and choices["actuals.value"] and choices["forecasts.file"]:
        choices.set("actuals.file", choices["forecasts.file"])
    place = {key: choices[f"{side}.{key}"] for key in (*PLACES, "where", "encoding") if choices[f"{side}.{key}"]}
    sample = _sample(session, side, place, SAMPLE) if place.keys() & PLACES else None
    if sample and not sample.columns[0].values:
        raise ConfigError(f"{sample} has no rows. Fill it, or name another.")
    return sample


def _sample(session: Session, label: str, place: dict[str, str], rows: int) -> Sample:
    return Sample(Relation(session, validated(Place, place), label), place, rows)


def _glances(session: Session) -> list[Sample]:
    def written(*parts: str) -> str:
        return ".".join('"' + part.replace('"', '""') + '"' if {".", '"'} & set(part) else part for part in parts)

    names = [written(name) for name in table_names(session)]
    if session.engine.dialect.name in ("postgresql", "duckdb", "mssql"):
        with session.errors():
            inspector = inspect(session.connection)
            schemas = {schema.rpartition(".")[2] for schema in inspector.get_schema_names()}
        for schema in sorted(schemas - {inspector.default_schema_name, "information_schema", "pg_catalog", "main"}):
            names += [written(schema, name) for name in table_names(session, schema)]
    if len(names) > MOST_TABLES:
        names = [name for name in names if says.words(name) & (says.FORECAST | says.ACTUAL | says.SOLD)][:MOST_TABLES]
    samples = []
    for name in names:
        with suppress(MonitorError):  # one that we may not read
            samples.append(_sample(session, "table", {"table": name}, GLANCE))
    return samples
