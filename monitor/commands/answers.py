"""What `report` and `compare` have in common: putting a question to each monitor, and writing the answers."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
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
    if arguments.format == "xlsx" and not arguments.output:
        raise ConfigError("--format xlsx needs a file. Add --output report.xlsx.")
    if arguments.output and not arguments.output.parent.is_dir():
        raise ConfigError(f"There is no folder {arguments.output.parent}. Create it, or change --output.")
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
        if arguments.format == "xlsx":
            from monitor.commands.workbook import write_workbook

            keys += dict.fromkeys(
                name for own in self.answers.values() for name in _dimensions(own) if name not in keys
            )
            notes = (f"{name}: {line}" for name, own in self._each() for line in (own.title, *own.notes(routine=False)))
            write_workbook(
                arguments.output, self._frames(with_dimensions=True), keys + columns, len(keys), _then(notes, footnote)
            )
            return
        with (
            arguments.output.open("w", encoding="utf-8", newline="")
            if arguments.output
            else nullcontext(sys.stdout) as out
        ):
            if arguments.format == "table":
                print(*self._tables(shown), footnote, sep="\n", file=out)
                return
            formats.write_frames(self._frames(), arguments.format, keys + columns, out)
        for name, answer in self._each():
            with self.faults.guard(self.connection, name):
                for note in answer.notes(routine=False):  # beside the data, not in it
                    print(one_line(f"{name}: {note}"), file=sys.stderr)

    def _each(self) -> list[tuple[str, A]]:
        return [(name, answer) for name, answer in self.answers.items() if name not in self.faults]

    def _columns(self) -> list[str]:
        """The sums stay last, whatever metrics only some monitors have."""
        columns = list(dict.fromkeys(name for answer in self.answers.values() for name in answer.columns))
        is_chosen = any(answer.question.metrics for answer in self.answers.values())
        return columns if is_chosen else sorted(columns, key=lambda name: name.endswith("_sum"))

    def _frames(self, *, with_dimensions: bool = False) -> Iterator[pl.DataFrame]:
        for name, answer in self._each():
            with self.faults.guard(self.connection, name):
                for rows in answer.frames():
                    rows = rows.with_columns(monitor=pl.lit(name))
                    if with_dimensions and (names := [own for own in _dimensions(answer) if own not in rows]):
                        values = answer.scores.dimensions.values
                        numbers = rows["series"].replace_strict(
                            values("series"), range(len(values("series"))), return_dtype=pl.Int64
                        )
                        rows = rows.hstack([values(DIMENSION + own).gather(numbers).alias(own) for own in names])
                    yield rows

    def _tables(self, shown: Callable[[A, pl.DataFrame], dict[str, list[str]]]) -> Iterator[str]:
        for name, answer in self._each():
            with self.faults.guard(self.connection, name):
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
