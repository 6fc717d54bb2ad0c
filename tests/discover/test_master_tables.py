"""`init` finds what describes the series, and nothing else."""

import pandas as pd
import pytest
import yaml
from support.planner import DAYS, MASTER, PLAN, PRODUCT_TABLE, SALES, column


@pytest.fixture
def init(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.source.load("forecasts", PLAN)
    project.source.load("sales", SALES)

    def run(*arguments):
        project.config.unlink(missing_ok=True)
        said = project.run("init", *arguments or ["source.db"]).ok().stdout
        return said, *yaml.safe_load(project.config.read_text())["monitors"].values()

    return run


def test_only_master_tables_are_taken(project, init):
    products = {"product": [1, 2, 3]}
    for name, table in {
        "products": MASTER.rename(columns={"price": "price_eur"}),
        "dim_store": {"code": ["N", "S"], "region": ["a", "b"]},
        "promotions": products | {"promo_price": 1.0},
        "aktionen": products | {"start_date": DAYS[0], "end_date": DAYS[1]},
        "recalls": {"product": [2], "reason": "nuts"},
        "calendar": {"date": DAYS, "week": 1},
        "users": {"id": [1, 2, 3], "name": "x"},
        "product_reviews": {"id": [1, 2, 3], "stars": 3},
        "sales": SALES.assign(stockout=(SALES["date"] == DAYS[3]) * 1),
        "forecasts": PLAN.assign(p90=40.0),
    }.items():
        project.source.load(name, pd.DataFrame(table))
    said, monitor = init()
    assert monitor["attributes"] == [{"table": "dim_store", "keys": {"store": "code"}}, PRODUCT_TABLE]
    assert monitor["weight"] == {"column": "price_eur", "unit": "EUR"}
    assert monitor["forecasts"]["quantiles"] == {0.9: "p90"}
    assert "set `ignore: stockout = 1`" in said


def test_a_guessed_table_with_a_repeated_key_is_left_out(project, init):
    project.source.load("products", pd.concat([MASTER, MASTER]))
    assert init()[1]["attributes"] == [PRODUCT_TABLE]
    project.source.insert("products", MASTER.tail(1).assign(category="Pie"))
    said, monitor = init()
    assert "product '3' is in products more than once" in said
    assert not {"attributes", "weight"} & monitor.keys()
    project.tick()


def test_a_third_file_with_prices_as_text(project, init):
    steps = PLAN.rename(columns={"forecast": "consensus"}).assign(statistical=PLAN["forecast"])
    steps.to_csv("plan.csv", index=False)
    SALES.to_csv("sales.csv", index=False)
    files, master = ("plan.csv", "sales.csv", "items.csv"), MASTER.rename(columns={"product": "Product No"})
    master.assign(price="1,250").to_csv("items.csv", index=False, sep=";")
    said, monitor = init(*files)
    assert "'1,250' could be read in two ways" in said and "weight" not in monitor
    master.assign(price=["1,50 €", "2", "1.000"]).to_csv("items.csv", index=False, sep=";")
    assert init(*files)[1]["steps"] == ["statistical", "consensus"]
    project.tick()
    assert column(project, "category", "abs_error_sum", "--weight") == {"Bread": 220, "Cake": 120_000}
