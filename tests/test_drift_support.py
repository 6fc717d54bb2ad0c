"""Simulated forecasts, and the way from their arrays to alerts, for the detectors' tests."""

import numpy as np

from monitor.drift.replay import advance
from monitor.scoring import codec
from monitor.scoring.ledger import Ledger, MemoryShelf
from monitor.scoring.pairs import Pairs, score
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


def ledger_of(monitor, actual, forecast, models=None, series=None, start=START):
    """`forecast` is by block, model and maybe series, with NaN for no pair."""
    actual, forecast = (np.atleast_3d(values) for values in np.broadcast_arrays(actual, forecast))
    where = block, model, item = np.nonzero(~np.isnan(forecast))
    block, absent = block + start, np.full(len(block), np.nan)
    pairs = Pairs(block, block, None, 0 * block, model, item, forecast[where], actual[where], absent, absent, {})
    shelf = {
        (kind, number): codec.pack_cells(cells)
        for kind, table in score(pairs).items()
        if kind in ("series", "model")
        for number, cells in table.blocks()
    }
    models = models or [f"m{number}" for number in range(forecast.shape[1])]
    series = series or [f"s{number}" for number in range(forecast.shape[2])]
    ledger = Ledger(MemoryShelf(shelf), monitor.calendar, (), np.unique(block), models, series)
    for kind, run, cells in ledger.rollups(ledger.blocks.tolist(), None):
        if len(cells):
            shelf[kind, run] = codec.pack_cells(cells)
    return ledger


def replay(actual, forecast, monitor=None, start=START, **names):
    monitor = monitor or settings()
    ledger = ledger_of(monitor, actual, forecast, start=start, **names)
    return advance(monitor, ledger, Saved(), start, int(ledger.blocks[-1]))


def alerts(errors, monitor=None, kind="bias"):
    """The findings for these errors about an actual of 200, with blocks counted from 0."""
    return [found for found in replay(200.0, 200 + errors, monitor, start=0).findings if found.kind == kind]


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


def carried(shocks, share):
    errors = shocks.copy()
    for step in range(1, len(errors)):
        errors[step] = share * errors[step - 1] + (1 - share**2) ** 0.5 * shocks[step]
    return errors


def _swelling(rng, shape):
    return rng.standard_normal(shape) * (1 + 0.4 * np.sin(np.arange(shape[0]) / 58))[:, None]


# Errors with a mean of zero and a spread of about one.
FAMILIES = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "skewed": lambda rng, shape: (2 - rng.gamma(2, 1, shape)) / 2**0.5,
    "carried": lambda rng, shape: carried(rng.standard_normal(shape), 0.4),
    "swelling": _swelling,
}
