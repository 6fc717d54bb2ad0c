"""After any history of changes, restarts and kills, the state equals a calculation from scratch.

The tables are tiny, but the sizes that count as large are lowered to match, so the cursor, the look at recent periods
and the audit each have to do their part. EXACTNESS_RUNS=320 takes over 10,000 steps.
"""

import os
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from random import Random

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from sqlalchemy import event
from support import reference
from support.data import RICH, merged, rich

from monitor.evaluation.evaluate import evaluate, labelled
from monitor.evaluation.query import Query, parse_by
from monitor.pipeline.tick import tick
from monitor.settings.load import validate
from monitor.store import alerts
from monitor.store.database import Store
from monitor.store.state import commit, load_state, next_state

FIRST_DAY, WINDOW, AUDIT_TICKS = date(2025, 1, 1), 7, 4
TICK = timedelta(minutes=10)
SITES, MODELS = ("North", "South"), ("steady", "eager")
COLUMNS = {
    "forecasts": "model, site, origin, date, forecast, lower_80, upper_80, changed",
    "actuals": "site, date, actual, changed",
}
VALUE = {"forecasts": "forecast", "actuals": "actual"}
sides, picks = st.sampled_from(list(COLUMNS)), st.integers(0, 10_000)
values = st.sampled_from([0.0, -5.0, 50.0, 101.5, 140.0, 1e7, None, "n/a"])
done = Counter()


class Killed(BaseException):
    pass


class Exactness(RuleBasedStateMachine):
    @initialize(
        stamped=st.sets(sides),
        missing=st.sampled_from(["skip", "zero"]),
        lag=st.integers(0, 1),
        number=st.integers(0, 99),
    )
    def start(self, stamped, missing, lag, number):
        self.scratch = tempfile.TemporaryDirectory()
        self.folder, self.random, self.stamped = Path(self.scratch.name), Random(number), stamped
        self.source = sqlite3.connect(self.folder / "source.db", isolation_level=None)
        self.source.execute("PRAGMA synchronous = OFF")
        for side, columns in COLUMNS.items():
            self.source.execute(f"CREATE TABLE {side} ({columns})")
        changed = {side: {"changed": "changed"} if side in stamped else {} for side in COLUMNS}
        self.monitor = merged(
            RICH
            | {
                "url": f"sqlite:///{self.folder}/source.db",
                "keep": "source",
                "windows": [WINDOW],
                "horizons": {"min": -1},
            },
            forecasts=changed["forecasts"] | {"data_lag": lag},
            actuals=changed["actuals"] | {"missing": missing},
            alerts={"limits": {"mae": {"above": 25}}},
        )
        self.days, self.stamp, self.lean = 0, 0, 0
        self.now = datetime.combine(FIRST_DAY, datetime.min.time(), UTC)
        self.store = self.open("state")
        self.add_days(40, 0)
        self.tick(self.store)
        self.needs_audit = False

    def teardown(self):
        if hasattr(self, "store"):
            self.store.close()
            self.source.close()
            self.scratch.cleanup()

    @rule(count=st.integers(1, 12), lean=st.sampled_from([0, 0, 40, -40]))
    def add_days(self, count, lean):
        for _ in range(count):
            today = FIRST_DAY + timedelta(self.days)
            self.days, self.stamp, self.now = self.days + 1, self.stamp + 1, self.now + timedelta(1)
            for site in SITES:
                self.insert("actuals", site, str(today), round(self.random.gauss(100, 10)), self.stamp)
                for model, horizon in ((model, horizon) for model in MODELS for horizon in (-1, 1, 2)):
                    value, day = self.random.gauss(100 + lean, 3), str(today + timedelta(horizon))
                    self.insert("forecasts", model, site, str(today), day, value, value - 12, value + 12, self.stamp)
        done["steps"] += 1

    @rule(side=sides, pick=picks, value=values, when=st.sampled_from(["new", "tied", "out of order"]))
    def update(self, side, pick, value, when):
        row = self.row(side, pick)
        self.change(side, f"UPDATE {side} SET {VALUE[side]} = ?, changed = ? WHERE rowid = ?", row, when, value)

    @rule(side=sides, pick=picks, value=values, site=st.sampled_from([*SITES, "East", None]))
    def insert_like(self, side, pick, value, site):
        columns = COLUMNS[side].replace("site", "?2").replace(VALUE[side], "?1").replace("changed", "?3")
        statement = f"INSERT INTO {side} SELECT {columns} FROM {side} WHERE rowid = ?4"
        self.change(side, statement, self.row(side, pick), "new", value, site)

    @rule(side=sides, pick=picks)
    def swap(self, side, pick):
        rows = [self.row(side, pick), self.row(side, pick + 1)]
        for row, other in zip(rows, rows[::-1], strict=True):
            self.change(
                side, f"UPDATE {side} SET {VALUE[side]} = ?, changed = ? WHERE rowid = ?", row, "tied", other[2]
            )

    @rule(side=sides, pick=picks, whole_day=st.booleans())
    def delete(self, side, pick, whole_day):
        rowid, day, _ = self.row(side, pick)
        self.source.execute(f"DELETE FROM {side} WHERE rowid = ? OR (? AND date = ?)", (rowid, whole_day, day))
        self.needs_audit |= not self.is_looked_at(side, day)
        done["steps"] += 1

    @rule(name=st.sampled_from(["eager", "renamed"]))
    def rename_model(self, name):
        self.stamp += 1
        self.source.execute("UPDATE forecasts SET model = ?, changed = ? WHERE model <> 'steady'", (name, self.stamp))
        self.needs_audit |= "forecasts" not in self.stamped
        done["steps"] += 1

    @rule(side=sides)
    def drop_and_refill(self, side):
        self.source.execute(f"ALTER TABLE {side} RENAME TO old")
        self.source.execute(f"CREATE TABLE {side} AS SELECT * FROM old WHERE rowid % 11 > 0 ORDER BY rowid DESC")
        self.source.execute("DROP TABLE old")
        self.needs_audit = True
        done["steps"] += 1

    @rule(season=st.sampled_from([1, 7]))
    def change_setting(self, season):
        self.monitor["season"] = season
        done["steps"] += 1

    @rule(statements=st.integers(0, 40))
    def kill_and_restart(self, statements):
        """From some statement on, nothing more reaches the state: not even the cleaning up."""
        left = iter(range(statements))

        def die(*_):
            if next(left, None) is None:
                raise Killed

        event.listen(self.store.engine, "before_cursor_execute", die)
        with suppress(Killed):
            self.tick(self.store)
        self.store.close()
        self.store = self.open("state")
        done.update(["steps", "restarts"])

    @rule()
    def tick_and_compare(self):
        for _ in range(AUDIT_TICKS if self.needs_audit else 1):
            self.tick(self.store)
        done.update(["steps", "after an audit" if self.needs_audit else "after one tick"])
        self.needs_audit = False
        tables = [pd.read_sql(f"SELECT * FROM {side}", self.source) for side in COLUMNS]
        pairs = reference.pairs(*tables, self.monitor, now=self.now)
        by = self.random.choice(["", "series,day", "horizon", "series,month"])
        with self.store.reading() as connection:
            scores, query = self.state(connection).scores, Query(parse_by(by))
            rows = labelled(scores, query, evaluate(scores, query)).to_dicts()
        reference.assert_agrees(rows, reference.summarise(pairs, self.monitor, by))
        with closing(self.open(f"fresh-{done['steps']}")) as fresh:
            tick(self.settings(), "main", fresh, self.now)
            assert self.alerts(self.store) == self.alerts(fresh)
            done["alerts compared"] += len(self.alerts(fresh))

    def change(self, side, statement, row, when, *parameters):
        (newest,) = self.source.execute(f"SELECT max(changed) FROM {side}").fetchone()
        self.stamp += when == "new"
        stamp = {"new": self.stamp, "tied": newest, "out of order": 0}[when]
        with self.store.reading() as connection:
            cursor = self.state(connection).progress.positions[side].cursor
        self.source.execute(statement, (*parameters, stamp, row[0]))
        is_announced = cursor is not None and stamp >= int(cursor[1])
        self.needs_audit |= not (is_announced or self.is_looked_at(side, row[1]))
        done["steps"] += 1

    def is_looked_at(self, side, day):
        recent = day > str(FIRST_DAY + timedelta(self.days - WINDOW))
        return recent and (side == "actuals" or side not in self.stamped)

    def row(self, side, pick):
        """Counted from the newest, so that small picks are recent rows."""
        rows = self.source.execute(
            f"SELECT rowid, date, {VALUE[side]} FROM {side} ORDER BY date DESC, rowid"
        ).fetchall()
        return rows[pick % len(rows)]

    def insert(self, side, *row):
        self.source.execute(f"INSERT INTO {side} VALUES ({', '.join('?' * len(row))})", row)

    def settings(self):
        return validate({"audit_every": TICK * AUDIT_TICKS, "monitors": {"main": self.monitor}}, "the test")

    def state(self, connection):
        return load_state(connection, "main", self.settings().monitors["main"])

    def open(self, name):
        store = Store(
            validate(
                {"state_url": f"sqlite:///{self.folder}/{name}.db", "monitors": {"main": self.monitor}}, ""
            ).state_url
        )
        assert store.take_lock()
        store.upgrade()
        return store

    def tick(self, store):
        # The audit's share follows the time between ticks, which must not include the days that the data moved on.
        with next_state(store, "main", self.settings().monitors["main"]) as state:
            for position in state.progress.positions.values():
                position.audited_at = self.now.timestamp()
            if state.version:
                with commit(state):
                    pass
        self.now += TICK
        tick(self.settings(), "main", store, self.now)

    def alerts(self, store):
        with store.reading() as connection:
            found = [alert.public() | {"id": 0} for alert in alerts.load(connection, ["main"]) if alert.kind != "stale"]
        return sorted(found, key=str)


def test_the_state_equals_a_fresh_calculation(monkeypatch):
    for name, size in {
        "source.table.SMALL_TABLE": 20,
        "source.changes.AUDIT_ROWS": 10,
        "pipeline.reader.CHUNK_ROWS": 150,
        "archive.merge.BATCH_ROWS": 200,
        "archive.paged.PAGE_ROWS": 64,
        "evaluation.cache.LONGEST_PAGE": 16,
        "store.blobs.HELD_BYTES": 20_000,
    }.items():
        monkeypatch.setattr(f"monitor.{name}", size)
    options = settings(
        max_examples=int(os.environ.get("EXACTNESS_RUNS", 5)),
        stateful_step_count=40,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(3)(Exactness), settings=options)
    print(dict(done))
    assert min(done[key] for key in ("after one tick", "after an audit", "restarts", "alerts compared")) > 0


@pytest.mark.parametrize(("frequency", "step"), [("day", 1), ("hour", 8), ("week", 1)])
def test_plain_arrivals_with_nothing_revised(project, frequency, step):
    """Random changes score so much again that they can hide what an ordinary tick leaves out."""
    forecasts, actuals = rich(36 * step, frequency)
    times = sorted(set(actuals.date))
    monitor = project.watch(forecasts, actuals[:0], RICH, frequency=frequency)
    for start in range(0, len(times), step):
        project.source.insert("actuals", actuals[actuals.date.isin(times[start : start + step])])
        project.run("run", "--once")
    pairs = reference.pairs(forecasts, actuals, monitor)
    for by in ("series", "horizon,week"):
        reference.assert_agrees(project.report(by), reference.summarise(pairs, monitor, by))
