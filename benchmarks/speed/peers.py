"""What a user could do instead: MAE, RMSE, bias and coverage by model and series. python peers.py NAME URL"""

import sys

FORECASTS = "SELECT model, series, time, forecast, lower_80, upper_80 FROM forecasts"
ACTUALS = "SELECT series, time, actual FROM actuals"


def group_by(url):
    import psycopg

    with psycopg.connect(url) as connection:
        return connection.execute(
            "SELECT model, series, avg(abs(forecast - actual)), sqrt(avg((forecast - actual) * (forecast - actual))),"
            " avg(forecast - actual), avg((actual BETWEEN lower_80 AND upper_80)::int)"
            " FROM forecasts JOIN actuals USING (series, time) GROUP BY model, series"
        ).fetchall()


def polars(url):
    import connectorx
    import polars as pl

    halves = [f"{FORECASTS} WHERE model {test} 'gbm'" for test in ("=", "<>")]
    forecasts, actuals = (connectorx.read_sql(url, query, return_type="polars") for query in (halves, ACTUALS))
    error, inside = pl.col("forecast") - pl.col("actual"), pl.col("actual").is_between("lower_80", "upper_80")
    means = {"mae": error.abs().mean(), "rmse": (error**2).mean().sqrt(), "bias": error.mean(), "in": inside.mean()}
    return (
        forecasts.lazy().join(actuals.lazy(), on=["series", "time"]).group_by("model", "series").agg(**means).collect()
    )


def pandas(url):
    import pandas as pd

    pairs = pd.read_sql(FORECASTS, url).merge(pd.read_sql(ACTUALS, url))
    error, inside = pairs.forecast - pairs.actual, pairs.actual.between(pairs.lower_80, pairs.upper_80)
    terms = pd.DataFrame({"mae": error.abs(), "mse": error**2, "bias": error, "inside": inside})
    return terms.groupby([pairs.model, pairs.series]).mean().eval("rmse = mse ** 0.5")


PEERS = {"GROUP BY in PostgreSQL": group_by, "connectorx and polars": polars, "pandas read_sql": pandas}

if __name__ == "__main__":
    assert len(PEERS[sys.argv[1]](sys.argv[2]))
