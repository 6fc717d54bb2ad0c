"""Figures worked by hand, which the product and the reference must both give."""

import pytest
from support import reference
from support.data import PLAIN, plain

WEEK = [31, 30, 14, 13, 40]
EXAMPLES = {
    "close": (WEEK, [30, 30, 15, 15, 30], "bias -1.6, mae 2.8, rmse 4.60, mape 0.102, r2 0.807"),
    "flat": (WEEK, [26] * 5, "bias 0.4, mae 9.6, rmse 10.49, mape 0.500, r2 -0.001"),
    "even misses": ([100] * 4, [105, 95, 105, 95], "mae 5.000, rmse 5.000, rmse_mae_ratio 1.000, r2 absent"),
    "one big miss": ([100] * 4, [100, 100, 100, 120], "mae 5.000, rmse 10.000, rmse_mae_ratio 2.000"),
    "tiny actual": ([0.5, 100], [1.5, 101], "mape 1.005"),
    "too high": ([100], [150], "smape 0.400, bias 50.0, too_high 1, too_low 0"),
    "too low": ([100], [50], "smape 0.667, bias -50.0, too_high 0, too_low 1"),
    "three days": ([10, 15, 20], [12, 14, 17], "mse 4.67, rmse 2.16, mae 2.000, mape 0.139"),
    "zero actuals": ([0, 0, 0, 100], [50, 50, 50, 80], "mape 0.200, zero_actuals 3, mae 42.5, wape 1.700"),
    "both zero": ([0, 10], [0, 30], "smape 0.500, pairs 2"),
    "returns": ([-10, 10], [-5, 5], "mape 0.500, wape 0.500, smape 0.6667, bias 0.000"),
    "only zeros": ([0, 0], [0, 0], "mae 0.000, mape absent, wape absent, rmse_mae_ratio absent"),
    "gap": ([10, 12, None, 20, 24, 30], [None] * 5 + [36], "mase 2.000, skill 0.000, pairs 1"),
}


def assert_figures(row, figures):
    """Each figure must hold to as many decimals as it is written with."""
    for name, text in map(str.split, figures.split(",")):
        expected = None if text == "absent" else pytest.approx(float(text), abs=0.5 / 10 ** len(text.partition(".")[2]))
        assert row[name] == expected, name


@pytest.mark.parametrize(("actuals", "forecasts", "figures"), EXAMPLES.values(), ids=EXAMPLES)
def test_product(project, actuals, forecasts, figures):
    project.watch(*plain(actuals, forecasts), season=1)
    project.tick()
    [row] = project.report()
    assert (row["monitor"], row["model"]) == ("main", "default")
    assert_figures(row, figures)


@pytest.mark.parametrize(("actuals", "forecasts", "figures"), EXAMPLES.values(), ids=EXAMPLES)
def test_reference(actuals, forecasts, figures):
    [row] = reference.report(*plain(actuals, forecasts), PLAIN | {"season": 1}).to_dict("records")
    assert_figures({name: value if value == value else None for name, value in row.items()}, figures)
