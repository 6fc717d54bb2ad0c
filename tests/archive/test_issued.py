"""Forecasts stay as they were issued."""

import re
from datetime import timedelta

import pandas as pd
import pytest
import yaml
from support.shop import NOW, SHOP, ago, calculated, said, shop, totals


def run_of(forecasts, made, days=3):
    """What a model that leans further each day would issue so many days ago."""
    rows = forecasts[forecasts.date.between(ago(made), ago(made - days + 1))]
    return rows.assign(origin=ago(made), forecast=100.0 + made)


def test_purged_overwritten_rewritten_and_emptied(project):
    forecasts, actuals = shop(2, 40)
    project.watch(forecasts, actuals[:60], SHOP)
    project.tick()
    project.source.execute("DELETE FROM forecasts WHERE date < :day", day=ago(30))
    project.source.execute("UPDATE forecasts SET forecast = 90")
    project.tick()
    for command in ("check", "report"):
        assert re.search("Kept: 20 forecasts.*Rewritten: 40 forecasts.*Waiting: 20 forecasts", said(project, command))
    project.source.execute("DELETE FROM forecasts")
    project.source.insert("actuals", actuals[60:])
    project.tick()
    forecasts.loc[60:, "forecast"] = 90
    assert totals(project) == calculated(forecasts, actuals)
    assert "Kept: 80 forecasts" in said(project, "check")


@pytest.mark.parametrize("snapshot", [False, True])
def test_a_table_that_holds_only_the_latest_run(project, snapshot):
    forecasts, actuals = shop(2, 20)
    runs = {made: run_of(forecasts, made) for made in (8, 7, 6, 5)}
    side = {"snapshot": True} if snapshot else {"origin": "origin"}
    for made, run in runs.items():
        project.watch(run, actuals[actuals.date < ago(made)], SHOP, forecasts=side, horizons={"min": 0})
        project.tick_at(NOW - timedelta(made)).ok()
    project.source.load("actuals", actuals)
    project.tick()
    assert totals(project) == calculated(pd.concat(runs.values()), actuals)
    assert [(row["horizon"], row["pairs"]) for row in project.report("horizon")] == [(0, 8), (1, 8), (2, 8)]


def test_monitors_with_only_future_forecasts_are_healthy(project):
    _, actuals = shop(2, 20)
    future = pd.DataFrame({"date": [ago(-2), ago(-3)], "item": "i000", "forecast": 5.0})
    project.watch(future, actuals, SHOP)
    project.watch(future, actuals[:0], SHOP, name="bare", actuals={"table": "none"})
    both = pd.concat([actuals, future])
    project.watch(both, both, SHOP, name="one", forecasts={"table": "both"}, actuals={"table": "both"})
    daemon = project.start()
    project.run("check").ok()
    for name in ("main", "bare", "one"):
        assert daemon.gauge("forecast_monitor_rows_held", monitor=name, side="forecasts", state="waiting") == 2
        for text in (said(project, "digest"), daemon.get("/")[1]):
            assert f"{name} has no figures yet: it holds 2 forecasts" in text
    assert said(project, "report").count("Waiting: 2 forecasts") == 3
    assert project.alerts() == []


def test_retain_distrusts_the_clock_and_can_be_raised(project):
    forecasts, actuals = shop(2)
    project.watch(forecasts, actuals, SHOP, retain="60d")
    project.tick()
    assert totals(project) == calculated(forecasts, actuals[-120:])
    project.tick_at(NOW + timedelta(365)).ok()
    assert totals(project) == calculated(forecasts, actuals[-106:])
    project.configure(monitors={"main": {"retain": "100d"}})
    project.tick()
    assert totals(project) == calculated(forecasts, actuals[-200:])
    assert "stale" not in [alert["kind"] for alert in project.alerts()]


def test_a_large_archive_is_neither_read_again_nor_rewritten(project):
    forecasts, actuals = shop(200, 60)
    runs = pd.concat([run_of(forecasts, made, 28).assign(stamp=ago(made)) for made in range(60, 28, -1)])
    runs["forecast"] += actuals.actual.sample(len(runs), replace=True, random_state=0).to_numpy() / 7
    side = {"origin": "origin", "changed": "stamp"}
    project.watch(runs[:-5600], actuals[:6000], SHOP, forecasts=side, horizons={"min": 0})
    project.tick()
    state = type(project.source)("sqlite", project.settings["state_url"])
    sizes = "SELECT sum(length(data)) FROM forecast_monitor_archive GROUP BY version ORDER BY version"
    project.source.insert("forecasts", runs[-5600:])
    project.tick()
    (old,), *_, (new,) = state.execute(sizes)
    assert new < old / 8
    project.source.execute("UPDATE actuals SET actual = 7 WHERE date = :day", day=ago(35))
    project.source.execute("DELETE FROM forecasts")
    project.configure(monitors={"main": {"season": 3}})
    project.tick()
    actuals.loc[actuals.date == ago(35), "actual"] = 7
    assert totals(project) == calculated(runs, actuals[:6000])


@pytest.mark.parametrize(("name", "keep"), [("backtest", "source"), ("forecasts", None)])
def test_init_mirrors_only_a_backtest(project, name, keep):
    files = [project.folder / f"{own}.csv" for own in (name, "actuals")]
    for file, rows in zip(files, shop(2, 30), strict=True):
        rows.to_csv(file, index=False)
    assert ("`keep: source`" in said(project, "init", *files)) == bool(keep)
    (monitor,) = yaml.safe_load(project.config.read_text())["monitors"].values()
    assert monitor.get("keep") == keep


def test_a_name_that_is_too_long_is_left_out(project):
    forecasts, actuals = shop(2, 20)
    project.watch(pd.concat([forecasts, forecasts[:1].assign(item="x" * 501)]), actuals, SHOP)
    project.tick()
    assert totals(project) == calculated(forecasts, actuals)
    assert "Left out: 1 of the forecasts" in said(project, "check")
