"""The usual bias alarms. Each turns errors, by step and stream, into a signal that is compared with a threshold."""

import numpy as np
import pandas as pd

WARM_UP = 28


def _cusum(scores):
    sums, signal = np.zeros((2, scores.shape[1])), np.zeros(scores.shape)
    for step in range(WARM_UP, len(scores)):
        sums = np.maximum(sums + np.outer([1, -1], scores[step]) - 0.5, 0)
        signal[step] = np.where(sums[0] > sums[1], sums[0], -sums[1])
    return signal


def textbook_cusum(errors):
    return _cusum(errors / (errors[:WARM_UP].std(axis=0) + 1e-9))


def running_cusum(errors):
    rmse = np.sqrt(pd.DataFrame(errors**2).expanding().mean().shift().to_numpy())
    return _cusum(errors / (rmse + 1e-9))


def tracking_signal(errors):
    frame = pd.DataFrame(errors)
    return (frame.rolling(WARM_UP).sum() / (frame.abs().rolling(WARM_UP).mean() + 1e-9)).fillna(0).to_numpy()


def trigg(errors):
    error, size = (pd.DataFrame(values).ewm(alpha=0.1, min_periods=WARM_UP).mean() for values in (errors, abs(errors)))
    return (error / (size + 1e-9)).fillna(0).to_numpy()


# With each one's usual threshold.
PEERS = {
    "textbook CUSUM": (textbook_cusum, 5),
    "CUSUM over the running RMSE": (running_cusum, 5),
    "tracking signal": (tracking_signal, 4),
    "Trigg's signal": (trigg, 0.51),
}


def open_alarms(signal, threshold):
    """1, -1 or 0 by step and stream. An alarm stays open until its signal is back at half the threshold."""
    sides = np.zeros(signal.shape)
    for step in range(1, len(signal)):
        kept = sides[step - 1] * (sides[step - 1] * signal[step] > threshold / 2)
        sides[step] = np.where(abs(signal[step]) > threshold, np.sign(signal[step]), kept)
    return sides
