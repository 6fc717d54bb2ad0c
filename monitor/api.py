"""The Python API. It puts the same questions as the command line, and each answer is a pandas DataFrame.

What the command line says under a table is in the frame's `attrs["notes"]`, and is logged as a warning.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import date
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict, Unpack

import pandas as pd
import polars as pl
from pydantic import SecretStr

from monitor.discover.choices import Choices
from monitor.discover.proposal import check_sizes, propose
from monitor.errors import ConfigError, MonitorError
from monitor.evaluation.compare import Comparison
from monitor.evaluation.listing import PairList
from monitor.evaluation.question import Question
from monitor.evaluation.report import Answer, Report
from monitor.evaluation.scores import Scores
from monitor.pipeline.dry_run import DryRun
from monitor.pipeline.runner import real_time
from monitor.settings.load import Settings, load, validated
from monitor.settings.monitor import NO_DATABASE
from monitor.source.connect import open_session
from monitor.store.database import NO_STATE, Store
from monitor.store.state import empty_state, load_state

log = logging.getLogger(__name__)
Table = pd.DataFrame | pl.DataFrame | pl.LazyFrame | str | PathLike[str]
SPELLINGS = {"start": "from", "from_": "from", "end": "to", "models": "model", "horizons": "horizon"}


class Options(TypedDict, total=False):
    """Those of `forecast-monitor report`. `compare` takes no `model` and none of the last four."""

    by: str | Sequence[str]
    """Any mix of dimensions, series, horizon, origin, event, hour, day, week, month, quarter, year and weekday."""
    where: Mapping[str, object]
    """A value, or a list of which any will do, by dimension: `{"store": ["S3", "S4"]}`."""
    model: str | Sequence[str]
    horizon: int | str | Iterable[int]
    """`1`, `[1, 3]` or `"1-7"`."""
    start: date | str
    end: date | str
    """Inclusive. A period belongs to the range that holds its first day."""
    level: str | Sequence[str]
    """Scores the totals by these dimensions, or `"total"`."""
    weight: str | bool
    """The attribute that each series' values are multiplied by; True for the monitor's own `weight`."""
    shared: bool
    """Only the pairs that all the models have."""
    metrics: str | Sequence[str]
    sort: str
    """A column, largest first."""
    top: int
    """Rows for each model."""


def score(
    forecasts: Table,
    actuals: Table | None = None,
    *,
    attributes: Table | Sequence[Table] = (),
    settings: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """Each model's metrics, with no state, configuration or database.

    Tables are pandas or Polars frames, or paths of CSV or Parquet files. `actuals` can be left out where `forecasts`
    has both, and `attributes` are master tables that share a series column. Columns are guessed as `init` guesses
    them; `settings` settles any key of a monitor, like `{"forecasts.time": "date", "season": 12}`.
    """
    question, choices = _question(options), Choices(_flat(settings or {}))
    masters = attributes if isinstance(attributes, list | tuple) else [attributes]
    with TemporaryDirectory(prefix="forecast-monitor-") as folder:
        choices.set("forecasts.file", _file(forecasts, Path(folder, "forecasts")))
        choices.set("actuals.file", None if actuals is None else _file(actuals, Path(folder, "actuals")))
        files = [_file(own, Path(folder, f"attributes{number or ''}")) for number, own in enumerate(masters)]
        with closing(open_session(SecretStr(NO_DATABASE), 0)) as session:
            try:
                monitor = propose(session, choices, files)
            except ConfigError as error:
                text = (
                    str(error).replace(f"{folder}/", "").replace(".parquet", "") if folder in str(error) else str(error)
                )
                raise ConfigError(
                    text + ' From Python, --set KEY=VALUE is settings={"KEY": "VALUE"}.' * ("--set" in text)
                ) from None
        dry_run = DryRun(empty_state("score", monitor), real_time(), lambda *_: None)
    dry_run.raise_problem()
    check_sizes(dry_run.scores, choices)
    return _frame(Report(dry_run.scores, question), [*choices.notes, *dry_run.left_out(examples=False)])


def open(config: str | PathLike[str] = "forecast-monitor.yaml") -> dict[str, "Monitor"]:
    """The monitors of a configuration, by name. They read its state, also while the daemon runs."""
    settings = load(Path(config))
    return {name: Monitor(settings, name) for name in settings.monitors}


class Monitor:
    """One monitor's stored forecasts. Each call sees the state as it then is, and holds nothing open."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._settings, self.name = settings, name

    def __repr__(self) -> str:
        return f"<Monitor {self.name!r}>"

    def report(self, **options: Unpack[Options]) -> pd.DataFrame:
        """The rows of `forecast-monitor report`: each model's metrics, in any slice."""
        return self._ask(Report, _question(options))

    def compare(
        self,
        challenger: str | None = None,
        champion: str | None = None,
        *,
        metric: str = "mae",
        **options: Unpack[Options],
    ) -> pd.DataFrame:
        """The rows of `forecast-monitor compare`: two models on their shared pairs, or else each of the steps."""
        if (challenger is None) != (champion is None):
            raise ConfigError(
                "Name two models, the challenger and then the champion; or none, for the monitor's `steps`."
            )
        names = None if challenger is None or champion is None else (challenger, champion)
        question = _question(options, "model", "shared", "metrics", "sort", "top")
        return self._ask(lambda scores, asked: Comparison(scores, asked, names, metric), question)

    def pairs(self, **options: Unpack[Options]) -> pd.DataFrame:
        """Every forecast that has an actual, with its dimensions, error and bounds."""
        return self._ask(PairList, _question(options, "by", "level", "metrics", "sort", "top"))

    def _ask(self, answer: Callable[[Scores, Question], Answer], question: Question) -> pd.DataFrame:
        with self._scores() as scores:
            frame = _frame(answer(scores, question))
        frame.insert(0, "monitor", self.name)
        return frame

    @contextmanager
    def _scores(self) -> Iterator[Scores]:
        with closing(Store(self._settings.state_url)) as store:
            store.require_state()
            with store.reading() as connection:
                if (state := load_state(connection, self.name, self._settings.monitors[self.name])) is None:
                    raise MonitorError(NO_STATE.format(store.name))
                yield state.scores


def _question(options: Mapping[str, object], *unfit: str) -> Question:
    given = {
        SPELLINGS.get(name, name): value for name, value in options.items() if value is not None and value is not False
    }
    for name in given.keys() & unfit:
        raise ConfigError(f"This takes no `{name}`.")
    return validated(Question, given | ({"weight": ""} if given.get("weight") is True else {}))


def _frame(answer: Answer, more: Sequence[str] = ()) -> pd.DataFrame:
    frame = answer.whole().to_pandas()
    frame.attrs["notes"] = [*answer.notes(routine=False), *more]
    for note in frame.attrs["notes"]:
        log.warning("%s", note)
    return frame


def _flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With dotted keys for the two sides."""
    sides = {key: value for key, value in settings.items() if key in ("forecasts", "actuals")}
    dotted = {f"{side}.{key}": value for side, own in sides.items() for key, value in own.items()}
    return {key: value for key, value in settings.items() if key not in sides} | dotted


def _file(table: object, stem: Path) -> str:
    if isinstance(table, str | PathLike):
        return str(Path(table).absolute())
    if isinstance(table, pd.DataFrame):
        table = _from_pandas(table)
    if not isinstance(table, pl.DataFrame | pl.LazyFrame):
        raise ConfigError(
            f"The {stem.name} are a {type(table).__name__}. Give a pandas or Polars DataFrame, or a path."
        )
    table.lazy().sink_parquet(path := stem.with_suffix(".parquet"), compression="uncompressed")
    return str(path)


def _from_pandas(frame: pd.DataFrame) -> pl.DataFrame:
    has_meaning = any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    if has_meaning and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index(names=None if any(frame.index.names) else "time")
    columns = {}
    for name, values in frame.items():
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.to_timestamp()
        elif values.dtype == object and pd.api.types.infer_dtype(values).startswith(("mixed", "unknown")):
            values = values.astype("string")
        columns[str(name)] = pl.from_pandas(values)
    return pl.DataFrame(columns)
