"""Data to score: public sets that are kept outside the repository, and small made-up ones."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

TODAY = datetime.now(UTC).date()
ROOT = Path(__file__).parents[2]
STEPS = {"15min": "15min", "30min": "30min", "hour": "h", "day": "D", "week": "W-MON", "month": "MS"}


def public(name, **options):
    return pd.read_csv(public_path(name), **options)


def public_path(name):
    """A CSV file under the folder in FORECAST_DATA, such as `eia930_daily/actuals.csv.gz`."""
    path = ROOT / os.environ.get("FORECAST_DATA", "../shared/data") / name
    if not path.exists():
        pytest.skip(f"{name} is not in the folder that FORECAST_DATA names")
    return path


def plain(actuals, forecasts, start="2025-01-01"):
    """Forecasts and actuals of one series and one model, a day for each value. They fit `PLAIN`."""

    def frame(name, values):
        days = pd.date_range(start, periods=len(values)).strftime("%Y-%m-%d")
        return pd.DataFrame({"date": days, name: np.array(values, dtype=float)})

    return frame("forecast", forecasts), frame("actual", actuals)


def drifting(*changes):
    """150 days up to yesterday. Each change is a first day and what it adds to the forecasts."""
    actual, forecast = 100 + np.random.default_rng(0).normal(0, 5, 150), np.full(150, 100.0)
    for first, size in changes:
        forecast[first:] += size
    return plain(actual, forecast, TODAY - timedelta(150))


def rich(periods=70, frequency="day", start="2024-01-01", seed=0):
    """Forecasts and actuals of two models, two sites and three horizons, with gaps and zeros. They fit `RICH`."""
    random = np.random.default_rng(seed)
    daily = frequency in ("day", "week", "month")
    times = pd.date_range(start, periods=periods + 3, freq=STEPS[frequency])
    times = times.strftime("%Y-%m-%d" if daily else "%Y-%m-%dT%H:%M:%SZ")
    levels = {"North": 200, "South": 3}
    actuals = pd.DataFrame(
        [(site, time, float(random.poisson(level))) for time in times[:periods] for site, level in levels.items()],
        columns=["site", "date", "actual"],
    )
    forecasts = pd.DataFrame(
        [
            (model, site, times[origin], times[origin + horizon], round(random.normal(level * lean, level**0.5), 1))
            for origin in range(periods)
            for horizon in (1, 2, 3)
            for site, level in levels.items()
            for model, lean in (("steady", 1), ("eager", 1.1))
        ],
        columns=["model", "site", "origin", "date", "forecast"],
    )
    margin = 1.8 * forecasts.site.map(levels) ** 0.5
    forecasts = forecasts.assign(lower_80=forecasts.forecast - margin, upper_80=forecasts.forecast + margin)
    return tuple(frame[random.random(len(frame)) > 0.03].reset_index(drop=True) for frame in (forecasts, actuals))


PLAIN = {
    "frequency": "day",
    "forecasts": {"table": "forecasts", "time": "date", "value": "forecast"},
    "actuals": {"table": "actuals", "time": "date", "value": "actual"},
}
RICH = {
    "frequency": "day",
    "forecasts": PLAIN["forecasts"]
    | {"model": "model", "series": ["site"], "origin": "origin", "intervals": {80: ["lower_80", "upper_80"]}},
    "actuals": PLAIN["actuals"] | {"series": ["site"]},
}
# For the public sets.
GRID = {
    "frequency": "day",
    "cost": {"too_low": 3, "too_high": 1},
    "forecasts": {
        "table": "forecasts",
        "time": "target_date",
        "value": "forecast",
        "model": "model_id",
        "series": ["series"],
        "origin": "origin_date",
    },
    "actuals": {"table": "actuals", "time": "date", "value": "actual", "series": ["series"]},
}
FLU = {
    "frequency": "week",
    "week_starts": "sunday",
    "horizons": {"min": -1},
    "forecasts": {
        "table": "forecasts",
        "time": "target_end_date",
        "value": "value",
        "model": "model_id",
        "series": ["location"],
        "origin": "reference_date",
    },
    "actuals": {"table": "actuals", "time": "date", "value": "value", "series": ["location"]},
}


def merged(base, **changes):
    """A copy of settings with changes at any depth: `merged(RICH, actuals={"missing": "zero"})`. None drops a key."""
    result = {key: merged(value) if isinstance(value, dict) else value for key, value in base.items()}
    for key, value in changes.items():
        nested = key != "intervals" and isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], **value) if nested else value
    return {key: value for key, value in result.items() if key not in changes or value is not None}
