"""Times whole processes, and a running daemon."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from support.project import COMMAND

SUCCESS, DURATION = "forecast_monitor_last_success_timestamp_seconds", "forecast_monitor_tick_duration_seconds"

# A child's peak memory includes its parent's at the fork, so the parent is kept small.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def process(*command):
    done = subprocess.run([sys.executable, "-S", "-c", LAUNCHER, *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Cost(*map(float, done.stdout.split()))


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
        time.sleep(0.5)  # for the gauges
        return max(logged, gauge(daemon, DURATION))  # after a long tick, the next has already begun
    before = gauge(daemon, SUCCESS)
    daemon.wait_for(lambda: gauge(daemon, SUCCESS) != before, "a tick", timeout=3600)
    return gauge(daemon, DURATION)
