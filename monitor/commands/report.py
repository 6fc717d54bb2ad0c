"""`report`: metrics from the stored state."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, date, datetime
from itertools import chain, islice

from sqlalchemy import Connection

from monitor.commands import formats
from monitor.commands.stored import stored_states
from monitor.errors import ConfigError
from monitor.evaluation.breakdown import Batch, By, breakdown
from monitor.settings.load import Settings, load
from monitor.store import alerts
from monitor.store.faults import Faults
from monitor.store.state import MonitorState
from monitor.words import counted, sentence

HTML_ROWS = 5000


def execute(arguments: Namespace) -> int:
    settings, by = load(arguments.config), By.parse(arguments.by)
    if arguments.first and arguments.last and arguments.first > arguments.last:
        raise ConfigError("--from is after --to. Swap them.")
    with stored_states(settings, arguments.monitor) as (connection, states, faults):
        if not states:
            return 1
        for name, state in states.items():
            by.check(name, state.progress.calendar)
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
        states: dict[str, MonitorState],
        faults: Faults,
        by: By,
        arguments: Namespace,
    ) -> None:
        self.connection, self.faults = connection, faults
        self.settings, self.states, self.by, self.days = settings, states, by, (arguments.first, arguments.last)
        self.measures = {name: settings.monitors[name].measures(own.progress.levels) for name, own in states.items()}
        self.keys = ["model", *by.keys]

    def export(self, form: str) -> None:
        columns = {column.name: column.metric for own in self.measures.values() for column in own.columns()}
        counts = [name for name, metric in columns.items() if metric.whole]
        absent = dict.fromkeys(columns) if len(self.states) > 1 else {}

        def records() -> Iterator[formats.Record]:
            for name in self.states:
                with self.faults.guard(self.connection, name):
                    blank = {"monitor": name, **dict.fromkeys(self.keys)} | absent
                    for record in self._records(name):
                        yield blank | record | {key: int(record[key]) for key in counts}

        if form == "json":
            formats.write_json(records(), sys.stdout)
        else:
            formats.write_csv(records(), ["monitor", *self.keys], list(columns), sys.stdout)

    def table(self) -> Iterator[str]:
        for name, state in self.states.items():
            with self.faults.guard(self.connection, name):
                calendar, unit = state.progress.calendar, self.settings.monitors[name].unit
                if blocks := state.ledger.between(*self._bounds(state)):
                    title = f"{name}: {calendar.first_day(blocks[0])} to {calendar.last_day(blocks[-1])}"
                    yield from formats.table_lines(
                        f"{title}, in {unit}" if unit else title, list(self._records(name)), self.keys
                    )
                else:
                    yield f"{name}: no pairs in this range.\n"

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
            section.parts.append(
                Part(title, table=Table(list(columns), list(zip(*columns.values(), strict=True)), len(self.keys)))
            )
            return section

        document = compose(
            self.settings,
            self.connection,
            [*self.states, *self.faults],
            datetime.now(UTC),
            summarise=lambda state: summary_of(self.settings, state, *self._bounds(state)),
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

    def _bounds(self, state: MonitorState) -> list[int | None]:
        return [day and state.progress.calendar.block_of(day) for day in self.days]

    def _batches(self, name: str) -> Iterator[Batch]:
        state = self.states[name]
        return breakdown(state.ledger, self.measures[name], self.by, *self._bounds(state))

    def _records(self, name: str) -> Iterator[formats.Record]:
        return chain.from_iterable(batch.records() for batch in self._batches(name))
