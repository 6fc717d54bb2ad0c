"""Simulated forecasts, and the way from their arrays to alerts, for the detectors' tests."""

import numpy as np

from monitor.alerting.replay import Replayer
from monitor.evaluation import codec
from monitor.evaluation.ledger import Ledger, MemoryShelf
from monitor.evaluation.pairs import Pairs, score
from monitor.settings.monitor import Monitor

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


def ledger_of(monitor, actual, forecast, margin=None, models=None, series=None, start=START):
    """`forecast` is by block, model, and maybe series and horizon, with NaN for no pair. `margin` is of 80%."""
    forecast = np.asarray(forecast, dtype=float)
    arrays = np.broadcast_arrays(actual, forecast, 0.0 if margin is None else margin)
    actual, forecast, margins = (values.reshape((*values.shape, 1, 1)[:4]) for values in arrays)
    naive = np.full(actual.shape, np.nan)
    naive[monitor.season_periods :] = actual[: -monitor.season_periods]
    where = block, model, item, horizon = np.nonzero(~np.isnan(forecast))
    block, point = block + start, forecast[where]
    intervals = {} if margin is None else {80.0: (point - margins[where], point + margins[where])}
    values = point, actual[where], np.full(len(block), np.nan), naive[where]
    shelf = {
        (kind, number): codec.pack_cells(cells)
        for kind, table in score(Pairs(block, block, None, horizon + 1, model, item, *values, intervals)).items()
        if kind != "shared"
        for number, cells in table.blocks()
    }
    models = models or [f"m{number}" for number in range(forecast.shape[1])]
    series = series or [f"s{number}" for number in range(forecast.shape[2])]
    ledger = Ledger(MemoryShelf(shelf), monitor.calendar, tuple(intervals), np.unique(block), models, series)
    for kind, run, cells in ledger.rollups(ledger.blocks.tolist()):
        if len(cells):
            shelf[kind, run] = codec.pack_cells(cells)
    return ledger


def advance(monitor, ledger, saved, changed_from, through):
    return Replayer(monitor, saved, through).finish(ledger, changed_from)


def replay(actual, forecast, monitor=None, start=START, **more):
    monitor = monitor or settings()
    ledger = ledger_of(monitor, actual, forecast, start=start, **more)
    return advance(monitor, ledger, Saved(), start, int(ledger.blocks[-1]))


def alerts(errors, monitor=None, kind="bias", **more):
    """The findings for these errors of a forecast of 200, with blocks counted from 0."""
    findings = replay(200.0 - errors, 200.0 + 0 * errors, monitor, start=0, **more).findings
    return [found for found in findings if kind in (found.kind, None)]


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)
