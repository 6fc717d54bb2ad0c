"""Pairs clean forecasts with their actuals."""

import numpy as np

from monitor.evaluation.actuals import Actuals
from monitor.evaluation.pairs import Pairs
from monitor.periods import Ints
from monitor.settings.monitor import Monitor
from monitor.source.rows import Rows


def match(rows: Rows, actuals: Actuals, monitor: Monitor) -> Pairs:
    """Leaves only the paired forecasts in `rows`."""
    rows.keep(rows["period"] <= actuals.through)
    rows.leave_out("no_actual", rows["series"] >= actuals.series_count)
    rows.columns["actual"] = actuals.values(rows["period"], rows["series"])
    rows.leave_out("no_actual", np.isnan(rows["actual"]))

    source, season, period, series = monitor.forecasts, actuals.season, rows["period"], rows["series"]
    unseen: Ints | int = rows["horizon"] + source.data_lag if source.origin or source.horizon else 1
    seasons_back = (np.maximum(unseen, 1) + (season - 1)) // season
    return Pairs(
        block=rows["block"],
        period=period,
        hour=rows["local"] // 3600 % 24 if monitor.calendar.step else None,
        horizon=rows["horizon"],
        model=rows["model"],
        series=series,
        forecast=rows["value"],
        actual=rows["actual"],
        scale=actuals.scales(period - unseen, series),
        naive=actuals.values(period - season * seasons_back, series),
        intervals=rows.intervals,
    )
