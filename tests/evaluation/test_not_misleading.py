"""Figures that would mislead without a word, or if they were counted another way."""

import subprocess

import pandas as pd
from support.data import PLAIN, RICH, merged, plain, rich
from support.project import COMMAND

SITES = merged(PLAIN, forecasts={"series": ["site"]}, actuals={"series": ["site"]})


def stock_outs():
    """Perfect forecasts of demand, and nothing to sell on one day in six."""
    forecasts, actuals = plain([10, 10, 0, 10, 10, 10] * 5, [10] * 30)
    return forecasts, actuals.assign(stockout=(actuals.actual == 0).astype(int))


def test_a_report_says_when_the_models_pairs_differ(project):
    forecasts, actuals = plain([10] * 4, [11, 11, 11, 15])
    both = pd.concat([forecasts[:3].assign(model="early"), forecasts[1:].assign(model="late")])
    project.watch(both, actuals, forecasts={"model": "model"})
    project.tick()
    assert "pairs differ" in project.run("report").ok().stdout  # though each has three
    assert "pairs differ" in project.run("report", "--format", "csv").ok().stderr
    assert "pairs differ" not in project.run("report", "--shared").ok().stdout
    assert "pairs differ" not in project.run("report", "--from", "2025-01-02", "--to", "2025-01-03").ok().stdout


def test_a_report_says_when_much_of_the_volume_has_no_forecast(project):
    forecasts, actuals = plain([10] * 30, [10] * 30)
    actuals = pd.concat([actuals.assign(site="small"), actuals.assign(site="large", actual=90.0)])
    project.watch(forecasts.assign(site="small"), actuals, SITES)
    project.tick()
    assert project.report()[0]["wape"] == 0
    assert "no forecast is in none of these figures: 90" in " ".join(project.run("report").ok().stdout.split())
    assert "no forecast" not in project.run("report", "--where", "site=small").ok().stdout


def test_stock_outs_that_are_ignored_are_not_zero_sales(project):
    project.watch(*stock_outs(), actuals={"missing": "zero", "ignore": "stockout = 1"})
    project.tick()
    assert [(row["pairs"], row["wape"]) for row in project.report()] == [(25, 0)]


def test_a_report_says_when_where_turns_stock_outs_into_zero_sales(project):
    project.watch(*stock_outs(), actuals={"missing": "zero", "where": "stockout = 0"})
    project.tick()
    assert project.report()[0]["wape"] == 0.2
    assert "`actuals.ignore`" in project.run("report").ok().stdout


def test_init_advises_ignore_for_stock_outs(project):
    for name, rows in zip(("forecasts", "actuals"), stock_outs(), strict=True):
        project.source.load(name, rows)
    result = project.run("init", project.source.url).ok()
    advice = " ".join((result.stdout + result.stderr + project.config.read_text()).split())
    assert "ignore: stockout = 1" in advice
    assert "stockout = 0" not in advice


def test_adjacent_ranges_of_weeks_add_up(project):
    forecasts, actuals = plain([10] * 26, [11] * 26)
    weeks = pd.date_range("2020-07-06", periods=26, freq="7D").strftime("%Y-%m-%d")
    project.watch(forecasts.assign(date=weeks), actuals.assign(date=weeks), frequency="week")
    project.tick()
    assert "2020-09-28" in weeks  # it ends in October
    quarters = [("2020-07-01", "2020-09-30"), ("2020-10-01", "2020-12-31")]
    assert [project.report(start=start, end=end)[0]["pairs"] for start, end in quarters] == [13, 13]
    assert [row["pairs"] for row in project.report("quarter")] == [13, 13]


def test_a_closed_pipe_is_no_error(project):
    project.watch(*rich(300), RICH)
    project.tick()
    for form in ("table", "csv"):
        command = [*COMMAND, "report", "--by", "series,day", "--format", form, "--config", project.config]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as report:
            assert report.stdout.readline()
            report.stdout.close()
            assert report.stderr.read() == b""
            assert report.wait(30) in (0, 141)
