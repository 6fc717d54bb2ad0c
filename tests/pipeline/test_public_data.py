"""Real revisions, gaps and garbage."""

import pandas as pd
from support import reference
from support.data import FLU, public
from support.project import Project

HOURS = {"time": "hour_ending_utc", "series": ["series"]}
GRID = {
    "frequency": "hour",
    "timezone": "America/New_York",
    "stamped": "end",
    "forecasts": HOURS | {"table": "forecasts", "value": "forecast"},
    "actuals": HOURS | {"table": "actuals", "value": "actual", "changed": "version"},
}


def alerts_without_ids(project):
    return sorted(({**alert, "id": None} for alert in project.alerts() if alert["kind"] != "stale"), key=str)


def test_89_versions_of_the_actuals_end_as_the_last_one_alone(project, tmp_path):
    columns = ["model_id", "reference_date", "target_end_date", "location", "output_type_id", "value"]
    forecasts = public("flusight/forecasts.csv.gz", usecols=columns, dtype={"location": str})
    forecasts = forecasts[forecasts.output_type_id == 0.5].drop(columns="output_type_id")
    revisions = public("flusight/actuals_revisions.csv.gz", dtype={"location": str}).sort_values("as_of")
    dates = revisions.as_of.unique()
    assert len(dates) == 89

    def version(day):
        return revisions[revisions.as_of <= day].drop_duplicates(["date", "location"], keep="last")

    project.watch(forecasts, version(dates[0]), FLU)
    project.source.execute("CREATE INDEX forecasts_time ON forecasts (target_end_date)")
    for day in dates:
        project.source.load("actuals", actuals := version(day))
        project.source.execute("CREATE INDEX actuals_time ON actuals (date)")
        project.tick()

    fresh = Project(tmp_path / "fresh")
    fresh.watch(forecasts, actuals, FLU)
    fresh.tick()
    pairs = reference.pairs(forecasts, actuals, FLU)
    for by in (None, "series", "horizon,week"):
        rows = project.report(by)
        reference.assert_agrees(rows, pd.DataFrame(fresh.report(by)).drop(columns="monitor"))
        reference.assert_agrees(rows, reference.summarise(pairs, FLU, by))
    assert alerts_without_ids(project) == alerts_without_ids(fresh) != []


def test_revised_hours_agree_by_local_day_and_hour(project):
    forecasts = public("eia930_hourly/forecasts.csv.gz").drop(columns="model_id")
    actuals = public("eia930_hourly/actuals.csv.gz")
    revisions = public("eia930_hourly/actuals_revisions.csv.gz")
    revisions.columns = ["series", "hour_ending_utc", "old", "new"]
    both = actuals.merge(revisions, how="left", indicator=True)
    old = actuals.assign(actual=both.old.where(both["_merge"] == "both", both.actual), version=range(len(actuals)))
    project.watch(forecasts, old, GRID)
    for table, column in (("forecasts", "hour_ending_utc"), ("actuals", "hour_ending_utc"), ("actuals", "version")):
        project.source.execute(f"CREATE INDEX {table}_{column} ON {table} ({column})")
    project.tick()
    before = project.report()

    project.source.load("revisions", revisions)
    project.source.execute(
        "UPDATE actuals SET actual = r.new, version = version + 1000000 FROM revisions r "
        "WHERE r.series = actuals.series AND r.hour_ending_utc = actuals.hour_ending_utc"
    )
    project.tick()
    assert project.report() != before

    pairs = reference.pairs(forecasts, actuals.assign(version=0), GRID)
    for by in ("series", "day", "hour"):
        reference.assert_agrees(project.report(by), reference.summarise(pairs, GRID, by))
    midnights = pd.date_range("2015-07-01", "2020-07-01", tz=GRID["timezone"])
    changes = midnights[:-1][midnights[1:] - midnights[:-1] != pd.Timedelta(hours=24)]
    assert len(changes) == 10
    for day in changes:
        dates = {"start": (day - pd.Timedelta(days=1)).date(), "end": (day + pd.Timedelta(days=2)).date()}
        expected = reference.summarise(pairs, GRID, "hour,day", **dates)
        reference.assert_agrees(project.report("hour,day", **dates), expected)
