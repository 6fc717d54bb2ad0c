"""`report`: metrics from the stored state."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, date, datetime
from itertools import islice
from textwrap import fill

from sqlalchemy import Connection

from monitor.commands import formats
from monitor.commands.stored import stored_states
from monitor.errors import ConfigError
from monitor.evaluation.evaluate import labelled, stream
from monitor.evaluation.notes import held_notes, mase_note
from monitor.evaluation.query import Query, check_by, parse_by
from monitor.settings.load import Settings, load
from monitor.store import alerts
from monitor.store.faults import Faults
from monitor.store.state import StoredState
from monitor.text import WIDTH, one_line
from monitor.words import counted, sentence

HTML_ROWS = 5000


def execute(arguments: Namespace) -> int:
    settings, by = load(arguments.config), parse_by(arguments.by)
    if arguments.first and arguments.last and arguments.first > arguments.last:
        raise ConfigError("--from is after --to. Swap them.")
    with stored_states(settings, arguments.monitor) as (connection, states, faults):
        if not states:
            return 1
        for name, state in states.items():
            check_by(by, name, state.scores.calendar)
        wanted = Report(settings, connection, states, faults, by, arguments)
        if arguments.format == "html":
            print(wanted.html())
        elif arguments.format == "table":
            print(*wanted.table(), formats.FOOTNOTE, sep="\n")
        else:
            wanted.export(arguments.format)
    return int(bool(faults))


class Report:
    def __init__(
        self,
        settings: Settings,
        connection: Connection,
        states: dict[str, StoredState],
        faults: Faults,
        by: list[str],
        arguments: Namespace,
    ) -> None:
        self.connection, self.faults = connection, faults
        self.settings, self.states, self.by, self.days = settings, states, by, (arguments.first, arguments.last)
        self.keys = ["model", *by]

    def export(self, form: str) -> None:
        columns = {
            name: column.metric
            for state in self.states.values()
            for name, column in state.scores.measures.columns.items()
        }
        counts = [name for name, metric in columns.items() if metric.whole]
        absent = dict.fromkeys(columns) if len(self.states) > 1 else {}

        def records() -> Iterator[formats.Record]:
            for name in self.states:
                with self.faults.guard(self.connection, name):
                    blank = {"monitor": name, **dict.fromkeys(self.keys)} | absent
                    for record in self._records(name):
                        yield blank | record | {key: int(record[key]) for key in counts}
                    for note in self._notes(self.states[name], routine=False):  # beside the data, not in it
                        print(one_line(f"{name}: {note}"), file=sys.stderr)

        if form == "json":
            formats.write_json(records(), sys.stdout)
        else:
            formats.write_csv(records(), ["monitor", *self.keys], list(columns), sys.stdout)

    def table(self) -> Iterator[str]:
        for name, state in self.states.items():
            with self.faults.guard(self.connection, name):
                calendar, unit = state.scores.calendar, state.monitor.unit
                if blocks := state.scores.between(*self._bounds(state)):
                    title = f"{name}: {calendar.first_day(blocks[0])} to {calendar.last_day(blocks[-1])}"
                    yield from formats.table_lines(
                        f"{title}, in {unit}" if unit else title, list(self._records(name)), self.keys
                    )
                else:
                    yield f"{name}: no pairs {'in this range' if state.scores.blocks else 'yet'}.\n"
                if notes := [fill(one_line(note), WIDTH) for note in self._notes(state)]:
                    yield from [*notes, ""]

    def html(self) -> str:
        """The digest, about the dates asked for, and then the report's own table."""
        from monitor.notify.digest.compose import compose, summary_of
        from monitor.notify.digest.detail import history
        from monitor.notify.digest.document import Line, Part, Section, Table
        from monitor.notify.digest.render import as_html
        from monitor.notify.digest.section import MonitorView

        def with_table(view: MonitorView) -> Section:
            section, records = view.section(), list(islice(self._records(view.name), HTML_ROWS))
            columns = formats.readable_columns(records, self.keys)
            title = f"{'These dates' if any(self.days) else 'All time'}, by {', '.join(self.keys)}"
            title += f": the first {HTML_ROWS:,} rows" * (len(records) == HTML_ROWS)
            note = [Line(view.mase_note)] * bool(view.mase_note and "MASE" in columns)
            section.parts.append(
                Part(title, note, table=Table(list(columns), list(zip(*columns.values(), strict=True)), len(self.keys)))
            )
            return section

        document = compose(
            self.settings,
            self.connection,
            [*self.states, *self.faults],
            datetime.now(UTC),
            summarise=lambda state: summary_of(state, *self._bounds(state)),
            section=with_table,
            faults=self.faults,
        )
        if any(self.days):
            first, last = (str(day or end) for day, end in zip(self.days, (date.min, date.max), strict=True))
            found = [
                own
                for own in alerts.load(self.connection, self.states)
                if own.since <= last and first <= (own.resolved or last)
            ]
            what = counted(len(found), "alert") if document.sections else "no pairs"
            dates = sentence(*(f"{word} {day}" for word, day in zip(("from", "to"), self.days, strict=True) if day))
            document.headline, document.tone = f"{what} {dates}", ""
            document.verdict = [history(found, name_monitors=len(self.states) > 1)]
            document.verdict.append(Part("Note", [Line(text) for text in self.faults.values()]))
        return as_html(document)

    def _bounds(self, state: StoredState) -> list[int | None]:
        return [day and state.scores.calendar.block_of(day) for day in self.days]

    def _notes(self, state: StoredState, *, routine: bool = True) -> list[str]:
        return [
            *held_notes(state.scores, routine=routine),
            *filter(None, [mase_note(state.scores, self._bounds(state)[1])]),
        ]

    def _records(self, name: str) -> Iterator[formats.Record]:
        scores, (first, last) = self.states[name].scores, self._bounds(self.states[name])
        query = Query(self.by, first=first, last=last)
        for part in stream(scores, query):
            yield from labelled(scores, query, part).iter_rows(named=True)
