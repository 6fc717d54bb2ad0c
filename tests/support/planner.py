"""A planner's small business, whose errors can be worked out by hand."""

import json

import pandas as pd

DAYS = [f"2025-03-{day:02}" for day in range(1, 21)]
PRODUCTS, STORES = (1, 2, 3), ("N", "S")
# Each forecast is too high by its product's number.
SALES = pd.DataFrame(
    [(product, store, day, 10.0 * product) for product in PRODUCTS for store in STORES for day in DAYS],
    columns=["product", "store", "date", "sold"],
)
PLAN = SALES.assign(forecast=SALES["sold"] + SALES["product"]).drop(columns="sold")
MASTER = pd.DataFrame({"product": PRODUCTS, "category": ["Bread", "Bread", "Cake"], "price": [1.5, 2.0, 10.0]})
SETTINGS = {
    "frequency": "day",
    "forecasts": {"table": "forecasts", "time": "date", "value": "forecast", "series": ["product", "store"]},
    "actuals": {"table": "actuals", "time": "date", "value": "sold", "series": ["product", "store"]},
}
PRODUCT_TABLE = {"table": "products", "keys": ["product"]}


def watch(project, master=MASTER, /, *, plan=PLAN, sales=SALES, database=None, types=None, **changes):
    (database or project.source).load("products", master, **types or {})
    project.watch(plan, sales, SETTINGS, database=database, **{"attributes": [PRODUCT_TABLE]} | changes)


def rows(project, *options):
    return json.loads(project.run("report", "--format", "json", *options).ok().stdout)


def column(project, by, name="abs_error_sum", *options):
    return {row[by]: row[name] for row in rows(project, "--by", by, "--metrics", name, *options)}


def refusal(project, *arguments, status=2):
    result = project.run(*arguments)
    assert result.status == status, result
    assert "Traceback" not in result.stderr
    return result.stderr
