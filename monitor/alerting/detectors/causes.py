"""Where a bias lies, and whether other models share it."""

import numpy as np

from monitor.alerting.detectors.cusum import SIDES, Cusum
from monitor.alerting.detectors.noise_model import LAGS
from monitor.alerting.history import History
from monitor.alerting.streams import FAR, FAR_SHARE, STRIDE, Observation
from monitor.evaluation.evaluate import as_arrays
from monitor.evaluation.query import Query

MOST_SERIES, MAIN_SHARE = 3, 0.6


def main_series(history: History, model: int, sign: float, since: int, block: int) -> list[str]:
    """The few series, if any, that carry most of a model's bias."""
    cells = as_arrays(history.ask(Query(["series"], ["period_error_sum"], since, block, [model])))
    errors = sign * cells["period_error_sum"]
    largest = np.argsort(-errors)[: min(MOST_SERIES, len(errors) // 2)]
    for count in range(1, len(largest) + 1):
        if errors[largest[:count]].sum() >= MAIN_SHARE * errors.sum() > 0:
            return [history.scores.series[number] for number in cells["series"][largest[:count]]]
    return []


def main_horizons(
    history: History, model: int, sign: float, since: int, block: int, *, only_far: bool
) -> tuple[int, int] | None:
    """The first and last of the longer or the shorter horizons, where those carry most of a model's bias."""
    cells = as_arrays(history.ask(Query(["horizon"], ["pairs", "error_sum"], since, block, [model])).drop_nulls())
    horizons = cells["horizon"]
    if len(horizons) < 2:
        return None
    far = horizons >= horizons[-1] - (FAR_SHARE if only_far else 0.5) * np.ptp(horizons)
    for part in (far, ~far):
        own, rest = (sign * cells["error_sum"][which].sum() / cells["pairs"][which].sum() for which in (part, ~part))
        if only_far or own > 2 * max(rest, 0):
            return int(horizons[part][0]), int(horizons[part][-1])
    return None


def other_models(seen: Observation, state: Cusum, side: int, column: int) -> tuple[int, int]:
    """How many other models' latest errors moved at least half as far on this stream, and how many there are."""
    keys = seen.models * STRIDE + (seen.keys[column] & FAR)
    alike = np.minimum(np.searchsorted(seen.keys, keys), len(seen.keys) - 1)
    alike = alike[seen.keys[alike] == keys]
    sign, steps = SIDES[side, 0], state.run_steps[side, column]
    # An alert that opened on this same drift has already moved its stream's centre.
    has_followed = (state.side[alike] == sign) & (state.age[alike] < steps + LAGS)
    latest = state.recent[: int(min(steps, LAGS)), alike].mean(axis=0)
    moved = sign * (latest - state.centre[alike] * ~has_followed)
    is_own = alike == column
    return int((moved[~is_own] > max(moved[is_own][0], 0) / 2).sum()), len(alike) - 1
