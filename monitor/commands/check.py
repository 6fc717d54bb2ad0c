"""`check`: tries the configuration. It leaves the state alone."""

import sys
from argparse import Namespace
from contextlib import closing
from threading import Event

from monitor.errors import MonitorError
from monitor.service.diagnosis import no_pairs
from monitor.service.post import couriers
from monitor.service.runner import exit_status, progress_bar, real_time
from monitor.service.trial import Trial
from monitor.settings.load import load
from monitor.settings.monitor import Monitor
from monitor.store.database import Store
from monitor.views.text import one_line


def execute(arguments: Namespace) -> int:
    settings = load(arguments.config)
    with closing(Store(settings.state_url)) as store:
        store.revision()
        couriers(settings, store, real_time)
    return exit_status([_check(name, monitor) for name, monitor in settings.selected(arguments.monitor).items()])


def _check(name: str, monitor: Monitor) -> MonitorError | None:
    try:
        with progress_bar(name, Event()) as on_progress:
            trial = Trial(name, monitor, real_time(), on_progress)
        print(one_line(name), *(f"  {one_line(line)}" for line in trial.lines()), sep="\n", flush=True)
        if not trial.pairs:
            raise no_pairs(trial.refresh)
    except MonitorError as error:
        print(one_line(f"{name}: {error}"), file=sys.stderr)
        return error
    return None
