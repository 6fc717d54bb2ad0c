"""Times whole processes, and a running daemon."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from support.project import COMMAND

SUCCESS, DURATION = "forecast_monitor_last_success_timestamp_seconds", "forecast_monitor_tick_duration_seconds"


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def process(*command):
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        log.seek(0)
        assert status == 0, log.read().decode()
    return Cost(seconds, usage.ru_maxrss / 1024)


def command(project, *arguments):
    return process(*COMMAND, *arguments, "--config", project.config)


def first_load(project):
    for path in project.folder.glob("state.db*"):
        path.unlink()
    return command(project, "run", "--once")


def request(daemon, path):
    started = time.perf_counter()
    status, _ = daemon.get(path, binary=True)
    assert status == 200, path
    return time.perf_counter() - started


def peak_megabytes(daemon):
    return int(Path(f"/proc/{daemon.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def gauge(daemon, name):
    """Without parsing the whole scrape, which would take a core from the tick."""
    return float(daemon.get("/metrics")[1].partition(f"\n{name}{{")[2].partition("\n")[0].rpartition(" ")[2] or 0)


def tick_after(daemon, change=None):
    """The seconds of the first tick that scores something after a change, or else of the next; gauges included."""
    scored = daemon.log.count(" scored ")
    if change:
        change()
        daemon.wait_for(lambda: daemon.log.count(" scored ") > scored, "a tick", timeout=3600)
        logged = float(daemon.log.rpartition(" scored ")[2].partition(" s)")[0].rpartition("(")[2])
        time.sleep(min(logged, 0.2))
    else:
        before = gauge(daemon, SUCCESS)
        daemon.wait_for(lambda: gauge(daemon, SUCCESS) != before, "a tick", timeout=3600)
    return gauge(daemon, DURATION)
