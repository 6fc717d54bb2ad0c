"""False alarms and delays of every kind of alert, and of the usual bias alarms: python -m benchmarks.alerts"""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from support.drift import replay, settings
from support.families import TUNED, UNTUNED
from tabulate import tabulate

from benchmarks.alerts.peers import PEERS, open_alarms

FAMILIES, STREAMS = TUNED | UNTUNED, 200
KINDS = ("bias", "big_misses", "accuracy", "coverage")
# Steps in a year, the step at which a fault starts, and the longest delay that is waited for.
SPANS = {"day": (365, 200, 150), "week": (52, 52, 52), "month": (12, 24, 24)}


def simulate(family, steps, seed):
    """Actuals, forecasts, their spread, and the margin that holds 80% of the time."""
    actual, forecast = FAMILIES[family](np.random.default_rng(seed), (steps, STREAMS))
    relative = (forecast - actual) / np.where(forecast > 0, forecast, 1)
    margin = np.quantile(abs(relative), 0.8, axis=1, keepdims=True) * (1 + 1e-9)
    return actual, forecast, forecast * relative[forecast > 0].std(), forecast * margin


def with_fault(kind, start, actual, forecast, spread, margin, size=1):
    after = np.arange(len(actual))[:, None] >= start
    if kind == "bias":
        return actual, forecast + size * spread * after, margin
    if kind == "big_misses":
        return (
            actual + 8 * spread * np.isin(np.arange(len(actual)), start + np.array([0, 4, 9]))[:, None],
            forecast,
            margin,
        )
    if kind == "accuracy":
        noise = np.random.default_rng(0).standard_normal(actual.shape)
        return actual + 2.3 * spread * noise * after, forecast, margin * (1 + 1.5 * after)
    return actual, forecast, margin * (1 - after / 2)


def ours(frequency, budget, actual, forecast, margin):
    return replay(actual, forecast, settings(frequency, budget=budget), start=0, margin=margin).findings


def mean_delay(is_open, start, longest):
    """`is_open` is by step and stream. Streams with an alert open before the fault do not count."""
    after = is_open[start : start + longest, ~is_open[start - 1]]
    return np.where(after.any(axis=0), after.argmax(axis=0) + 1, longest).mean()


def measure(frequency, budget, family):
    """False alarms a year and delay, by kind."""
    year, start, longest = SPANS[frequency]
    years = 3 if frequency == "day" else 6
    actual, forecast, _, margin = simulate(family, years * year, 1)
    raised = Counter(found.kind for found in ours(frequency, budget, actual, forecast, margin))
    delays = {}
    for kind in KINDS:
        faulty = with_fault(kind, start, *simulate(family, start + longest, 2), size=2 if frequency == "month" else 1)
        is_open = np.zeros(faulty[0].shape, dtype=bool)
        for found in ours(frequency, budget, *faulty):
            if found.kind == kind and found.direction != "low":
                is_open[found.raised : found.resolved, int(found.model[1:])] = True
        delays[kind] = mean_delay(is_open, start, longest)
    return {kind: raised[kind] / STREAMS / years for kind in KINDS}, delays


def geometric(values):
    return np.exp(np.log(list(values)).mean())


def peer(name):
    """False alarms at the usual threshold; the delay at the lowest one that keeps to 0.5 a year in every family."""
    (signal, usual), (year, start, longest) = PEERS[name], SPANS["day"]
    healthy = [signal(forecast - actual) for actual, forecast, *_ in (simulate(f, 3 * year, 1) for f in FAMILIES)]

    def rates(threshold):
        sides = [open_alarms(own, threshold) for own in healthy]
        return [((own[1:] != own[:-1]) & (own[1:] != 0)).sum() / STREAMS / 3 for own in sides]

    threshold = usual
    while max(rates(threshold)) > 0.5:
        threshold *= 1.05
    faulty = (with_fault("bias", start, *simulate(family, start + longest, 2)) for family in FAMILIES)
    delays = [mean_delay(open_alarms(signal(f - y), threshold) > 0, start, longest) for y, f, _ in faulty]
    return name, f"{min(rates(usual)):.1f} to {max(rates(usual)):.1f}", f"{geometric(delays):.1f}"


def show(title, headers, rows):
    print(f"\n{title}\n\n{tabulate(rows, headers, 'github', disable_numparse=True)}", flush=True)


def cells(alarms, delays, total):
    return [*(f"{alarms[kind]:.2f} / {delays[kind]:.1f}" for kind in KINDS), f"{total:.2f}"]


def main():
    summary = []
    with ProcessPoolExecutor() as pool:
        for frequency, budget in (("day", 1), ("day", 0.2), ("day", 4), ("week", 1), ("month", 1)):
            results = dict(zip(FAMILIES, pool.map(partial(measure, frequency, budget), FAMILIES), strict=True))
            rows = [
                [name + "*" * (name in UNTUNED), *cells(*own, sum(own[0].values()))] for name, own in results.items()
            ]
            show(f"By {frequency}, budget {budget}: false alarms a year / delay (* untuned)", ["", *KINDS, "all"], rows)
            worst = {kind: max(alarms[kind] for alarms, _ in results.values()) for kind in KINDS}
            typical = {kind: geometric(delays[kind] for _, delays in results.values()) for kind in KINDS}
            total = max(sum(alarms.values()) for alarms, _ in results.values())
            summary.append([frequency, str(budget), *cells(worst, typical, total)])
        show("Worst false alarms / typical delay", ["frequency", "budget", *KINDS, "all"], summary)
        show(
            "The usual bias alarms, by day", ["", "false alarms as usual", "delay at 0.5 a year"], pool.map(peer, PEERS)
        )


if __name__ == "__main__":
    main()
