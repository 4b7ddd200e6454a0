"""Shaping through the commands that read files, and through serving."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from sketchwood.workers.client import Client
from tests.support.commands import invoke
from tests.support.data import shared_file
from tests.support.web import FolderWorker, call, served

ORDERS = """
name = "p"
[streams.orders]
time = "ts"
explode = "items"
fields = { order = "text", kind = "text", price = "number" }
where = "kind = 'sale'"
unique = { field = "order", within = "1h" }
derive = { cents = "(price * 100)::BIGINT" }
[[streams.orders.rollups]]
totals = ["cents"]
"""
LINES = [
    {"order": "a", "kind": "sale", "items": [{"price": 1}, {"price": 2}]},
    {"order": "b", "kind": "test", "items": [{"price": "free"}]},
    {"order": "a", "kind": "sale", "items": [{"price": 1}, {"price": 2}]},
    {"order": "c", "kind": "sale", "items": []},
    {"order": "d", "kind": "sale", "items": [{"price": "free"}, {"price": 4}]},
]
NIGHTS = """
name = "p"
[streams.visits]
time = "ts"
fields = { price = "text", n = "integer", bought = "boolean", agent = "text" }
where = "agent IS NULL"
derive = { hour = "hour(ts AT TIME ZONE 'Asia/Tokyo')", total = "price::DOUBLE * n" }
[models.m]
stream = "visits"
kind = "vfdt"
where = "n > 0"
features = ["hour", "total"]
label = "bought"
"""
RETAIL = """
name = "p"
[streams.sales]
time = "InvoiceDate"
fields = { Quantity = "integer", UnitPrice = "number" }
derive = { revenue = "Quantity * UnitPrice" }
[[streams.sales.rollups]]
every = "1mo"
totals = ["revenue"]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SKETCHWOOD_BROKER", raising=False)


def append(name, lines):
    with Path(name).open("a") as file:
        file.writelines(f"{json.dumps({'ts': '2024-01-01T10:00:00Z'} | line)}\n" for line in lines)


def test_run_counts_each_row_once_as_a_file_grows_and_a_rollup_is_added():
    def run(*options):
        said = invoke("run", "p.toml", "a.jsonl", "--state", "state", "--partitions", 3, *options).stderr
        return said, Client("p.toml", state="state").query("SELECT count(*), sum(cents) FROM orders")

    Path("p.toml").write_text(ORDERS)
    append("a.jsonl", LINES)
    said, answer = run()
    assert "read 5 rows, filtered out 2 and rejected 1" in said
    assert 'line 5: items[0]: field "price"' in said
    assert (list(answer.rows[0]), len(answer.warnings)) == ([3, 700], 1)

    append("a.jsonl", [LINES[0], LINES[0] | {"order": "e"}])
    Path("p.toml").write_text(f'{ORDERS}[[streams.orders.rollups]]\nby = ["order"]')
    _, answer = run()
    assert list(answer.rows[0]) == [5, 1000]
    assert answer.warnings == ["1 records of orders could not be read, and are not counted."]
    by_order = Client("p.toml", state="state").query('SELECT "order", count(*) FROM orders GROUP BY 1')
    assert dict(by_order.rows) == {"a": 2, "d": 1, "e": 2}


def test_check_counts_what_is_left_out_and_says_when_that_is_everything():
    Path("p.toml").write_text(ORDERS)
    append("a.jsonl", LINES[:4])
    (report,) = json.loads(invoke("check", "p.toml", "a.jsonl", "--json", "--partitions", 2).stdout)[
        "streams"
    ]
    assert [report[count] for count in ("accepted", "rejected", "filtered", "repeated")] == [2, 0, 2, 2]
    assert {"name": "cents", "type": "integer", "missing": 0, "distinct": 2} in report["fields"]
    assert "Left out: 2 filtered and 2 repeated." in invoke("check", "p.toml", "a.jsonl").stdout
    Path("p.toml").write_text(ORDERS.replace("'sale'", "'Sale'"))
    assert "no row is left after `where`" in invoke("check", "p.toml", "a.jsonl", exit_code=1).stdout


def test_a_model_learns_derived_features_and_every_way_of_serving_derives_them():
    hours = np.random.default_rng(0).integers(0, 24, 6000).tolist()
    rows = [
        {"ts": f"2024-01-01T{hour:02}:30:00Z", "price": "2", "n": at % 3, "bought": (hour + 9) % 24 < 8}
        for at, hour in enumerate(hours)
    ]
    Path("p.toml").write_text(NIGHTS)
    append("a.jsonl", [*rows, rows[1] | {"agent": "bot"}])
    invoke("run", "p.toml", "a.jsonl", "--state", "state")
    client = Client("p.toml", state="state")
    assert client.describe("m")["seen"] == 4000

    asked = [
        {"ts": f"2024-02-01T{hour}:00:00Z", "price": "2", "n": 0, "agent": "bot"} for hour in (18, 10, 12)
    ]
    asked[1]["price"] = "two"
    append("new.jsonl", asked)
    printed = invoke("predict", "p.toml", "m", "new.jsonl", "--state", "state", "--json").stdout
    invoke("model", "p.toml", "m", "--state", "state", "--save", "m.model")
    assert invoke("predict", "--model", "m.model", "new.jsonl", "--json").stdout == printed
    model = client.model("m")
    with served(FolderWorker(client)) as url:
        over_http = call(url, "/models/m/predict", asked).json["predictions"]
    for predictions in (
        over_http,
        list(map(json.loads, printed.splitlines())),
        model.predict_many(asked),
        model.predict_many(pd.DataFrame(asked).assign(ts=lambda frame: pd.to_datetime(frame.ts))),
    ):
        assert [each["prediction"] for each in predictions] == [True, None, False]
        assert predictions[1]["error"].startswith('derived field "total" fails on')
    assert "the time is missing" in model.predict_many([{"price": "2", "n": 1}])[0]["error"]


def test_monthly_revenue_of_a_real_shop_is_duckdbs_to_the_cent():
    file = shared_file("retail.csv.gz")
    Path("p.toml").write_text(RETAIL)
    invoke("run", "p.toml", file, "--state", "state")
    monthly = "SELECT date_trunc('month', InvoiceDate) AS month, sum({}) FROM {} GROUP BY 1 ORDER BY 1"
    expected = duckdb.sql(monthly.format("Quantity * UnitPrice::DECIMAL(12, 3)", f"'{file}'")).fetchall()
    found = Client("p.toml", state="state").query(monthly.format("revenue", "sales")).rows
    assert len(expected) == 13
    assert [revenue for _, revenue in found] == pytest.approx(
        [float(r) for _, r in expected], abs=1e-4, rel=0
    )


@pytest.mark.parametrize(
    "late", ["", 'id = "id"\nlabels = { stream = "verdicts", wait = "1s", default = false }']
)
def test_a_models_outputs_name_the_element_of_their_record(late):
    streams = """name = "p"
    [streams.verdicts]
    fields = { id = "integer", up = "boolean" }
    [streams.s]
    time = "ts"
    explode = "items"
    fields = { id = "integer", x = "number", up = "boolean" }"""
    model = 'stream = "s"\nkind = "linear"\nfeatures = ["x"]\nlabel = "up"\noutput = "out"\nwhere = "x > 0"'
    Path("p.toml").write_text(f"{streams}\n[models.m]\n{model}\n{late}")
    items = [[{"id": 3 * n + x, "x": x, "up": True} for x in range(3)] for n in range(30)]
    append("a.jsonl", [{"ts": 1_700_000_000 + 60 * n, "items": each} for n, each in enumerate(items)])
    invoke("run", "p.toml", "s=a.jsonl", "--state", "state")
    outputs = map(json.loads, Path("state/out.jsonl").read_text().splitlines())
    assert [output["element"] for output in outputs] == [1, 2] * 30
    assert Client("p.toml", state="state").describe("m")["seen"] > 40
