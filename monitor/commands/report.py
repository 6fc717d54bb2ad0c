"""`report`: metrics from the stored state."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import chain

from monitor.commands.stored import stored_states
from monitor.errors import ConfigError
from monitor.settings.load import load
from monitor.store.state import State
from monitor.views import report
from monitor.views.breakdown import By, breakdown


def execute(arguments: Namespace) -> int:
    settings, by = load(arguments.config), By.parse(arguments.by)
    if arguments.first and arguments.last and arguments.first > arguments.last:
        raise ConfigError("--from is after --to. Swap them.")
    with stored_states(settings, arguments.monitor) as (_, states):
        for name, state in states.items():
            by.check(name, state.progress.calendar)
        measures = {name: settings.monitors[name].measures(state.progress.levels) for name, state in states.items()}
        columns = {column.name: column.metric for own in measures.values() for column in own.columns()}
        counts = [name for name, metric in columns.items() if metric.whole]

        def bounds(state: State) -> list[int | None]:
            return [day and state.progress.calendar.block_of(day) for day in (arguments.first, arguments.last)]

        def records(state: State) -> Iterator[report.Record]:
            for batch in breakdown(state.ledger, measures[state.monitor], by, *bounds(state)):
                for record in batch.records():
                    record |= {name: None for name in columns if name not in record} if len(states) > 1 else {}
                    yield {"monitor": state.monitor} | record | {name: int(record[name]) for name in counts}

        everything = chain.from_iterable(map(records, states.values()))
        if arguments.format == "json":
            report.write_json(everything, sys.stdout)
        elif arguments.format == "csv":
            report.write_csv(everything, ["monitor", "model", *by.keys], list(columns), sys.stdout)
        else:
            for name, state in states.items():
                calendar, unit = state.progress.calendar, settings.monitors[name].unit
                if not (blocks := state.ledger.between(*bounds(state))):
                    print(f"{name}: no pairs in this range.\n")
                    continue
                title = f"{name}: {calendar.first_day(blocks[0])} to {calendar.last_day(blocks[-1])}"
                lines = report.table_lines(
                    f"{title}, in {unit}" if unit else title, list(records(state)), ["model", *by.keys]
                )
                print(*lines, sep="\n")
            print(report.FOOTNOTE)
    return 0
