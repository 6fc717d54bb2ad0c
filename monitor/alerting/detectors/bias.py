"""Raises an alert when a model, one of its series or its long horizons keep forecasting too high or too low."""

import math

import numpy as np

from monitor.alerting import wording
from monitor.alerting.detector import Context, StreamDetector
from monitor.alerting.detectors import causes
from monitor.alerting.detectors.cusum import SIDES, Cusum
from monitor.alerting.finding import DIRECTIONS, Finding, Status
from monitor.alerting.streams import FAR, STRIDE, TINY, Observation, clip, names
from monitor.periods import Bools, Floats, Ints

MOST_WIDENING = 1000
FAR_CROWDING = math.log(5)  # the long horizons add little to the model's false alarms


class Bias(StreamDetector[Cusum]):
    kind, budget_share = "bias", 0.5

    def __init__(self, context: Context) -> None:
        super().__init__(context, Cusum)
        self._crowding: Floats = np.zeros(0)

    def judge(self, seen: Observation, state: Cusum, columns: Ints) -> None:
        if len(self._crowding) != len(self.memory.keys):
            self._crowding = self._share_budget()
        crowding, is_far = self._crowding[columns], (seen.keys & FAR) == FAR
        self._widen_for_new_series(seen, state, is_far)
        raising, resolving = state.step(seen, self.rarity, crowding, self.per_year, self.pace)
        announced = self._one_alert_per_model(seen, state, raising, resolving, is_far)
        self.resolve(seen.block, seen.keys, state, resolving)
        # All are worded before any opens, so that the order of the models does not matter.
        for finding in [self._finding(seen, state, *place) for place in np.argwhere(announced).tolist()]:
            self.context.log.open(finding)
        for side, column in np.argwhere(raising).tolist():
            state.open(side, column)

        self.context.bias, self.context.crowding = state, np.where(is_far, np.inf, crowding)
        self.context.unborn = (state.level == 0) & (state.sales == 0)
        totals = np.flatnonzero(seen.is_total)
        figures = (*state.sums(totals), state.threshold[totals], state.steps[totals] > self.pace.warm_up)
        for model, *own in zip(seen.models.tolist(), *(column.tolist() for column in figures), strict=True):
            self.context.status[self.context.scores.models[model]] = Status(*own)

    def _share_budget(self) -> Floats:
        """A model has one budget, and the series that it has had so far share another."""
        models, places = np.divmod(self.memory.keys, STRIDE)
        series = np.bincount(models, (places > 0) & (places < FAR))[models]
        crowding = np.where(series > 1, np.log(series), np.inf)  # an only series is its model, and never alerts
        return np.select([places == 0, places == FAR], [0, FAR_CROWDING], crowding)

    def _widen_for_new_series(self, seen: Observation, state: Cusum, is_far: Bools) -> None:
        """A total's errors grow with the volume that joins it."""
        whole = seen.is_total | is_far
        if (new := (state.steps == 0) & ~whole).any():
            models, columns = seen.keys // STRIDE, np.flatnonzero(whole & (state.steps > 0))
            before = np.bincount(models, seen.volume * (~whole & ~new))[models[columns]]
            state.rescale(columns, clip((seen.volume[columns] + TINY) / (before + TINY), 1, MOST_WIDENING))

    def _one_alert_per_model(
        self, seen: Observation, state: Cusum, raising: Bools, resolving: Bools, is_far: Bools
    ) -> Bools:
        """The total takes over the long horizons' alert. Gives those of `raising` that are news."""
        announced = raising.copy()
        for far in np.flatnonzero(is_far).tolist():
            total = np.searchsorted(seen.keys, seen.keys[far] - FAR)
            if state.side[total] or raising[:, total].any():
                announced[:, total] &= SIDES[:, 0] != state.side[far]
                announced[:, far] = raising[:, far] = resolving[far] = False
                state.close(far)
        return announced

    def _finding(self, seen: Observation, state: Cusum, side: int, column: int) -> Finding:
        history, key, run = self.context.history, int(seen.keys[column]), (side, column)
        model, series = names(self.context.scores, key)
        (bias, lasted), steps = state.drift(side, column), state.run_steps[run]
        since = history.between(None, seen.block)[-lasted] if lasted else int(state.run_since[run])
        periods = len(history.between(since, seen.block)) * int(seen.by_series["periods"].max())
        drift = wording.Drift(bias, float(state.run_volume[run] / steps), periods, since, bool(state.side[column]))
        drift.others = causes.other_models(seen, state, side, column)
        if series is None:
            span = (key // STRIDE, SIDES[side, 0], since, seen.block)
            drift.only_far = key & FAR == FAR
            if not drift.only_far and seen.cell_count > len(seen.models):
                drift.series = causes.main_series(history, *span)
            if seen.by_series["pairs"].sum() > seen.by_series["periods"].sum():
                drift.horizons = causes.main_horizons(history, *span, only_far=drift.only_far)
        message = wording.bias(self.context.monitor, model, series, drift)
        return Finding(model, series, self.kind, DIRECTIONS[side], since, seen.block, None, message, abs(bias))
