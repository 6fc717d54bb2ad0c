"""Sums over groups, whatever pattern the rows lie in."""

import numpy as np
import pandas as pd
import pytest

from monitor.evaluation.groups import Groups

RANDOM = np.random.default_rng(0)
LINE = RANDOM.permutation(300)
KEYS = {
    "single": LINE,
    "scattered": RANDOM.integers(0, 50, 3000),
    "neighbours": np.tile(LINE[:9], 2).repeat(40),
    "lines": np.concatenate([np.tile(LINE + shift, count) for shift, count in ((0, 9), (300, 7), (0, 5), (100, 1))]),
    "ragged lines": np.tile(LINE, 12)[:-1],
}


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_groups_agree_with_pandas(key):
    groups, values = Groups(key), RANDOM.normal(size=len(key))
    expected = pd.Series(values).groupby(key)
    assert groups.sum(values) == pytest.approx(expected.sum().to_numpy())
    assert groups.sum(values > 0).tolist() == pd.Series(values > 0).groupby(key).sum().tolist()
    assert groups.max(values).tolist() == expected.max().tolist()
    assert groups.sizes.tolist() == expected.size().tolist()
    assert key[groups.member].tolist() == sorted(set(key))
