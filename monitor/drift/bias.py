"""Raises an alert when a model, or one of its series, keeps forecasting too high or too low."""

import math

import numpy as np

from monitor.drift import wording
from monitor.drift.cusum import PACES, Cusum
from monitor.drift.detector import Scene
from monitor.drift.finding import DIRECTIONS, Finding, Status
from monitor.drift.memory import Memory
from monitor.drift.streams import STRIDE, Observation, names
from monitor.periods import Floats

BUDGET_SHARE = 0.5  # of `false_alarms_per_year`; the other kinds have the rest
ABANDONED_YEARS = 0.25  # an alert on a stream without pairs for so long is resolved


class Bias:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.memory = scene, Memory(Cusum)
        self.per_year = scene.monitor.calendar.blocks_per_year
        self.pace = PACES[scene.monitor.calendar.block_name]
        self.rarity = math.log(self.per_year / (BUDGET_SHARE * scene.monitor.alerts.false_alarms_per_year))
        self._crowding: Floats = np.zeros(0)

    def step(self, seen: Observation) -> None:
        columns = self.memory.columns(seen.keys)
        if len(self._crowding) != len(self.memory.keys):
            self._crowding = self._share_budget()
        part = self.memory.borrow(columns)
        raising, resolving = part.step(seen, self.rarity, self._crowding[columns], self.per_year, self.pace)
        self.memory.give_back(columns, part)

        state = self.memory.state
        abandoned = (state.side != 0) & (state.last_block < seen.block - ABANDONED_YEARS * self.per_year)
        for column in (*columns[resolving], *np.flatnonzero(abandoned)):
            self.scene.log.resolve(seen.block, *names(self.scene.ledger, self.memory.keys[column]), "bias")
            state.close(column)
        for side, place in zip(*np.nonzero(raising), strict=True):
            self.scene.log.open(self._finding(seen.block, side, columns[place]))
            state.open(side, columns[place])
        for column in columns[(seen.keys & (STRIDE - 1)) == 0].tolist():
            model, _ = names(self.scene.ledger, self.memory.keys[column])
            judged = bool(state.steps[column] > self.pace.warm_up)
            self.scene.status[model] = Status(*state.sums(column), float(state.threshold[column]), judged)

    def _share_budget(self) -> Floats:
        """A model has one budget, and the series that it has had so far share another."""
        models, places = np.divmod(self.memory.keys, STRIDE)
        series = np.bincount(models)[models] - 1
        crowding = np.where(series > 1, np.log(series), np.inf)  # an only series is its model, and never alerts
        return np.where(places > 0, crowding, 0)

    def _finding(self, block: int, side: int, column: int) -> Finding:
        state, run = self.memory.state, (side, column)
        model, series = names(self.scene.ledger, self.memory.keys[column])
        since, steps = int(state.run_since[run]), state.run_steps[run]
        bias, volume = float(state.run_error[run] / steps), float(state.run_volume[run] / steps)
        message = wording.bias(self.scene.monitor, model, series, bias, volume, since, worse=bool(state.side[column]))
        return Finding(model, series, "bias", DIRECTIONS[side], since, block, None, message, abs(bias))
