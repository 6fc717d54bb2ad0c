"""`compare`: its figures, its verdicts, and how often they are wrong."""

import json

import numpy as np
import pandas as pd
import pytest
from support.data import FLU, PLAIN, RICH, merged, public, rich

import monitor
from benchmarks import compare as simulation
from monitor.evaluation.significance import interval

SITES = merged(PLAIN, forecasts={"model": "model", "series": ["site"]}, actuals={"series": ["site"]})


def compare(project, *arguments):
    return json.loads(project.run("compare", *arguments, "--format", "json").ok().stdout)


def tables(actuals, **models):
    """From arrays by site and day."""
    days = pd.date_range("2024-01-01", periods=actuals.shape[1]).strftime("%Y-%m-%d")
    keys = pd.MultiIndex.from_product([[f"S{site:04}" for site in range(len(actuals))], days])
    rows = keys.to_frame(index=False, name=["site", "date"])
    forecasts = pd.concat(rows.assign(model=name, forecast=values.ravel()) for name, values in models.items())
    return forecasts.dropna(), rows.assign(actual=actuals.ravel())


@pytest.fixture
def rivals(project):
    random = np.random.default_rng(0)
    actuals, is_early = random.normal(100, 10, (2, 60)), np.arange(60) < 30
    good, bad = actuals + random.normal(0, 1, (2, 60)), actuals + random.normal(0, 8, (2, 60))
    halves = {"early": np.where(is_early, good, np.nan), "late": np.where(is_early, np.nan, bad)}
    project.watch(*tables(actuals, good=good, twin=good, bad=bad, **halves), SITES, steps=["bad", "good", "twin"])
    project.tick()
    return project


@pytest.mark.parametrize(
    "history", [("day", 30, 0.9), ("day", 90, 0.7), ("week", 26, 0.7), ("month", 12, 0.7), ("month", 36, 0.5)], ids=str
)
def test_equal_models_are_rarely_told_apart(history):
    assert 0.01 < min(rates := simulation.rates(1500, *history).values()) <= max(rates) <= 0.07


def test_unequal_models_are_told_apart():
    assert np.mean([*simulation.rates(200, "day", 90, 0.3, simulation.WORSE).values()]) > 0.6


def test_each_group_is_judged_alone():
    random, lengths = np.random.default_rng(0), [40, 9, 12, 40, 1]
    group = np.arange(len(lengths)).repeat(lengths)
    sums, counts = random.normal(1, 2, len(group)), random.integers(1, 9, len(group)).astype(float)
    together = np.array(interval(group, sums, counts, "week"))
    alone = [interval(0 * group[own], sums[own], counts[own], "week") for own in (group == n for n in range(5))]
    np.testing.assert_allclose(together, np.hstack(alone))
    assert np.isnan(together[0]).tolist() == [False, True, False, False, True]


def test_the_command_gives_the_simulations_verdicts(project):
    world = simulation.simulate(np.random.default_rng(0), "biased", 300, 40, 0.7)
    world = [values[:, :1, :1] for values in world]  # each run is one site
    actuals, new, old = (values[:, 0, 0].astype(float) for values in world)
    project.watch(*tables(actuals, new=new, old=old), SITES)
    project.tick()
    for metric in simulation.LOSSES:
        rows = compare(project, "new", "old", "--by", "site", "--metric", metric)
        said = [["better", "unclear", "worse"].index(row["verdict"]) - 1 for row in rows]
        assert said == simulation.verdicts(simulation.differences(metric, *world), "day").tolist()
        assert 0 < np.count_nonzero(said) <= 0.07 * len(said)


def test_figures_are_of_the_shared_pairs(project):
    forecasts, actuals = rich()
    project.watch(forecasts, actuals, RICH, cost={"too_low": 3, "too_high": 1})
    project.tick()
    wide = forecasts.pivot(index=["site", "origin", "date"], columns="model", values="forecast").dropna()
    pairs = wide.reset_index().merge(actuals)
    totals = pairs.groupby(["origin", "date"]).sum(numeric_only=True)
    losses = {"mae": abs, "mse": np.square, "cost": lambda error: np.maximum(error, -3 * error)}
    slices = {(): [pairs], ("--by", "site"): [own for _, own in pairs.groupby("site")], ("--level", "total"): [totals]}
    for metric, loss in losses.items():
        for options, parts in slices.items():
            rows = compare(project, "steady", "eager", "--metric", metric, *options)
            for row, part in zip(rows, parts, strict=True):
                errors = part[["steady", "eager"]].sub(part.actual, axis=0)
                ours, theirs = loss(errors).mean()
                touched = part.steady != part.eager
                wins = (errors.steady.abs() < errors.eager.abs())[touched]
                expected = {"pairs": len(part), "challenger": ours, "champion": theirs, "difference": ours - theirs}
                expected |= {"touched": touched.mean(), "win_rate": wins.mean()}
                assert {name: row[name] for name in expected} == pytest.approx(expected)
                assert row["low"] < row["difference"] < row["high"]
                assert (row["p_value"] < 0.05) == (row["verdict"] != "unclear")


def test_verdicts_and_require(rivals):
    for arguments, verdict, statuses in [
        (["good", "bad"], "better", [0, 0]),
        (["bad", "good"], "worse", [3, 3]),
        (["good", "twin"], "unclear", [3, 0]),
        (["good", "bad", "--to", "2024-01-09"], "unclear", [3, 0]),
        (["early", "late"], None, [3, 3]),
    ]:
        assert [row["verdict"] for row in compare(rivals, *arguments)] == [verdict] * bool(verdict)
        assert [
            rivals.run("compare", *arguments, "--require", own).status for own in ("better", "not-worse")
        ] == statuses
    (same,) = compare(rivals, "good", "twin")
    assert [same[name] for name in ("low", "high", "p_value", "touched", "win_rate")] == [0, 0, 1, 0, None]
    assert "at least 10 days" in rivals.run("compare", "good", "bad", "--to", "2024-01-09").stdout
    assert "share no pairs" in rivals.run("compare", "early", "late", "--by", "site").ok().stdout


def test_each_step_meets_the_one_before(rivals):
    rows = compare(rivals)
    assert [(row["step"], row["against"]) for row in rows] == [("bad", "naive"), ("good", "bad"), ("twin", "good")]
    assert [row["verdict"] for row in rows[1:]] == ["better", "unclear"]
    assert [rivals.run("compare", "--require", own).status for own in ("better", "not-worse")] == [3, 0]


def test_mistakes_are_named(rivals):
    for arguments, words in {
        "good": "Name two models",
        "good good": "with itself",
        "god bad": "Did you mean 'good'",
        "good bad --metric wis": "needs intervals",
        "good bad --metric cost": "needs `cost`",
        "good bad --metric rmse": "mse",
    }.items():
        result = rivals.run("compare", *arguments.split())
        assert (result.status, words in result.stderr) == (2, True), result.stderr


def test_require_holds_for_every_monitor_that_has_the_models(rivals):
    for name, value in {
        "swapped": "CASE model WHEN 'good' THEN 'bad' ELSE 'good' END",
        "other": "'x' || model",
    }.items():
        query = f"SELECT site, date, forecast, {value} AS model FROM forecasts WHERE model IN ('good', 'bad')"
        own = merged(rivals.settings["monitors"]["main"], steps=None, forecasts={"table": None, "query": query})
        rivals.configure(monitors={name: own})
    rivals.tick()
    verdicts = {row["monitor"]: row["verdict"] for row in compare(rivals, "good", "bad")}
    assert verdicts == {"main": "better", "swapped": "worse"}
    result = rivals.run("compare", "good", "bad", "--require", "better")
    assert (result.status, "Left out other" in result.stderr) == (3, True)
    rivals.run("compare", "good", "bad", "--require", "better", "--monitor", "main").ok()


def test_flusight_is_ranked_on_shared_pairs(project):
    models = ["FluSight-ensemble", "UMass-flusion"]
    forecasts = public("flusight/forecasts.csv.gz", dtype={"location": str})
    forecasts = forecasts[forecasts.model_id.isin(models)].query("target_end_date >= '2024-09' and location != 'US'")
    actuals = public("flusight/actuals.csv.gz", dtype={"location": str}).set_axis(["date", "location", "value"], axis=1)
    project.watch(forecasts, actuals, FLU, horizons=None, forecasts={"quantile": "output_type_id"})
    project.tick()
    flu = monitor.open(project.config)["main"]
    apart, shared = (flu.report(start="2024-10-01", metrics="wis", shared=own) for own in (False, True))
    assert [sorted(own.wis.round(1)) for own in (apart, shared)] == [[100.3, 101.6], [101.6, 103.1]]
    assert "pairs differ" in apart.attrs["notes"][0]
    assert "pairs differ" in project.run("report", "--from", "2024-10-01").stdout
    (row,) = compare(project, *models, "--from", "2024-10-01", "--metric", "wis")
    assert [row["challenger"], row["champion"], row["verdict"]] == [*map(pytest.approx, shared.wis), "unclear"]
    assert flu.compare(*models, start="2024-10-01", metric="wis").to_dict("records") == [pytest.approx(row)]
