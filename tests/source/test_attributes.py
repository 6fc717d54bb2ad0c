"""Master tables, events and stock-outs as planners keep them."""

from datetime import UTC, datetime

import pandas as pd
import pytest
from support.databases import Database
from support.planner import DAYS, MASTER, PLAN, SALES, SETTINGS, column, refusal, rows, watch
from support.project import Project

from monitor.evaluation.notes import zero_notes
from monitor.settings.monitor import Monitor

IN_UNITS, IN_MONEY = {"Bread": 120, "Cake": 120}, {"Bread": 220, "Cake": 1200}


def in_money(project):
    return column(project, "category", "abs_error_sum", "--weight", "price")


def test_keys_meet_whatever_their_type_and_padding(project, database):
    watch(project, database=database)
    for kind in ("DECIMAL(8,2)", "DOUBLE PRECISION", "CHAR(6)"):
        master = MASTER.assign(product=["1  ", "2.0", "3"]) if "CHAR" in kind else MASTER
        master = master.assign(category=["Bread", "Bread ", "Cake"])
        database.load("products", master, product=kind, category="CHAR(12)", price="DECIMAL(8,2)")
        project.tick()
        assert in_money(project) == IN_MONEY


def test_composite_and_renamed_keys_from_a_query_and_a_file(project):
    (file := project.folder / "own.csv").write_text("Item;Shop;planner\n1;N;Ann\n1;S;Bo\n2;N;Ann\n2;N;Ann\n;S;Cy\n")
    query = {"query": "SELECT product AS item, category FROM products", "keys": {"product": "item"}}
    watch(project, attributes=[query, {"file": str(file), "keys": {"product": "Item", "store": "Shop"}}])
    project.tick()
    assert column(project, "planner") == {"Ann": 60, "Bo": 20, None: 160}
    assert column(project, "category") == IN_UNITS
    assert "Nothing in own for 3 series: '2/S', '3/N', '3/S'" in project.run("check").ok().stdout


def test_a_broken_master_table_is_named_and_changes_nothing(project):
    watch(project, weight="price")
    project.tick()
    for master, status, cause in [
        (pd.concat([MASTER, MASTER.tail(1).assign(category="Pie")]), 2, "product '3' is in products more than once"),
        (MASTER.assign(product=["01", "02", "03"]), 2, "keys like '1', and products like '01'"),
        (MASTER.head(0), 1, "products has no rows"),
    ]:
        project.source.load("products", master)
        assert cause in refusal(project, "run", "--once", status=status)
        assert in_money(project) == IN_MONEY
    project.source.execute("DROP TABLE products")
    assert "no table 'products'" in refusal(project, "run", "--once")
    project.source.load("products", pd.concat([MASTER, MASTER.tail(1).assign(product=4, category="Pie")]))
    project.source.insert("forecasts", PLAN.tail(1).assign(product=4))
    project.source.insert("actuals", SALES.tail(1).assign(product=4))
    project.tick("--full")
    assert in_money(project) == IN_MONEY | {"Pie": 30}


def test_damaged_attributes_are_read_again(project):
    watch(project, events=[{"table": "promotions"}])
    project.source.load("promotions", pd.DataFrame({"name": ["sale"], "from": DAYS[:1]}))
    project.tick()
    state = Database("sqlite", f"sqlite:///{project.state}")
    for (table,) in state.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE '%kind%data%'"):
        state.execute(f"UPDATE {table} SET data = substr(data, 9) WHERE kind IN ('attributes', 'events')")
    assert project.run("report", "--by", "category").status == 1
    project.tick("--full")
    assert in_money(project) == IN_MONEY
    assert column(project, "event", "pairs") == {"sale": 6, None: 114}


def test_prices_as_text(project):
    watch(project, weight="price")
    for prices in (["1,50 €", "2,00 €", "10,00 €"], ["EUR 1.50", "2 EUR", "$10"], ["1,5 zł", "R$ 2", "10 kr"]):
        project.source.load("products", MASTER.assign(price=prices))
        project.tick()
        assert in_money(project) == IN_MONEY
    project.source.load("products", MASTER.assign(price=["1,500", "2", "10"]))
    assert "in price: The number '1,500' could be read in two ways" in refusal(project, "run", "--once")


def test_every_name_of_a_column_can_be_asked_for(project):
    names, taken = ["size, cm", "^x.*$", "*", "k=v", "Größe 名", "cost", "0"], ["origin", "month", "model", "series"]
    watch(project, MASTER.assign(**{name: ["x", "x", "y"] for name in names + taken}))
    project.tick()
    for name in [*names, *(f"products.{own}" for own in taken)]:
        options = ["--by", f"{name},store", "--level", name, "--where", f"{name}=x", "--metrics", "pairs,mae"]
        lines = project.run("report", *options, "--format", "csv").ok().stdout.splitlines()
        assert lines[1:] == ["main,default,x,N,20,3.0", "main,default,x,S,20,3.0"]
    assert "Your column is `products.model`" in project.run("report", "--by", "model").stdout
    assert rows(project, "--level", "series", "--metrics", "mae") == rows(project, "--metrics", "mae")
    assert column(project, "series", "mae", "--level", "total") == column(project, "series", "mae")


def test_events_inline_from_a_table_and_from_holidays(project):
    heat = {"name": "heat", "from": DAYS[1], "to": DAYS[3], "where": {"store": "N"}}
    watch(project, holidays="IE", events=[heat, {"table": "promotions"}])
    sale = pd.DataFrame({"name": ["sale"], "from": DAYS[3], "to": DAYS[4]})
    for whom in (
        {"category": "Cake ", "Remarks": "two for one"},
        {"where": "product=3; store=N, S"},
        {"where": '{"product": 3, "store": ["N", "S"]}'},
        {"where": "category: Cake"},
    ):
        project.source.load("promotions", sale.assign(**whom))
        project.tick()
        expected = {"Saint Patrick's Day": 6, "heat": 8, "heat + sale": 1, "sale": 3, None: 102}
        assert column(project, "event", "pairs") == expected
    assert column(project, "store", "pairs", "--where", "event=sale") == {"N": 2, "S": 2}
    project.source.load("promotions", sale.assign(category="Cak"))
    assert "There is no category 'Cak'. Did you mean 'Cake'?" in project.run("check").ok().stdout
    for change, cause in [
        ({"discount": 0.2}, "'discount'"),
        ({"name": None}, "no `name`"),
        ({"where": "N"}, "store=S3"),
    ]:
        project.source.load("promotions", sale.assign(**change))
        assert cause in refusal(project, "run", "--once")


def stock_outs():
    """The newest day is ignored, and one day of 1/N that has no sales figure. Another of its days has no row."""
    sales = SALES.assign(oos=(SALES["date"] == DAYS[-1]) * 1)
    sales.loc[3, ["sold", "oos"]] = None, 1
    sales.loc[4, "oos"] = None
    return sales.drop(5)


def assert_stock_outs_are_not_scored(project):
    project.tick_at(datetime(2025, 3, 21, 9, tzinfo=UTC)).ok()
    assert column(project, "product", "pairs") == {"1": 37, "2": 38, "3": 38}
    assert column(project, "product") == {"1": 36 + 11, "2": 76, "3": 114}
    assert "stale" not in [alert["kind"] for alert in project.alerts()]


def test_stock_outs_in_till_lines(project, database):
    lines = pd.concat([stock_outs(), SALES.assign(sold=0.0, oos=0).drop(5)])
    actuals = {"ignore": "oos = 1 AND store LIKE '%'", "missing": "zero", "combine": "sum"}
    watch(project, sales=lines, database=database, actuals=actuals)
    assert_stock_outs_are_not_scored(project)


def test_stock_outs_in_a_file(project):
    stock_outs().to_csv(file := project.folder / "sales.csv", index=False)
    watch(project, actuals={"table": None, "file": str(file), "ignore": "oos = 1", "missing": "zero"})
    assert_stock_outs_are_not_scored(project)


def test_only_the_newest_version_of_a_row_says_whether_it_is_ignored(project):
    sales = pd.concat([stock_outs().assign(version=2), SALES.drop(5).assign(oos=1, version=1)])
    watch(project, sales=sales, actuals={"ignore": "oos = 1", "missing": "zero", "changed": "version"})
    assert_stock_outs_are_not_scored(project)


def test_a_lone_quantile_for_each_model(project):
    plan = PLAN.assign(a=PLAN["forecast"], b=PLAN["forecast"], a_p90=25.0, b_p90=15.0)
    watch(project, plan=plan, forecasts={"value": {"a": "a", "b": "b"}, "quantiles": {0.9: "{model}_p90"}})
    project.tick()
    expected = pytest.approx({"a": (1.5 + 0.5 + 4.5) / 3, "b": (0.5 + 4.5 + 13.5) / 3})
    assert column(project, "model", "pinball_q90") == expected
    project.run("export", out := project.folder / "out").ok()
    again = Project(project.folder / "again")
    again.run("init", out / "main/forecasts.parquet", out / "main/actuals.parquet").ok()
    again.config.write_text(f"state_url: sqlite:///{again.state}\n{again.config.read_text()}")
    again.tick()
    assert column(again, "model", "pinball_q90") == expected


@pytest.mark.parametrize(
    ("where", "is_noted"),
    [
        *((own, True) for own in ("stockout = 0", "fehlmenge=0", "NOT leer", "status <> 'closed'", "on_hand > 0")),
        *(
            (own, False)
            for own in ("store = 'Stockport'", "qty >= 0", "store NOT IN ('a')", "qty IS NOT NULL", "a = 10")
        ),
    ],
)
def test_a_where_that_may_turn_stock_outs_into_zeros_is_noted(where, is_noted):
    actuals = SETTINGS["actuals"] | {"where": where, "missing": "zero"}
    assert any(zero_notes(Monitor(**SETTINGS | {"url": "sqlite://", "actuals": actuals}))) == is_noted


@pytest.mark.parametrize("title", ["", "Our stores\n\n"])
@pytest.mark.parametrize("more", ["", "W,Wales\nE,England\n"])
def test_a_file_that_is_all_words(project, title, more):
    (file := project.folder / "stores.csv").write_text(f"{title}store,country\nN,Scotland\nS,England\n{more}")
    watch(project, attributes=[{"file": str(file), "keys": ["store"]}])
    project.tick()
    assert column(project, "country") == {"England": 120, "Scotland": 120}
