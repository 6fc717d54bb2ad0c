"""A shop's sales up to the last period that has ended, and what a user sees of them."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

from support.data import PLAIN, TODAY, merged

SHOP = merged(PLAIN, forecasts={"series": ["item"]}, actuals={"series": ["item"]})
NOW = datetime.now(UTC)
UNITS = {"hour": "h", "day": "D", "week": "W-SUN", "month": "M"}


def shop(series=5, periods=120, frequency="day", *, lean=0):
    """They fit `SHOP`. The last item's forecasts are `lean` too high in the last quarter of the periods."""
    times = pd.period_range(end=pd.Period(TODAY, UNITS[frequency]) - 1, periods=periods).start_time
    names = [f"i{number:03}" for number in range(series)]
    keys = pd.MultiIndex.from_product([times.astype(str), names], names=["date", "item"]).to_frame(index=False)
    leans = (keys["item"] == names[-1]) & (keys.index >= 0.75 * len(keys))
    actual = np.random.default_rng(0).normal(100, 5, len(keys)).round()
    return keys.assign(forecast=100.0 + lean * leans), keys.assign(actual=actual)


def in_parts(actuals, offsets):
    """Each actual as equal rows, at these offsets from its date."""
    parts = [
        actuals.assign(date=(pd.to_datetime(actuals.date) + offset).dt.strftime("%Y-%m-%d %H:%M:%S"))
        for offset in pd.to_timedelta(offsets)
    ]
    rows = pd.concat(parts).sort_values(["date", "item"], ignore_index=True)
    return rows.assign(actual=rows.actual / len(parts))


def ago(days):
    return str(TODAY - pd.Timedelta(days=days).to_pytimedelta())


def said(project, *command):
    """Both streams, with the lines joined."""
    result = project.run(*command)
    return " ".join(f"{result.stdout} {result.stderr}".split())


def totals(project):
    (row,) = project.report()
    return row["pairs"], round(row["mae"], 9)


def calculated(forecasts, actuals):
    pairs = forecasts.merge(actuals, on=["date", "item"])
    return len(pairs), round((pairs.forecast - pairs.actual).abs().mean(), 9)
