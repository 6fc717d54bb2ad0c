"""No change of settings drops what only the archive holds."""

import pytest
from support.shop import SHOP, ago, calculated, said, shop, totals


@pytest.fixture
def purged(project):
    """No tick has yet seen that the first 20 of 60 days have left the source."""
    forecasts, actuals = shop(2, 60)
    project.watch(forecasts.assign(other=90.0, shop=forecasts["item"]), actuals.assign(shop=actuals["item"]), SHOP)
    project.tick()
    for table in ("forecasts", "actuals"):
        project.source.execute(f"DELETE FROM {table} WHERE date < :day", day=ago(40))
    return forecasts, actuals


def test_another_column_replaces_only_what_the_source_still_had(project, purged):
    forecasts, actuals = purged
    project.configure(monitors={"main": {"forecasts": {"value": "other"}, "actuals": {"where": "item = 'i000'"}}})
    project.tick()
    forecasts.loc[40:, "forecast"] = 90
    assert totals(project) == calculated(forecasts, actuals[(actuals.index < 40) | (actuals["item"] == "i000")])


def test_a_renamed_table_loses_nothing(project, purged):
    project.source.execute("ALTER TABLE forecasts RENAME TO plans")
    project.configure(monitors={"main": {"forecasts": {"table": "plans"}}})
    project.tick()
    assert totals(project) == calculated(*purged)
    assert "Kept: 40 forecasts" in said(project, "report")


@pytest.mark.parametrize(
    "change",
    [
        {"keep": "source"},
        {"forecasts": {"series": ["shop"]}, "actuals": {"series": ["shop"]}},
        {"frequency": "week", "actuals": {"combine": "sum"}, "forecasts": {"where": "strftime('%w', date) = '1'"}},
    ],
    ids=["keep", "series", "frequency"],
)
def test_a_refusal_and_its_advice(project, purged, change):
    forecasts, actuals = purged
    before = project.settings["monitors"]["main"]
    project.configure(monitors={"main": change})
    after = project.settings["monitors"]["main"]
    for command in (("check",), ("run", "--once")):
        assert "holds 40 forecasts and 40 actuals" in said(project, *command)
    project.settings["monitors"]["main"] = before
    project.configure()
    project.tick()
    assert totals(project) == calculated(forecasts, actuals)
    project.settings["monitors"]["main"] = after
    project.configure()
    project.run("export", project.folder / "saved").ok()
    project.run("forget", "--gone", "--yes").ok()
    project.tick()
    assert "Kept" not in said(project, "report")
    if "frequency" not in change:
        assert totals(project) == calculated(forecasts[40:], actuals)


def test_a_rewrite_that_comes_with_its_actual_and_another_where_is_too_late(project):
    forecasts, actuals = shop(2, 60)
    project.watch(forecasts, actuals[actuals.date < ago(1)], SHOP)
    project.tick()
    project.source.load("actuals", actuals)
    project.source.execute("UPDATE forecasts SET forecast = 500 WHERE date = :day", day=ago(1))
    project.configure(monitors={"main": {"forecasts": {"where": "forecast > 0"}}})
    project.tick()
    assert totals(project) == calculated(forecasts, actuals)
    assert "Rewritten: 2 forecasts" in said(project, "report")
