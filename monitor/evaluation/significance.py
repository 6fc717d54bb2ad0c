"""An interval for a mean difference, where errors are shared by series and carry over in time.

Differences are first summed by block, which allows for whatever the series share. Their long-run variance is that of
their first few cosine terms, with a t reference: Lazarus, Lewis, Stock and Watson (2018), "HAR inference:
recommendations for practice".
"""

import numpy as np

from monitor.periods import Floats, Ints

FEWEST_BLOCKS = 10
TERMS = 0.4  # times the number of blocks to the power of 2/3
CONFIDENCE = 0.95


def interval(group: Ints, differences: Floats, pairs: Floats) -> tuple[Floats, Floats]:
    """By group, half the width of its interval and the p-value of no difference; NaN with too few blocks.

    Each entry is one block's sum and count. They are sorted by group, from 0, and then by time.
    """
    from scipy.special import stdtr, stdtrit

    blocks, count = np.bincount(group), np.bincount(group, pairs)
    mean = np.bincount(group, differences) / count
    residuals = differences - mean[group] * pairs
    angles = np.pi * (np.arange(len(group)) - (blocks.cumsum() - blocks)[group] + 0.5) / blocks[group]
    terms = np.maximum(TERMS * blocks ** (2 / 3), 1).astype(np.int64)
    squares = np.zeros(len(blocks))
    for term in range(1, terms.max(initial=0) + 1):
        squares += 2 * np.bincount(group, residuals * np.cos(term * angles)) ** 2 * (term <= terms)
    error = np.where(blocks >= FEWEST_BLOCKS, np.sqrt(squares / terms) / count, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where(mean == 0, 0 * error, np.abs(mean) / error)
    return error * stdtrit(terms, (1 + CONFIDENCE) / 2).astype(np.float64), 2 * stdtr(terms, -t)
