"""`alerts`: lists them, or acknowledges one."""

import sys
from argparse import Namespace
from contextlib import closing
from textwrap import fill

from monitor.commands.formats import write_json
from monitor.errors import listing
from monitor.settings.load import load
from monitor.store import alerts
from monitor.store.database import Store
from monitor.store.stored import stored_states
from monitor.text import WIDTH, one_line, shorten, table


def execute(arguments: Namespace) -> int:
    return _acknowledge(arguments) if arguments.action else _list(arguments)


def _acknowledge(arguments: Namespace) -> int:
    with closing(Store(load(arguments.config).state_url)) as store:
        store.require_state()
        with store.writing() as connection:
            alerts.acknowledge(connection, arguments.id, arguments.note or " ".join(arguments.words) or None)
    print(f"Alert {arguments.id} is acknowledged. If it gets clearly worse, a new one is raised.")
    return 0


def _list(arguments: Namespace) -> int:
    with stored_states(load(arguments.config), arguments.monitor, needs_figures=False) as (connection, states, faults):
        if not states:  # "No alerts" would be a false comfort
            return 1
        found = (alerts.load_open if arguments.open else alerts.load)(connection, states)
        unjudged = [f"{name}/{model}" for name, state in states.items() for model in state.unjudged()]
    if arguments.format == "json":
        write_json((alert.public() for alert in found), sys.stdout)
        return int(bool(faults))
    print(_table(found) if found else "No open alerts." if arguments.open else "No alerts.")
    if unjudged:
        print(fill(one_line(f"Too little history to judge yet: {listing(unjudged, 10)}."), WIDTH))
    return int(bool(faults))


def _table(found: list[alerts.Alert]) -> str:
    rows = [
        [
            str(alert.id),
            shorten(one_line("/".join(filter(None, (alert.monitor, alert.model, alert.series)))), 38),
            " ".join(filter(None, (alert.kind, alert.direction))),
            alert.since,
            alert.raised,
            alert.resolved or ("open, acked" if alert.acknowledged else "open"),
        ]
        for alert in found
    ]
    header, rule, *lines = table(["id", "about", "kind", "since", "raised", "resolved"], rows, left=6).split("\n")
    texts = [f"{alert.message} Note: {alert.note}" if alert.note else alert.message for alert in found]
    details = [fill(one_line(text), WIDTH, initial_indent="    ", subsequent_indent="    ") for text in texts]
    return "\n".join([header, rule, *(f"{line}\n{detail}" for line, detail in zip(lines, details, strict=True))])
