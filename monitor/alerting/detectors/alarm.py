"""A one-sided CUSUM on two signs of one trouble. Either sign opens the stream's alert, and that sign closes it.

Its sums are log quasi-likelihood ratios, whose variance and carry-over each stream learns from its own past.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from monitor.alerting.detectors.cusum import CALM, WORSE_EXTRA, Pace
from monitor.alerting.memory import Row, Watched
from monitor.alerting.streams import TINY, clip
from monitor.periods import Bools, Floats

MEMORY, PRIOR_STEPS, HOLDING = 365, 10, 8
ECHO, ECHO_NOISE = 0.92, 1.0  # how slowly past deviations fade, and what chance adds to their correlations
BIAS_CARRY_OVER_POWER = 0.6
# Among many streams some have learnt too little noise by chance, most of all while young or where errors carry over.
CROWDING, CROWDING_POWER, YOUNG_CROWDING = 1.4, 0.4, 50.0
SETTLED_STEPS = 60  # the most that an open alert's severity remembers


@dataclass(frozen=True)
class Signs:
    """One block's readings: a row for each sign, and a column for each stream. Higher is worse."""

    value: Floats
    known: Bools
    normal: Floats | float  # the highest mean of a healthy stream
    least_dispersion: Floats | float
    shown: tuple[Floats, Floats]  # two figures for the message


@dataclass(frozen=True)
class Law:
    """How a kind's values behave."""

    variance: Callable[[Floats], Floats]  # at a mean, and a dispersion of 1
    troubled: Callable[[Floats], Floats]  # the mean that is clearly worse than a given one
    most: float  # a value counts for at most this many times the mean that it is tested against


class Alarm(Watched):
    """`side` is 1 or 2: the sign that opened the alert."""

    steps = Row(2)
    mean = Row(2)
    variance = Row(2)
    echo = Row(2)  # the fading sum of past deviations
    product = Row(2)  # of each deviation and the echo before it
    held_noise = Row(2)  # dispersion times carry-over, which it follows slowly while nothing is suspected
    evidence = Row(2)
    # The run of steps since the evidence was last zero.
    run_since = Row(2)
    run_steps = Row(2)
    run_value = Row(2)
    run_shown = Row(4)
    # Of the open alert.
    severity = Row()
    age = Row()
    recovery = Row()

    def step(self, block: int, signs: Signs, law: Law, bias_carry_over: Floats, pace: Pace) -> None:
        is_open, is_cause = self.side != 0, self.side == ((1,), (2,))
        normal = signs.normal + np.zeros_like(signs.value)
        calm = self.evidence < CALM
        noise = self._noise(signs, law, normal, bias_carry_over, pace)
        self.held_noise += (
            (noise - self.held_noise) * (calm & ~is_open) / clip(self.steps / HOLDING, 1, MEMORY / HOLDING)
        )
        # While an alert is open, the same sums watch for its sign getting clearly worse.
        tested = np.where(is_cause, np.maximum(self.severity, normal), normal)
        value = np.minimum(signs.value, law.most * tested)
        watched = np.where(is_open, is_cause & (self.age > pace.settling), self.steps >= pace.warm_up)
        gain = self._ratio(value, tested, law.troubled(tested), law) * signs.known

        np.copyto(self.run_since, block, where=self.evidence == 0)
        self.evidence = np.maximum(self.evidence + gain, 0) * watched
        running, shown = self.evidence > 0, self.run_shown
        terms: tuple[Floats | float, ...] = (1.0, value, *signs.shown)
        for total, term in zip((self.run_steps, self.run_value, shown[:2], shown[2:]), terms, strict=True):
            total += term * signs.known
            total *= running
        if is_open.any():
            judged, mild = is_cause & signs.known, np.sqrt(normal * law.troubled(normal))
            severe = clip(tested, mild, law.troubled(law.troubled(normal)))
            relief = (self._ratio(value, normal, severe, law) * judged).sum(axis=0)
            steady = judged & calm & (self.recovery < 2 * CALM)
            self.recovery = np.maximum(self.recovery - relief, 0)
            self.age += judged.any(axis=0)
            weight = np.minimum(self.age + pace.settling / 2, SETTLED_STEPS)
            self.severity += ((value - self.severity) * steady).sum(axis=0) / weight
        self._learn(value, signs.known & ~is_open)

    def raising(
        self, alone: Floats | float, crowding: Floats, bias_carry_over: Floats, pace: Pace
    ) -> list[tuple[int, int]]:
        """Sign and column, given the threshold of a stream that has a budget to itself."""
        youth = 1 + YOUNG_CROWDING * pace.caution / (self.steps + 1)
        threshold = alone + crowding * CROWDING * np.maximum(bias_carry_over, 1) ** CROWDING_POWER * youth
        beyond = self.evidence >= threshold + WORSE_EXTRA * (self.side != 0)
        return [(int(not beyond[0, column]), column) for column in np.flatnonzero(beyond.any(axis=0)).tolist()]

    def shown(self, sign: int, column: int) -> list[float]:
        """The means of the message's figures over the run."""
        means: list[float] = (self.run_shown[sign::2, column] / self.run_steps[sign, column]).tolist()
        return means

    def open(self, sign: int, column: int) -> None:
        severity = self.run_value[sign, column] / self.run_steps[sign, column]
        self.close(column)
        self.side[column], self.severity[column] = sign + 1, severity

    def close(self, column: int) -> None:
        for row in (self.evidence, self.run_steps, self.run_value, self.run_shown):
            row[:, column] = 0
        for row in (self.side, self.severity, self.age, self.recovery):
            row[column] = 0

    def _ratio(self, value: Floats, low: Floats, high: Floats, law: Law) -> Floats:
        """What a value says for the mean being `high` and not `low`."""
        middle = np.sqrt(low * high)
        ratio: Floats = (high - low) * (value - middle) / (self.held_noise * law.variance(middle) + TINY)
        return ratio

    def _noise(self, signs: Signs, law: Law, normal: Floats, bias_carry_over: Floats, pace: Pace) -> Floats:
        known, prior = np.minimum(self.steps, MEMORY), PRIOR_STEPS * pace.caution
        dispersion = (known * self.variance / law.variance(normal) + prior) / (known + prior)
        correlations = self.product / (self.variance + TINY) - ECHO_NOISE / np.sqrt(known + 1)
        carry_over = np.maximum(1 + 2 * correlations / ECHO**3, bias_carry_over**BIAS_CARRY_OVER_POWER)
        noise: Floats = np.maximum(dispersion * carry_over, signs.least_dispersion)
        return noise

    def _learn(self, value: Floats, which: Bools) -> None:
        self.steps += which
        rate = which / clip(self.steps, 1, MEMORY)
        deviation = (value - self.mean) * (self.steps > 1)
        self.mean += (value - self.mean) * rate
        self.variance += (deviation**2 - self.variance) * rate
        self.product += (deviation * self.echo - self.product) * rate
        np.copyto(self.echo, ECHO * self.echo + deviation, where=which)
