"""What each stream learns from its own past: how widely its errors spread, and how long they carry over."""

import numpy as np

from monitor.alerting.memory import Row, Watched
from monitor.alerting.streams import TINY, clip
from monitor.periods import Bools, Floats, Ints

LAGS = 6
# The memories of the running means, in steps.
RECENT, FAST, SLOW, LONG = 14, 25, 90, 365
FAST_WEIGHT = 0.85
# In spreads: the most that one error counts for in the variance and in a correlation, and where garbage starts.
VARIANCE_CLIP, CORRELATION_CLIP, FAR = 4.0, 3.0, 5.0
FAR_BEYOND_RECENT = 4.0
# The held spread follows this share of the present one, since errors may really have grown.
FOLLOW = 0.9
# A correlation counts once it is this many standard errors above zero.
SIGNIFICANT = 1.3
# A short past understates spread, correlations and carry-over; these, over its length, are added back.
YOUNG_SPREAD, YOUNG_CORRELATION, YOUNG_CARRY_OVER = 2.0, 3.0, 10.0
# The spread takes this share of the volume's growth beyond its noise, and no more than MOST_GROWTH.
GROWTH_SHARE, VOLUME_NOISE, MOST_GROWTH = 0.6, 0.25, 0.1
# Bulk sales are taken to be larger by this, over their number. One counts for at most so many usual ones.
FEW_SALES, LARGEST_SALE = 4.0, 20.0
# The settled variance grows by at most this factor a step. The present one has been upset at so many times that, and is
# steady again when the latest errors' own is so many times smaller.
SETTLING, UPHEAVAL, STEADY = 1.03, 4.0, 10.0
ROUNDING = 1e-9


class NoiseModel(Watched):
    steps = Row()
    recent = Row(LAGS)  # errors, newest first
    centre = Row()  # the errors' slow mean, about which the rest is measured
    centre_steps = Row()
    fast_variance = Row()
    slow_variance = Row()
    settled_variance = Row()  # it follows slowly, and is gone back to after an upheaval
    products = Row(1 + LAGS)  # mean products of standardised errors, by lag
    # As they stood when nothing was suspected, so that a new drift does not stretch its own noise model.
    held_spread = Row()
    held_carry_over = Row()
    # Errors grow with the volume, which shows growth sooner than they do.
    recent_volume = Row()
    slow_volume = Row()
    # For the floor under the spread of counts.
    last_actual = Row()
    grain = Row()  # the smallest change of the actual so far
    zero_share = Row()  # of the periods in which something was expected
    expected = Row()  # the mean weight of a period in that share
    sales = Row()  # periods with an actual that is not zero
    sale_sum = Row()
    sale_squares = Row()
    level = Row()
    present_level = Row()

    def present_spread(self) -> Floats:
        """Weeks without a sale do not make the next a surprise: counts vary at least as Poisson's do, or in bulk."""
        variance = FAST_WEIGHT * self.fast_variance + (1 - FAST_WEIGHT) * self.slow_variance
        grain = self.grain + (self.grain == 0)
        bulk = np.maximum(self._sale() - grain, 0) * (1 + FEW_SALES / (self.sales + TINY))
        of_counts = (grain + bulk * self.zero_share**2) * self.level * self.zero_share
        spread: Floats = np.sqrt(np.maximum(variance, of_counts)) + (ROUNDING * self.level + TINY)
        return spread

    def least_miss(self) -> Floats:
        """Where most periods have no sale, a miss of less than one sale is no news."""
        sale = np.maximum(self.grain + (self.grain == 0), self.sale_sum)
        least: Floats = sale * self.zero_share / 2 + ROUNDING * self.level
        return least

    def hold(self, calm: Bools, present_spread: Floats, caution: float) -> None:
        np.copyto(self.held_spread, present_spread, where=calm)
        np.copyto(self.held_carry_over, self._present_carry_over(caution), where=calm)

    def spread(self, present_spread: Floats) -> Floats:
        growth = (self.recent_volume - self.slow_volume - VOLUME_NOISE * present_spread) / (self.slow_volume + TINY)
        widening = 1 + clip(GROWTH_SHARE * growth, 0, MOST_GROWTH) + YOUNG_SPREAD / (self.steps + 1)
        spread: Floats = np.maximum(self.held_spread, FOLLOW * present_spread) * widening
        return spread

    def reach(self, error: Floats, present_spread: Floats) -> tuple[Floats, Bools]:
        """How far from the centre an error is believed, and whether it is a lone outlier far beyond that."""
        distance, reach = np.abs(error - self.centre), VARIANCE_CLIP * present_spread
        lone = distance > FAR * present_spread
        if len(beyond := np.flatnonzero(distance > reach)):
            # What happened twice of late is no accident.
            repeated = _second_largest(self.recent[:, beyond] - self.centre[beyond])
            reach[beyond] = np.maximum(reach[beyond], repeated)
            lone[beyond] &= distance[beyond] > FAR_BEYOND_RECENT * repeated
        return reach, lone

    def learn(self, error: Floats, actual: Floats, present_spread: Floats, reach: Floats, recentre: Bools) -> None:
        self.steps += 1
        self.centre_steps += 1
        deviation = clip(error - self.centre, -reach, reach)
        slow_rate = 1 / np.minimum(self.steps, SLOW)
        self._learn_products(deviation, present_spread)
        self.fast_variance += (deviation**2 - self.fast_variance) / np.minimum(self.steps, FAST)
        self.slow_variance += (deviation**2 - self.slow_variance) * slow_rate
        self.centre += recentre * deviation / np.minimum(self.centre_steps, SLOW)

        change = np.abs(actual - self.last_actual)
        finer = (self.steps > 1) & (change > 0) & ((change < self.grain) | (self.grain == 0))
        np.copyto(self.grain, change, where=finer)
        self.last_actual = actual
        # Forecast and actual vouch for each other, since either may be garbage.
        level, volume, apart = np.abs(actual + error), np.abs(actual), np.abs(self.centre) + reach
        level, volume = np.minimum(level, volume + apart), np.minimum(volume, level + apart)
        self._learn_sales(np.abs(actual), level, slow_rate)
        self.present_level = level
        self.level += (level - self.level) * slow_rate
        self.slow_volume += (volume - self.slow_volume) * slow_rate
        self.recent_volume += (volume - self.recent_volume) / np.minimum(self.steps, RECENT)

        self.recent[1:] = self.recent[:-1]
        self.recent[0] = error
        if len(starting := np.flatnonzero(self.steps == LAGS)):
            self._start(starting)
        self._settle(present_spread)

    def rescale(self, columns: Ints, factor: Floats) -> None:
        self.held_spread[columns] *= factor
        for variance in (self.fast_variance, self.slow_variance, self.settled_variance):
            variance[columns] *= factor**2

    def _settle(self, spread: Floats) -> None:
        """A run of garbage or a large step must not widen the noise model for months after errors are steady again."""
        variance, young = spread**2, self.steps <= RECENT
        self.settled_variance = np.where(
            young, self.slow_variance, np.minimum(variance, self.settled_variance * SETTLING + TINY)
        )
        if len(stirred := np.flatnonzero((variance > UPHEAVAL * self.settled_variance) & ~young)):
            scatter = self.recent[:, stirred].var(axis=0, ddof=1)
            steady = (scatter < self.fast_variance[stirred] / STEADY) & (self.zero_share[stirred] < 0.5)
            columns, restored = stirred[steady], np.maximum(self.settled_variance[stirred], scatter)[steady]
            self.fast_variance[columns] = self.slow_variance[columns] = restored
            self.held_spread[columns] = np.sqrt(restored)
            self.centre[columns], self.centre_steps[columns] = self.recent[:, columns].mean(axis=0), LAGS

    def _sale(self) -> Floats:
        """The size of the sale that a unit sold is typically part of."""
        return self.sale_squares / (self.sale_sum + TINY)

    def _learn_sales(self, sold: Floats, level: Floats, slow_rate: Floats) -> None:
        weight = level + self.grain + (self.grain == 0)
        self.expected += (weight - self.expected) * slow_rate
        self.zero_share += ((sold == 0) - self.zero_share) * slow_rate * weight / self.expected
        sold = np.minimum(sold, LARGEST_SALE * (self._sale() + weight))
        self.sales += sold > 0
        rate = (sold > 0) / clip(self.sales, 1, SLOW)
        self.sale_sum += (sold - self.sale_sum) * rate
        self.sale_squares += (sold**2 - self.sale_squares) * rate

    def _learn_products(self, deviation: Floats, spread: Floats) -> None:
        rate = (self.steps > LAGS) / clip(self.steps - LAGS, 1, LONG)
        terms = np.concatenate([deviation[None], self.recent - self.centre])
        terms /= spread
        terms.clip(-CORRELATION_CLIP, CORRELATION_CLIP, out=terms)
        terms *= terms[0].copy()
        terms -= self.products
        terms *= rate
        self.products += terms

    def _start(self, columns: Ints) -> None:
        """The first errors had nothing to be measured by, so they are measured by each other."""
        first = self.recent[:, columns]
        middle = np.median(first, axis=0)
        reach = CORRELATION_CLIP * _second_largest(first - middle)
        first = clip(first, middle - reach, middle + reach)
        self.centre[columns] = first.mean(axis=0)
        self.fast_variance[columns] = self.slow_variance[columns] = first.var(axis=0, ddof=1)

    def _present_carry_over(self, caution: float) -> Floats:
        """How many steps hold one step's worth of news: 1 + twice the sum of the leading autocorrelations."""
        known = clip(self.steps - LAGS + 1, 1, 2 * LONG)
        correlations = self.products[1:] / (self.products[0] + ROUNDING)
        correlations += caution * YOUNG_CORRELATION / known
        counts = correlations > SIGNIFICANT / np.sqrt(known)
        for lag in range(1, LAGS):
            counts[lag] &= counts[lag - 1]
        correlations *= counts
        carry_over = 1 + 2 * np.minimum(correlations.sum(axis=0), LAGS)
        inflated: Floats = carry_over * (1 + caution * YOUNG_CARRY_OVER * np.sqrt(carry_over) / (known + LAGS))
        return inflated


def _second_largest(deviations: Floats) -> Floats:
    second: Floats = np.sort(np.abs(deviations), axis=0)[-2]
    return second
