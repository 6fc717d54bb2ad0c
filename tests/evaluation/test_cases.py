"""Inputs of the kinds that broke other tools."""

import pandas as pd
import pytest
from pytest import approx
from support.data import PLAIN, merged, plain
from support.project import Project

SITES = merged(PLAIN, forecasts={"series": ["site"]}, actuals={"series": ["site"]})
BERLIN = {"timezone": "Europe/Berlin"}


def scored(project, forecasts, actuals, settings=PLAIN, **changes):
    project.watch(forecasts, actuals, settings, **changes)
    project.tick()
    [row] = project.report()
    return row


def at(column, values):
    return pd.DataFrame({"date": list(values), column: list(values.values())})


def sites(**tables):
    return [pd.concat([pair[side].assign(site=name) for name, pair in tables.items()]) for side in (0, 1)]


def test_flat_history_has_no_mase(project):
    tables = sites(A=plain([5, 5, 5, 5, 7], [None] * 4 + [5]), B=plain([1, 3, 5, 7, 9], [None] * 4 + [8]))
    assert scored(project, *tables, SITES, season=1)["mase"] == 0.5
    assert [row["mase"] for row in project.report("series")] == [None, 0.5]


def test_mase_never_sees_the_future(project):
    forecasts = at("forecast", {"2025-01-04": 15}).assign(origin="2025-01-03")
    for history in ([10, 12, 14, 16], [10, 12, 14, 16, 116]):
        row = scored(project, forecasts, plain(history, [])[1], merged(PLAIN, forecasts={"origin": "origin"}), season=1)
        assert row["mase"] == 0.5


@pytest.mark.parametrize("keep_null", [True, False])
def test_a_gap_in_the_history_is_not_bridged(project, keep_null):
    forecasts, actuals = plain([10, 12, None, 20, 24, 30], [None] * 5 + [36])
    assert scored(project, forecasts, actuals if keep_null else actuals.dropna(), season=1)["mase"] == 2


@pytest.mark.parametrize(
    ("actuals", "forecasts", "expected"),
    [
        ([0, 0, 0, 100], [50, 50, 50, 80], {"mape": 0.2, "zero_actuals": 3, "mae": 42.5, "wape": 1.7}),
        ([0, 10], [0, 30], {"smape": 0.5, "pairs": 2}),
        ([-10, 10], [-5, 5], {"mape": 0.5, "wape": 0.5, "smape": 2 / 3, "bias": 0}),
    ],
)
def test_zero_and_negative_actuals(project, actuals, forecasts, expected):
    row = scored(project, *plain(actuals, forecasts))
    assert {name: row[name] for name in expected} == approx(expected)


def test_series_are_pooled_not_averaged(project):
    row = scored(project, *sites(A=plain([1000], [1100]), B=plain([1], [3])), SITES)
    assert (round(row["wape"], 4), round(row["rmse"], 2)) == (0.1019, 70.72)


def with_interval(project, values, level, low, high):
    forecasts, actuals = plain(values, [(low + high) / 2] * len(values))
    settings = merged(PLAIN, forecasts={"intervals": {level: ["low", "high"]}})
    return scored(project, forecasts.assign(low=low, high=high), actuals, settings)


def test_an_actual_on_a_bound_is_covered(project):
    assert with_interval(project, [0, 0, 5, 6], 80, 0, 5)["coverage_80"] == 0.75


def test_crossed_bounds_are_scored_as_a_point(project):
    row = with_interval(project, [11], 80, 12, 8)
    assert (row["mae"], row["coverage_80"], row["pinball_80"], row["wis"]) == (1, None, None, None)
    assert "1 of the forecasts, with a missing or crossed bound" in project.run("check").ok().stdout


def test_a_level_is_not_a_quantile(project):
    assert with_interval(project, [130], 90, 80, 120)["pinball_90"] == approx((2.5 + 9.5) / 2)


def test_a_months_end_meets_its_start(project):
    tables = at("forecast", {"2025-02-28": 90}), at("actual", {"2025-02-01": 100})
    assert scored(project, *tables, frequency="month")["mae"] == 10


def test_a_repeated_hour_is_two_hours(project):
    forecasts = at("forecast", {"2025-10-26 00:00Z": 11, "2025-10-26 01:00Z": 23})
    actuals = at("actual", {"2025-10-26 02:00+02:00": 10, "2025-10-26 02:00+01:00": 20})
    row = scored(project, forecasts, actuals, frequency="hour", **BERLIN)
    assert (row["pairs"], row["mae"]) == (2, 2)


def test_a_short_day_is_one_day(project):
    forecasts, actuals = plain([1], [2], "2025-03-31")
    settings = merged(PLAIN, forecasts={"origin": "origin"}, **BERLIN)
    scored(project, forecasts.assign(origin="2025-03-30"), actuals, settings)
    assert [row["horizon"] for row in project.report("horizon")] == [1]


def test_an_hour_that_never_was_is_left_out(project):
    hours = {f"2025-03-30 0{hour}:30": hour for hour in (1, 2, 3)}
    assert scored(project, at("forecast", hours), at("actual", hours), frequency="hour", **BERLIN)["pairs"] == 2
    said = project.run("check").ok().stdout
    assert "1 of the actuals, with no usable time" in said
    assert "2025-03-30 02:30" in said


def test_keys_that_look_like_numbers_stay_text(project, database):
    scored(project, *sites(**{name: plain([1], [2]) for name in ("01", "1", "NA")}), SITES, database=database)
    assert [row["series"] for row in project.report("series")] == ["01", "1", "NA"]


def test_keys_that_never_meet_are_named(project):
    forecasts, actuals = plain([1], [2])
    project.watch(forecasts.assign(site="01"), actuals.assign(site=1), SITES)
    result = project.run("run", "--once")
    assert result.status == 2
    assert all(part in result.stderr for part in ("never meet", "'01'", "'1'"))


def test_a_provisional_actual_leaves_no_trace(project, tmp_path):
    forecasts, actuals = plain([97, 104, 99, 102, 95] * 12 + [60], [100] * 61, "2024-11-02")

    def mae():
        project.tick()
        return [row["mae"] for row in project.report(start="2025-01-01")]

    project.watch(forecasts, actuals)
    assert mae() == [40]
    project.source.execute("UPDATE actuals SET actual = 98 WHERE actual = 60")
    assert mae() == [2]
    project.source.execute("DELETE FROM actuals WHERE actual = 98")
    assert mae() == []

    fresh = Project(tmp_path / "fresh")
    fresh.watch(forecasts, actuals[:-1])
    try:
        sums = [each.start().scrape().select("forecast_cusum") for each in (project, fresh)]
    finally:
        fresh.close()
    assert sums[0] == sums[1] != []


def test_numeric_columns(project, database):
    forecasts, actuals = plain([10.10], [10.0])
    project.watch(forecasts, actuals, database=database)
    database.load("actuals", actuals, actual="NUMERIC(12,2)")
    project.tick()
    assert project.report()[0]["mae"] == approx(0.1)


def test_three_spellings_are_one_period(project):
    ends = ("", " 00:00:00", "T00:00:00Z")
    forecasts, actuals = (
        pd.concat(table.assign(date=table.date + end) for end in ends) for table in plain([1, 2, 4], [0, 0, 0])
    )
    scored(project, forecasts, actuals, merged(PLAIN, actuals={"combine": "sum"}))
    assert [(row["pairs"], row["mae"]) for row in project.report("day")] == [(1, 3), (1, 6), (1, 12)]
