"""Simulated forecasts, and the way from their arrays to alerts, for the detectors' tests."""

import numpy as np
import polars as pl

from monitor.alerting.replay import Replayer
from monitor.archive.merge import MIRROR
from monitor.archive.reach import Reach
from monitor.pipeline.derive import start_rescoring
from monitor.settings.monitor import Monitor
from monitor.store.state import empty_state

START = 20_089  # 1 January 2025


class Saved(dict):
    """Checkpoints that count their writes."""

    writes = 0

    def keys(self):
        return list(self)

    def put(self, block, data):
        assert block not in self
        self[block] = data
        self.writes += 1

    def delete(self, block):
        del self[block]


def settings(frequency="day", limits=None, budget=1, **more):
    side = {"table": "t", "time": "date", "value": "value"}
    alerts = {"limits": limits or {}, "false_alarms_per_year": budget}
    return Monitor(url="sqlite://", frequency=frequency, forecasts=side, actuals=side, alerts=alerts, **more)


def scores_of(monitor, actual, forecast, margin=None, models=None, series=None, start=START):
    """`forecast` is by block, model, and maybe series and horizon, with NaN for no pair. `margin` is of 80%."""
    arrays = np.broadcast_arrays(actual, np.asarray(forecast, dtype=float), 0.0 if margin is None else margin)
    actual, forecast, margins = (values.reshape((*values.shape, 1, 1)[:4]) for values in arrays)
    _, model_count, series_count, _ = forecast.shape
    # Models with actuals of their own get series of their own, under the same names.
    apart = not (actual == actual[:, :1]).all()
    if margin is not None:
        intervals = monitor.forecasts.model_copy(update={"intervals": {80.0: ("lower", "upper")}})
        monitor = monitor.model_copy(update={"forecasts": intervals})
    archive = (state := empty_state("main", monitor)).archive
    archive.models.names += models or [f"m{number}" for number in range(model_count)]
    archive.series.names += (series or [f"s{number}" for number in range(series_count)]) * (model_count if apart else 1)

    def rows(block, model, item, **columns):
        keys = {"block": block + start, "period": block + start, "series": item + model * series_count * apart}
        return pl.DataFrame(keys | columns).cast(dict.fromkeys(keys, pl.Int32))

    where = block, model, item, horizon = np.nonzero(~np.isnan(forecast))
    issued = rows(block, model, item, horizon=horizon + 1, origin=block - horizon, value=forecast[where])
    if margin is not None:
        issued = issued.with_columns(
            lower_80=issued["value"] - margins[where], upper_80=issued["value"] + margins[where]
        )
    archive.forecasts.merge(issued.with_columns(model=model), [], MIRROR, 0, None)
    where = np.nonzero(~np.isnan(actual[:, : model_count if apart else 1, :, 0]))
    observed = rows(*where, value=actual[(*where, 0)].astype(float), rows=np.ones(len(where[0]), dtype=np.int64))
    archive.actuals.merge(observed, [], MIRROR)
    last = start + len(forecast) - 1
    list(start_rescoring(state, Reach(start, 0, last, last, last, last, 0)).run())
    return state.scores


def advance(monitor, scores, saved, changed_from, through):
    return Replayer(monitor, scores, saved, through, changed_from).finish()


def replay(actual, forecast, monitor=None, start=START, **more):
    monitor = monitor or settings()
    scores = scores_of(monitor, actual, forecast, start=start, **more)
    return advance(monitor, scores, Saved(), start, scores.blocks[-1])


def alerts(errors, monitor=None, kind="bias", **more):
    """The findings for these errors of a forecast of 200, with blocks counted from 0."""
    findings = replay(200.0 - errors, 200.0 + 0 * errors, monitor, start=0, **more).findings
    return [found for found in findings if kind in (found.kind, None)]


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)
