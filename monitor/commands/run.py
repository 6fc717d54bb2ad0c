"""`run`: the daemon, or one tick."""

import signal
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

from monitor.pipeline.runner import run_once
from monitor.settings.load import load


def execute(arguments: Namespace) -> int:
    settings = load(arguments.config)
    with stop_on_signal() as stop:
        if arguments.once:
            return run_once(settings, stop, full=arguments.full)
        from monitor.daemon import Daemon

        return Daemon(settings, stop, full=arguments.full).run()


@contextmanager
def stop_on_signal() -> Iterator[Event]:
    stop = Event()
    names = [name for name in ("SIGTERM", "SIGINT", "SIGHUP") if hasattr(signal, name)]
    # Under nohup, SIGHUP stays ignored.
    numbers = [
        getattr(signal, name) for name in names if name != "SIGHUP" or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
