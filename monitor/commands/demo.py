"""`demo`: the ordinary daemon on a simulated emergency department."""

import os
import shlex
import sys
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from monitor.commands.run import stop_on_signal
from monitor.daemon import Daemon
from monitor.demo.feed import SECONDS_PER_DAY, Feed
from monitor.errors import ConfigError
from monitor.settings.load import PREFIX, load


def execute(arguments: Namespace) -> int:
    with stop_on_signal() as stop, ExitStack() as stack:
        folder = (
            arguments.keep or Path(stack.enter_context(TemporaryDirectory(prefix="forecast-monitor-")))
        ).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise ConfigError(f"{folder} is not empty. Give --keep a new or empty folder.")
        feed = Feed(folder)
        # An operator's own variables must not point the demo at real data or a real state.
        for name in [name for name in os.environ if name.upper().startswith(PREFIX) and name != f"{PREFIX}LISTEN"]:
            del os.environ[name]
        settings = load(feed.config)
        feeding = Thread(target=feed.run, args=[stop])

        def announce(address: str) -> None:
            print(
                "This is a simulated emergency department: none of its data is real.\n"
                f"Four models forecast its attendances, and a new day arrives every {SECONDS_PER_DAY} seconds.\n"
                "Demand is about to jump, and no model knows. Watch for the alert.\n\n"
                f"  Page:    {address}/\n"
                f"  Gauges:  {address}/metrics\n"
                f"  Report:  forecast-monitor report --config {shlex.quote(str(feed.config))}\n\n"
                f"Ctrl-C stops it{'' if arguments.keep else ' and removes its files'}.\n"
            )
            sys.stdout.flush()
            feeding.start()

        try:
            return Daemon(settings, stop, clock=lambda: feed.now).run(announce)
        finally:
            stop.set()
            if feeding.is_alive():
                feeding.join()
