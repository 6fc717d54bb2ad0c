"""`check`: tries the configuration. It leaves the state alone."""

import sys
from argparse import Namespace
from contextlib import closing
from threading import Event

from monitor.errors import MonitorError
from monitor.notify.dispatcher import senders
from monitor.pipeline.diagnosis import no_pairs
from monitor.pipeline.dry_run import DryRun
from monitor.pipeline.runner import exit_status, progress_bar, real_time
from monitor.settings.load import load
from monitor.settings.monitor import Monitor
from monitor.store.database import Store
from monitor.text import one_line


def execute(arguments: Namespace) -> int:
    settings = load(arguments.config)
    with closing(Store(settings.state_url)) as store:
        store.revision()
        senders(settings, store, real_time)
    return exit_status([_check(name, monitor) for name, monitor in settings.selected(arguments.monitor).items()])


def _check(name: str, monitor: Monitor) -> MonitorError | None:
    try:
        with progress_bar(name, Event()) as on_progress:
            dry_run = DryRun(name, monitor, real_time(), on_progress)
        print(one_line(name), *(f"  {one_line(line)}" for line in dry_run.lines()), sep="\n", flush=True)
        if not dry_run.pairs:
            raise no_pairs(dry_run.refresh)
    except MonitorError as error:
        print(one_line(f"{name}: {error}"), file=sys.stderr)
        return error
    return None
