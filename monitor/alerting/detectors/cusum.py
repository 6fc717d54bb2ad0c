"""A two-sided CUSUM of errors (Page, 1954), measured by each stream's own noise model.

It watches for forecasts that run high and for ones that run low. While an alert is open, the same sums watch for a
clearly worse bias, and a third gathers evidence that the bias has gone. All start again whenever one of them wins.
"""

from dataclasses import dataclass

import numpy as np

from monitor.alerting.detectors.noise_model import NoiseModel
from monitor.alerting.memory import Row
from monitor.alerting.streams import Observation, clip
from monitor.periods import Bools, Floats, Ints

SIDES = np.array([[1.0], [-1.0]])  # high, low
# Sums are log likelihood ratios for a shift of this many spreads, so each unit of threshold makes alarms e times rarer.
SHIFT = 0.9
# The most that one error counts for, in spreads. Errors that carry over count for less, so they may reach further.
CLIP, CLIP_GROWTH = 2.0, 0.25
LONE_CLIP = 1.0
CALM = 1.5  # a sum below this is no suspicion yet
# Calibrated by simulation: how far the threshold lies below ln(steps between false alarms), and per ln(carry-over).
DISCOUNT, CARRY_OVER_DISCOUNT = 1.55, 0.28
LOWEST_THRESHOLD = 1.5  # more than one error can add
# Among many streams some have learnt too narrow a noise model by chance, most of all while their past is short.
CROWDING, YOUNG_CROWDING = 1.2, 70.0
# A worse bias needs this much more evidence, and must be this many times the old one.
WORSE_EXTRA, WORSE_RATIO = 2.0, 1.5
# The threshold for closing, about ln(steps in a year). A young alert may be a false one, so it closes more readily.
CLOSE_EXTRA, CLOSE_CARRY_OVER_DISCOUNT, CLOSE_YOUNG_DISCOUNT = 2.0, 1.5, 3.0
# Closing tests "no bias" against the alert's own, taken to be within these many spreads; at least one while young.
SMALLEST_BIAS, LARGEST_BIAS = 0.5, 2.0
# The weight, in steps, of the centre that an opening or a closing alert leaves.
OPENED_WEIGHT, CLOSED_WEIGHT = 7, 30


@dataclass(frozen=True)
class Pace:
    """Spans in steps, which are fewer where a year has few."""

    warm_up: int
    settling: int  # before an open alert's bias is known well enough to get worse
    youth: int
    caution: float  # towards a short past: errors carry over less often from month to month than from day to day


PACES = {"day": Pace(14, 14, 30, 1.0), "week": Pace(8, 6, 8, 0.4), "month": Pace(6, 4, 4, 0.15)}


class Cusum(NoiseModel):
    evidence = Row(2)  # by side
    # The run of steps since each side's evidence was last zero, less lone outliers.
    run_since = Row(2)
    run_steps = Row(2)
    run_error = Row(2)
    run_volume = Row(2)
    threshold = Row()
    # Of the open alert, whose `side` is 1 for high and -1 for low.
    age = Row()
    standing = Row()  # the sum that opened it, carried on
    recovery = Row()

    def step(
        self, seen: Observation, rarity: float, crowding: Floats, per_year: float, pace: Pace
    ) -> tuple[Bools, Bools]:
        """Which streams should raise an alert, by side, and which should resolve theirs.

        `rarity` is ln(steps between false alarms), and `crowding` is ln(streams that share that budget).
        """
        present = self.present_spread()
        calm = np.maximum(np.maximum(*self.evidence), self.recovery) < CALM
        self.hold(calm, present, pace.caution)
        spread, carry_over = self.spread(present), self.held_carry_over
        reach, lone = self.reach(seen.error, present)
        most = np.where(lone, LONE_CLIP, CLIP * carry_over**CLIP_GROWTH)
        alone = np.maximum(rarity - DISCOUNT - CARRY_OVER_DISCOUNT * np.log(carry_over), LOWEST_THRESHOLD)
        self.threshold = alone + crowding * (CROWDING + YOUNG_CROWDING * pace.caution / (self.steps + 1))

        is_open, settled = self.side != 0, self.age > pace.settling
        known_bias = self.centre * is_open
        allowance = np.maximum(SHIFT / 2, (WORSE_RATIO - 1) / 2 * np.abs(known_bias) / spread)
        gain = (SIDES * clip((seen.error - known_bias) / spread, -most, most) - allowance) * (SHIFT / carry_over)
        watched = np.where(is_open, settled & (self.side == SIDES), self.steps >= pace.warm_up)
        self._gather(seen, gain, watched, ~lone)

        raising = self.evidence >= self.threshold + WORSE_EXTRA * is_open
        if raising.any():
            raising &= ~lone & (SIDES * seen.error > 0)
            raising &= SIDES * self.run_error > WORSE_RATIO * np.abs(known_bias) * self.run_steps
        resolving = np.zeros_like(lone)
        if len(opened := np.flatnonzero(is_open)):
            inputs = (seen.error[opened], spread[opened], most[opened] * ~lone[opened])
            resolving[opened] = self._recover(opened, *inputs, per_year, pace)
        # A bias that is changing must not drag along the centre that it is compared with.
        self.learn(seen.error, seen.actual, present, reach, calm | ~settled)
        return raising, resolving & ~raising.any(axis=0)

    def drift(self, side: int, column: int) -> tuple[float, int | None]:
        """The bias, and how many steps it has lasted if it began within the latest few and not with the whole run."""
        steps, total, sign = self.run_steps[side, column], self.run_error[side, column], SIDES[side, 0]
        known = self.centre[column] * (self.side[column] != 0)
        latest = sign * (self.recent[:, column] - known)
        latest = np.minimum(latest, 2 * np.sort(latest)[-3].clip(latest[0]))  # one or two may be garbage
        lengths = np.arange(1, len(latest) + 1)
        # The likeliest onset is the one after which the errors' sum stands out most.
        scores = latest.cumsum() / np.sqrt(lengths)
        best = int(scores[1:].argmax()) + 1
        if scores[best] <= sign * (total - known * steps) / np.sqrt(steps):
            return float(total / steps), None
        return float(known + sign * latest[: best + 1].mean()), best + 1

    def open(self, side: int, column: int) -> None:
        (bias, steps), standing = self.drift(side, column), max(self.standing[column], self.evidence[side, column])
        steps = steps or int(self.run_steps[side, column])
        self.close(column)
        self.side[column], self.standing[column] = SIDES[side, 0], standing
        self.centre[column], self.centre_steps[column] = bias, min(steps, OPENED_WEIGHT)

    def close(self, column: int) -> None:
        for row in (self.evidence, self.run_steps, self.run_error, self.run_volume):
            row[:, column] = 0
        for row in (self.side, self.age, self.standing, self.recovery, self.centre):
            row[column] = 0
        self.centre_steps[column] = CLOSED_WEIGHT

    def sums(self, columns: Ints) -> Floats:
        """The evidence for a high and for a low bias."""
        side = self.side[columns]
        return np.where(side != 0, self.standing[columns] * (side == SIDES), self.evidence[:, columns])

    def _gather(self, seen: Observation, gain: Floats, watched: Bools, believed: Bools) -> None:
        np.copyto(self.run_since, seen.block, where=self.evidence == 0)
        self.evidence = np.maximum(self.evidence + gain, 0) * watched
        running = self.evidence > 0
        for total, term in ((self.run_steps, 1.0), (self.run_error, seen.error), (self.run_volume, seen.volume)):
            total += term * believed
            total *= running

    def _recover(self, opened: Ints, error: Floats, spread: Floats, most: Floats, per_year: float, pace: Pace) -> Bools:
        """Steps the streams with an open alert; true where its bias has gone."""
        side, carry_over = self.side[opened], self.held_carry_over[opened]
        youth = np.exp(-self.age[opened] / (pace.youth * carry_over))
        bias = clip(side * self.centre[opened] / spread, SMALLEST_BIAS + (1 - SMALLEST_BIAS) * youth, LARGEST_BIAS)
        along = side * error / spread
        recovery = np.maximum(self.recovery[opened] + bias * clip(bias / 2 - along, -most, most) / carry_over, 0)
        gain = SHIFT * (clip(along, -most, most) - SHIFT / 2) / carry_over
        self.standing[opened] = np.maximum(self.standing[opened] + gain, 0)
        self.recovery[opened] = recovery
        self.age[opened] += 1
        discount = CLOSE_CARRY_OVER_DISCOUNT * np.log(carry_over) + CLOSE_YOUNG_DISCOUNT * youth
        gone: Bools = recovery >= np.maximum(np.log(per_year) + CLOSE_EXTRA - discount, 1)
        return gone
