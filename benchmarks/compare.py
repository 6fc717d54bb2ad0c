"""How often `compare` tells equal models apart, and unequal ones: python -m benchmarks.compare [RUNS]"""

import sys
from itertools import product

import numpy as np
from scipy.signal import lfilter

from monitor.evaluation.significance import interval

# By frequency, the lengths of history, and how much of an error carries over to the next period.
HISTORIES = {
    "day": ((30, 90, 365, 730), (0.3, 0.7, 0.9)),
    "week": ((13, 26, 52, 104), (0.3, 0.5, 0.7)),
    "month": ((12, 24, 36), (0.3, 0.5, 0.7)),
}
KINDS = ("normal", "biased", "horizons", "skewed", "intermittent")
LOSSES = {"mae": np.abs, "mse": np.square}
SERIES, HORIZONS, SHARED, RUN_IN = 4, 3, 0.7, 30
WORSE = 2.0  # the champion's own error against the challenger's, where they are unequal


def simulate(random, kind, runs, length, carry, worse=1.0):
    """Actuals, and two models' forecasts, by run, horizon, series and period."""

    def noise(horizons=1):
        shocks = random.standard_normal((runs, 1, SERIES + 1, RUN_IN + length), np.float32)
        shocks = SHARED**0.5 * shocks[:, :, :1] + (1 - SHARED) ** 0.5 * shocks[:, :, 1:]
        values = lfilter([(1 - carry**2) ** 0.5], [1, -carry], shocks)
        # Further ahead, a forecast also misses what happened in the periods since its origin.
        steps = [values[..., RUN_IN - back : RUN_IN + length - back] for back in range(horizons)]
        return np.concatenate(steps, axis=1).cumsum(axis=1)

    horizons = HORIZONS if kind == "horizons" else 1
    demand, own = noise(horizons), (noise(horizons), worse * noise(horizons))
    if kind == "skewed":
        return np.exp(0.7 * demand), *(np.exp(0.5 * error) for error in own)
    if kind == "intermittent":
        return random.poisson(0.3 * np.exp(0.7 * demand)), *(0.3 * np.exp(0.5 * error) for error in own)
    return np.full_like(demand, 50), *(50 + 2 * (kind == "biased") + error - demand for error in own)


def differences(metric, actuals, challenger, champion):
    """Summed by run and period."""
    return (LOSSES[metric](challenger - actuals) - LOSSES[metric](champion - actuals)).sum(axis=(1, 2))


def verdicts(sums, frequency):
    """By run: -1 for better, 1 for worse, and 0 for unclear."""
    runs, length = sums.shape
    margin, _ = interval(np.arange(runs).repeat(length), sums.ravel(), np.ones(sums.size), frequency)
    return np.sign(sums.mean(axis=1)) * (np.abs(sums.mean(axis=1)) > margin)


def rates(runs, frequency, length, carry, worse=1.0):
    """By kind and metric, the share of runs with any verdict, or for unequal models with the right one."""
    random, found = np.random.default_rng([length, round(100 * carry)]), {}
    for kind in KINDS:
        world = simulate(random, kind, runs, length, carry, worse)
        for metric in LOSSES:
            said = verdicts(differences(metric, *world), frequency)
            found[kind, metric] = np.mean(said != 0 if worse == 1 else said < 0)
    return found


def main(runs=4000):
    print("history    carry  false: mean  most  (where)              found: mean")
    for frequency, (lengths, carries) in HISTORIES.items():
        for length, carry in product(lengths, carries):
            false, found = rates(runs, frequency, length, carry), rates(runs // 4, frequency, length, carry, WORSE)
            worst = max(false, key=false.get)
            print(
                f"{length:3} {frequency:6} {carry:5} {np.mean([*false.values()]):12.1%} {false[worst]:5.1%}  "
                f"{' '.join(worst):20} {np.mean([*found.values()]):11.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
