"""Under `keep: issued`, whatever becomes of the source, the figures are those of the forecasts as they were issued."""

from copy import deepcopy
from datetime import date, timedelta

from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule
from sqlalchemy import select
from support.data import merged
from support.issued import Issued
from support.machine import AUDIT_TICKS, COLUMNS, FIRST_DAY, SITES, TICK, Machine, done, picks, run, shrink, sides

from monitor.evaluation.notes import held
from monitor.pipeline import forget
from monitor.pipeline.tick import tick
from monitor.store import alerts, schema
from monitor.store.state import next_state

# As `audit_every`: a tick that audits next to nothing, and one that is a whole round.
GLANCE, WHOLE_ROUND = timedelta(days=3000), TICK
SLOW_STEPS = 3  # of a run, that tick several times
ORDERS = ("date", "date DESC", "site, date", "rowid * 7919 % 101")


class AsIssued(Machine):
    keep = "issued"

    def __init__(self):
        super().__init__()
        self.archive, self.notes, self.unread_steps, self.slow_steps = Issued(), {}, 0, 0

    @rule(reporting=st.sampled_from([SITES, SITES[:1], ()]), replaces=st.booleans())
    def new_run(self, reporting, replaces):
        if replaces:
            self.execute("DELETE FROM forecasts")
        elif self.needs_audit and "forecasts" in self.stamped:
            self.catch_up()  # an audit would read the blocks that the run is only to be added to
        self.add_day(0, reporting)
        self.tick_and_compare()

    @rule(side=sides, days=st.integers(15, 45), within_a_day=st.booleans())
    def purge(self, side, days, within_a_day):
        (newest,) = self.source.execute(f"SELECT max(date) FROM {side}").fetchone()
        oldest = str(date.fromisoformat(newest or str(FIRST_DAY)) - timedelta(days))
        self.execute(f"DELETE FROM {side} WHERE date < ?1 OR (?2 AND date = ?1 AND rowid % 2)", oldest, within_a_day)

    @rule()
    def purge_all_forecasts(self):
        self.execute("DELETE FROM forecasts")

    @rule(shift=st.sampled_from([30, 0]))
    def overwrite_the_future(self, shift):
        self.shift_forecasts(0, shift)

    @rule(days_ago=st.sampled_from([3, 1, 20]), shift=st.sampled_from([-30, 30, 0]))
    def rewrite_the_past(self, days_ago, shift):
        self.shift_forecasts(days_ago, shift)

    @precondition(lambda self: self.slow_steps < SLOW_STEPS)
    @rule(side=sides, order=st.sampled_from(ORDERS), percent=st.integers(10, 60))
    def half_reload(self, side, order, percent):
        self.slow_steps += 1
        self.catch_up()
        before = self.alerts(), self.archive.values[side].copy()
        rows = self.source.execute(f"SELECT * FROM {side} ORDER BY {order}").fetchall()
        self.execute(f"DELETE FROM {side}")
        for part in (rows[: (cut := max(3, len(rows) * percent // 100))], rows[cut:]):
            for row in part:
                self.insert(side, *row)
            self.needs_audit, self.unread_steps = True, self.random.choice([1, 2, 2])
            self.tick_and_compare()
            # It may change what is left of an earlier loss, or which of a key's rows is the newest.
            if self.archive.values[side] == before[1]:
                assert self.alerts() == before[0]
                done["half reloads without news"] += 1

    @rule(what=st.sampled_from(["models", "series", "origins", "dates", "gone", "gone since"]), pick=picks)
    def forget(self, what, pick):
        self.keep_something_to_read()
        keys = sorted(self.archive.values["forecasts"]) or [("steady", "North", str(FIRST_DAY), str(FIRST_DAY))]
        model, site, origin, day = keys[pick % len(keys)]
        day = date.fromisoformat(day)
        chosen = {
            "models": {"models": (model,)},
            "series": {"series": (site,)},
            "origins": {"origins": (date.fromisoformat(origin),)},
            "dates": {"first": day, "last": day + timedelta(pick % 9)},
            "gone": {"gone": True},
            "gone since": {"gone": True, "first": day},
        }[what]
        settings, after = self.settings(), deepcopy(self.archive)
        if "gone" in chosen:
            after.read(*map(self.rows, COLUMNS), self.monitor, self.now)
        with next_state(self.store, "main", settings.monitors["main"]) as state:
            removed = sum(own.rows for own in forget.remove(state, forget.Selection(**chosen), self.now).values())
            assert removed == after.forget(**chosen)
            if removed:
                forget.save(state, settings, self.now)
        if removed:
            self.archive = after
            self.compare()
            done["forgets"] += 1

    @precondition(lambda self: self.slow_steps < SLOW_STEPS)
    @rule(side=sides, where=st.sampled_from(["site = 'North'", "date >= '2025-01-20'"]))
    def narrow_or_restore(self, side, where):
        self.slow_steps += 1
        if not self.source.execute(f"SELECT 1 FROM {side} WHERE {where}").fetchall():
            self.add_day(0, SITES)  # a `where` that matches nothing is refused
            self.tick()
        self.catch_up()
        self.monitor = merged(self.monitor, **{side: {"where": None if "where" in self.monitor[side] else where}})
        self.archive.narrow(side, self.rows(side))
        self.tick_and_compare()

    @rule(pick=picks)
    def write_note(self, pick):
        if self.notes:
            number = sorted(self.notes)[pick % len(self.notes)]
            self.notes[number] = f"note {pick}"
            with self.store.engine.begin() as connection:
                alerts.acknowledge(connection, number, self.notes[number])
            done["notes"] += 1

    @rule(statements=st.integers(0, 60))
    def kill_and_restart(self, statements):
        self.keep_something_to_read()
        before = self.version()
        self.kill(statements, lambda: self.tick_once(WHOLE_ROUND if self.needs_audit else GLANCE))
        if self.version() != before:
            self.note_reading()
            self.compare()

    @rule()
    def tick_and_compare(self):
        self.tick()
        self.compare()

    @invariant()
    def no_id_or_note_is_lost(self):
        with self.store.reading() as connection:
            notes = dict(connection.execute(select(schema.alerts.c.id, schema.alerts.c.note)).all())
        assert self.notes.items() <= notes.items()
        self.notes = notes
        self.unread_steps = 0 if self.unread_steps < 0 else self.unread_steps + 1

    def shift_forecasts(self, days_ago, shift):
        """Those that lacked bounds get them."""
        self.stamp += 1
        day = str(FIRST_DAY + timedelta(self.days - days_ago))
        self.source.execute(
            "UPDATE forecasts SET forecast = forecast + ?1, lower_80 = coalesce(lower_80, 80) + ?1, "
            "upper_80 = coalesce(upper_80, 120) + ?1, changed = ?2 WHERE date >= ?3",
            (shift, self.stamp, day),
        )
        self.needs_audit |= "forecasts" not in self.stamped and not self.is_looked_at("forecasts", day)

    def catch_up(self):
        if self.unread_steps:
            self.tick_and_compare()

    def tick(self):
        """An audit in slices would see several changes in no known order, so then one tick is the whole round."""
        self.keep_something_to_read()
        if not self.needs_audit:
            kind, ticks = "after one tick", [GLANCE]
        elif self.unread_steps == 1:
            kind, ticks = "after an audit in slices", [TICK * AUDIT_TICKS] * AUDIT_TICKS
        else:
            kind, ticks = "after an audit at once", [WHOLE_ROUND]
        for audit_every in ticks:
            self.tick_once(audit_every)
        done[kind] += 1
        self.note_reading()

    def tick_once(self, audit_every):
        self.now += TICK
        tick(self.settings(audit_every), "main", self.store, self.now)

    def note_reading(self):
        self.archive.read(*map(self.rows, COLUMNS), self.monitor, self.now)
        self.needs_audit, self.unread_steps = False, -1
        expected = self.archive.counts()
        with self.store.reading() as connection:
            found = held(self.state(connection).scores)

        assert {how: found["actuals", how] for how in ("kept", "missing")} == {
            how: expected["actuals", how] for how in ("kept", "missing")
        }
        done.update(f"with {side} {how}" for side, how in expected)

    def keep_something_to_read(self):
        """A side of which neither the source nor the archive has anything is an error."""
        if not (self.archive.values["forecasts"] or self.rows("forecasts")) or not self.rows("actuals"):
            self.add_day(0, SITES)

    def expected(self):
        return self.archive.pairs(self.monitor, self.now)

    def rows(self, side):
        columns = COLUMNS[side] if side in self.stamped else COLUMNS[side].replace("changed", "0")
        where = self.monitor[side].get("where", "true")
        return self.source.execute(f"SELECT {columns} FROM {side} WHERE {where}").fetchall()

    def execute(self, statement, *parameters):
        self.source.execute(statement, parameters)
        self.needs_audit = True

    def version(self):
        with self.store.reading() as connection:
            return self.state(connection).version

    def alerts(self):
        with self.store.reading() as connection:
            return [alert.public() for alert in alerts.load(connection, ["main"])]


def test_the_figures_are_those_of_the_forecasts_as_issued(monkeypatch):
    assert run(AsIssued, monkeypatch, 4)["comparisons"]


def test_a_fixed_history_reaches_all_that_a_few_random_ones_may_miss(monkeypatch, request):
    shrink(monkeypatch)
    request.addfinalizer((machine := AsIssued()).teardown)
    for step, *arguments in (
        (machine.start, tuple(COLUMNS), "zero", 0, 0),
        (machine.add_days, 8, 40),
        (machine.tick_and_compare,),
        (machine.write_note, 0),
        (machine.new_run, SITES[:1], False),
        (machine.rewrite_the_past, 20, -30),
        (machine.kill_and_restart, 20),
        (machine.new_run, SITES[:1], False),
        (machine.purge, "actuals", 30, True),
        (machine.tick_and_compare,),
        (machine.half_reload, "actuals", "date", 50),
        (machine.new_run, SITES, True),
        (machine.narrow_or_restore, "actuals", "site = 'North'"),
        (machine.forget, "gone", 0),
    ):
        step(*arguments)
        machine.no_id_or_note_is_lost()
    reached = (
        *("after one tick", "after an audit in slices", "after an audit at once", "restarts", "forgets"),
        *("half reloads without news", "with forecasts kept", "with forecasts rewritten", "with actuals kept"),
        *("with actuals missing", "with pages in parts", "with months and recent sums", "runs appended", "notes"),
    )
    assert [key for key in reached if not done[key]] == []
