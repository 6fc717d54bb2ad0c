"""What `report` and `compare` have in common: putting a question to each monitor, and writing the answers."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill
from typing import Generic, TypeVar

import polars as pl
from sqlalchemy import Connection

from monitor import limits
from monitor.commands import formats
from monitor.errors import ConfigError, Damaged
from monitor.evaluation.query import DIMENSION
from monitor.evaluation.question import Question
from monitor.evaluation.report import Answer
from monitor.evaluation.scores import Scores
from monitor.settings.load import Settings, load, validated
from monitor.store.faults import Faults
from monitor.store.stored import stored_states
from monitor.text import WIDTH, one_line

A = TypeVar("A", bound=Answer)


@contextmanager
def asked(arguments: Namespace, answer: Callable[[Scores, Question], A]) -> Iterator["Answers[A]"]:
    """A monitor that lacks something that the question names is left out, unless all do."""
    given = {field.alias or name: getattr(arguments, name, None) for name, field in Question.model_fields.items()}
    question = validated(Question, {key: value for key, value in given.items() if value is not None}, option=True)
    _check_output(arguments.output, arguments.format)
    settings = load(arguments.config)
    with stored_states(settings, arguments.monitor) as (connection, states, faults):
        answers, refusals = {}, []
        for name, state in states.items():
            try:
                answers[name] = answer(state.scores, question)
            except ConfigError as error:
                refusals.append(f"{name}: {error}")
            except Damaged as error:
                faults.add(name, error)
        if refusals and not answers:
            raise ConfigError(refusals[0])
        for refusal in refusals:
            print(one_line(f"Left out {refusal}"), file=sys.stderr)
        yield Answers(settings, connection, answers, faults)


def _check_output(path: Path | None, form: str) -> None:
    if path is None:
        if form == "xlsx":
            raise ConfigError("--format xlsx needs a file. Add --output report.xlsx.")
    elif not path.parent.is_dir():
        raise ConfigError(f"There is no folder {path.parent}. Create it, or change --output.")
    elif path.is_dir():
        raise ConfigError(f"{path} is a folder. Name a file in --output.")
    elif form == "table" and (ending := path.suffix[1:].lower()) in ("csv", "json", "xlsx", "html"):
        raise ConfigError(f"{path} would hold a table in plain text. Add --format {ending}.")


@dataclass
class Answers(Generic[A]):
    settings: Settings
    connection: Connection
    answers: dict[str, A]  # by monitor
    faults: Faults

    def write(
        self, arguments: Namespace, footnote: str, shown: Callable[[A, pl.DataFrame], dict[str, list[str]]]
    ) -> None:
        """`shown` gives a table's columns by header."""
        if not self.answers:
            return
        keys = ["monitor", *dict.fromkeys(key for answer in self.answers.values() for key in answer.keys)]
        columns = self._columns()
        if arguments.format != "table" and (both := [key for key in keys if key in columns]):
            raise ConfigError(f"{both[0]} is one monitor's dimension and another's metric. Add --monitor.")
        if arguments.format == "xlsx":
            from monitor.commands.workbook import write_workbook

            keys += dict.fromkeys(
                name for own in self.answers.values() for name in _dimensions(own) if name not in keys + columns
            )
            notes = (f"{name}: {line}" for name, own in self._each() for line in (own.title, *own.notes(routine=False)))
            write_workbook(arguments.output, self._frames(keys), keys + columns, len(keys), _then(notes, footnote))
            return
        path: Path | None = arguments.output
        if arguments.format == "table":
            text = "\n".join([*self._tables(shown), footnote, ""])
            path.write_text(text, encoding="utf-8") if path else sys.stdout.write(text)
            return
        with path.open("w", encoding="utf-8", newline="") if path else nullcontext(sys.stdout) as out:
            formats.write_frames(self._frames(), arguments.format, keys + columns, out)
        for name, answer in self._each():
            with self._guard(name):
                for note in answer.notes(routine=False):  # beside the data, not in it
                    print(one_line(f"{name}: {note}"), file=sys.stderr)

    @contextmanager
    def _guard(self, name: str) -> Iterator[None]:
        """A refusal is about the question, and is no fault of the monitor."""
        refusal = None
        with self.faults.guard(self.connection, name):
            try:
                yield
            except ConfigError as error:
                refusal = error
        if refusal:
            raise ConfigError(f"{name}: {refusal}")

    def _each(self) -> list[tuple[str, A]]:
        return [(name, answer) for name, answer in self.answers.items() if name not in self.faults]

    def _columns(self) -> list[str]:
        """The sums stay last, whatever metrics only some monitors have."""
        columns = list(dict.fromkeys(name for answer in self.answers.values() for name in answer.columns))
        is_chosen = any(answer.question.metrics for answer in self.answers.values())
        return columns if is_chosen else sorted(columns, key=lambda name: name.endswith("_sum"))

    def _frames(self, dimensions: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        for name, answer in self._each():
            with self._guard(name):
                for rows in answer.frames():
                    rows = rows.with_columns(monitor=pl.lit(name))
                    if names := [own for own in _dimensions(answer) if own in dimensions and own not in rows]:
                        values = answer.scores.dimensions.values
                        numbers = rows["series"].replace_strict(
                            values("series"), range(len(values("series"))), return_dtype=pl.Int64
                        )
                        rows = rows.hstack([values(DIMENSION + own).gather(numbers).alias(own) for own in names])
                    yield rows

    def _tables(self, shown: Callable[[A, pl.DataFrame], dict[str, list[str]]]) -> Iterator[str]:
        for name, answer in self._each():
            with self._guard(name):
                if len(rows := first_rows(answer, limits.TABLE_ROWS + 1)):
                    limits.enforce(len(rows), limits.TABLE_ROWS, "rows for a table", "Add --top, or take --format csv.")
                    yield from formats.table_lines(f"{name}: {answer.title}", shown(answer, rows), len(answer.keys))
                else:
                    yield f"{name}: no pairs {'in this range' if answer.scores.blocks else 'yet'}.\n"
                if notes := [fill(one_line(note), WIDTH) for note in answer.notes()]:
                    yield from [*notes, ""]


def first_rows(answer: Answer, most: int) -> pl.DataFrame:
    parts = []
    for part in answer.frames():
        parts.append(part)
        if sum(map(len, parts)) >= most:
            break
    return pl.concat(parts).head(most)


def _dimensions(answer: Answer) -> Sequence[str]:
    """Those that a row of a series has besides its name."""
    return answer.scores.dimensions.names if "series" in answer.keys else ()


def _then(notes: Iterator[str], footnote: str) -> Iterator[str]:
    yield from notes
    yield from footnote.splitlines()[:-1]
