"""Two models forecast 2,000 series every day, 14 days ahead, with an 80% interval."""

from datetime import timedelta

from support.data import TODAY

SPARE_DAYS = 12  # the history ends so many days ago, which leaves room for new days
MONITOR = {
    "frequency": "day",
    "forecasts": {
        "table": "forecasts",
        "time": "time",
        "value": "forecast",
        "model": "model",
        "series": ["series"],
        "origin": "origin",
        "intervals": {80: ["lower_80", "upper_80"]},
        "changed": "changed",
    },
    "actuals": {"table": "actuals", "time": "time", "value": "actual", "series": ["series"], "changed": "changed"},
}
STORES = "SELECT 'store-' || n AS series, n % 20 AS region, 1 + n % 7 AS price FROM generate_series(1, 2000) n"
QUESTIONS = (
    "report --metrics mae,wape --by series",
    "report --metrics mae,bias --by region,month",
    "report --metrics wape --by region --horizon 1,7 --weight price",
    "report --metrics mae --by series,horizon",
    "report --metrics mae --level region --by horizon",
    "report --metrics churn --by horizon",
    "report --metrics below_q90 --shared",
    "compare gbm ets",
    "compare gbm ets --metric wis --by horizon",
    "report --metrics mae --by series,day",
)
DAYS = "(SELECT day::date FROM generate_series(CAST(:first AS date), CAST(:last AS date), '1 day') day) days"
SERIES = "(SELECT 'store-' || n AS series, 20 + n % 200 AS size FROM generate_series(1, 2000) n) series"
ROWS = f"""
WITH new AS (
    INSERT INTO actuals SELECT series, day, round(size * (0.7 + 0.3 * (random() + random()))), day + interval '29 hours'
    FROM {DAYS}, {SERIES} ORDER BY day
)
INSERT INTO forecasts SELECT model, series, day, day + ahead, forecast, forecast - size * 0.17, forecast + size * 0.17,
    day + interval '30 hours'
FROM {DAYS}, LATERAL (
    SELECT model, series, size, ahead, size * (0.95 + 0.1 * random()) AS forecast, day AS made
    FROM unnest(ARRAY['ets', 'gbm']) model, {SERIES}, generate_series(1, 14) ahead ORDER BY model, series, ahead
) made
"""


def create(database, days):
    database.execute("CREATE TABLE actuals (series text, time date, actual float8, changed timestamp)")
    database.execute(
        "CREATE TABLE forecasts (model text, series text, origin date, time date,"
        " forecast float8, lower_80 float8, upper_80 float8, changed timestamp)"
    )
    last = TODAY - timedelta(SPARE_DAYS + 2)
    database.execute(ROWS, first=last - timedelta(days - 1), last=last)
    for table in ("forecasts", "actuals"):
        for column in ("time", "changed"):
            database.execute(f"CREATE INDEX ON {table} ({column})")
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("VACUUM ANALYZE")
        connection.exec_driver_sql("CHECKPOINT")


def add_day(database):
    ((day,),) = database.execute("SELECT max(time) + 1 FROM actuals")
    database.execute(ROWS, first=day, last=day)
