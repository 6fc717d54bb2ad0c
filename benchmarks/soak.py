"""Runs the real daemon for many ticks while its PostgreSQL source changes, and prints what the process holds.

Usage: python -m benchmarks.soak [TICKS]
"""

import random
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import psutil
from support import reference
from support.data import RICH, rich
from support.databases import Database
from support.project import Project
from support.servers import PostgreSQL

CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'forecast-monitor'"
CHANGES = (
    "UPDATE actuals SET actual = actual + 1 WHERE date = :day",
    "UPDATE forecasts SET forecast = forecast - 1 WHERE date = :day",
    "DELETE FROM actuals WHERE date = :day AND site = 'South'",
    "INSERT INTO actuals SELECT 'South', date, 3 FROM actuals WHERE date = :day GROUP BY date HAVING count(*) = 1",
)


def soak(project, database, ticks):
    forecasts, actuals = rich(periods=14)
    monitor = project.watch(forecasts, actuals, RICH, database=database, keep="source")
    project.configure(poll="5ms")
    daemon = project.start()
    process, chance, days = psutil.Process(daemon.process.pid), random.Random(0), list(actuals.date)
    started, done, due = time.monotonic(), 0, 0
    print("ticks  seconds  memory MB  connections  threads  handles  state KB")
    while done < ticks:
        database.execute(chance.choice(CHANGES), day=chance.choice(days))
        daemon.wait_for(lambda done=done: daemon.log.count(" read ") > done, "a tick")
        assert daemon.get("/metrics")[0] == 200
        done = daemon.log.count(" read ")
        if done >= due:
            due += ticks // 10
            print(
                f"{done:5} {time.monotonic() - started:8.0f} {process.memory_info().rss / 1e6:10.1f} "
                f"{database.execute(CONNECTIONS)[0][0]:12} {process.num_threads():8} {process.num_fds():8} "
                f"{project.state.stat().st_size // 1000:9}",
                flush=True,
            )
    daemon.wait_for_tick()
    assert daemon.stop() == 0
    tables = [pd.read_sql_table(name, database.engine) for name in ("forecasts", "actuals")]
    reference.assert_agrees(project.report("series"), reference.report(*tables, monitor, "series"))
    print(f"{daemon.log.count(' scored '):,} ticks found a change, and {daemon.log.count(' ERROR ')} failed.")
    print("The state equals a calculation from scratch.")


if __name__ == "__main__":
    with PostgreSQL() as server, tempfile.TemporaryDirectory() as folder, closing(Project(Path(folder))) as project:
        soak(project, Database("postgresql", server.url("postgres")), int(sys.argv[1]) if sys.argv[1:] else 2000)
