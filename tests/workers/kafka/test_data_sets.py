"""Whole data sets, public and generated, through the commands and real Kafka."""

import json

import duckdb
import pytest

from tests.support.commands import invoke
from tests.support.data import RETAIL_DATA, data_file
from tests.support.workers import sketchwood

RETAIL = """
name = "{name}"
[streams.sales]
topic = "{name}.sales"
time = "InvoiceDate"
fields = { StockCode = "text", UnitPrice = "number", CustomerID = "integer", Country = "text" }
[[streams.sales.rollups]]
by = ["Country"]
every = "1d"
distinct = ["CustomerID"]
quantiles = ["UnitPrice"]
frequent = ["StockCode"]
"""

ELECTRICITY = """
name = "{name}"
[streams.prices]
topic = "{name}.prices"
fields = { day = "text", period = "number", nswprice = "number", nswdemand = "number", label = "text" }
[models.rises]
stream = "prices"
kind = "cvfdt"
features = ["day", "period", "nswprice", "nswdemand"]
label = "label"
"""


def assert_agrees_with_duckdb(path, pipeline, *source):
    oracle = duckdb.connect()
    oracle.execute("CREATE TABLE sales AS FROM read_csv(?)", [str(path)])
    rows = len(oracle.table("sales"))

    def ask(sql):
        answer = json.loads(invoke("query", pipeline, sql, *source, "--json").stdout)
        assert answer["covers"]["missing"] == []
        assert sum(answer["covers"]["offsets"]["sales"].values()) == rows
        return zip(answer["rows"], answer["bounds"], strict=True)

    def holds(truth, value, bounds):
        return truth == value if bounds is None else bounds[0] <= truth <= bounds[1]

    sql = """SELECT Country, count(*), count(DISTINCT CustomerID), quantile_disc(UnitPrice, 0.5),
             quantile_disc(UnitPrice, 0.95) FROM sales GROUP BY Country"""
    truths = {row[0]: row for row in oracle.execute(sql).fetchall()}
    answered = list(ask(sql))
    assert {row[0]: row[1] for row, _ in answered} == {country: row[1] for country, row in truths.items()}
    held = [
        holds(*each)
        for row, bounds in answered
        for each in zip(truths[row[0]][2:], row[2:], bounds[2:], strict=True)
    ]

    sql = "SELECT StockCode, count(*) AS n FROM sales WHERE Country = '{}' GROUP BY StockCode ORDER BY n DESC"
    for country in ("United Kingdom", "France"):
        counts = dict(oracle.execute(sql.format(country)).fetchall())
        top = list(ask(sql.format(country) + " LIMIT 10"))
        assert len(top) == 10
        assert max(counts, key=counts.get) in [row[0] for row, _ in top]
        held += [holds(counts[row[0]], row[1], bounds[1]) for row, bounds in top]
    assert sum(held) >= 0.95 * len(held)


@pytest.mark.parametrize("data", RETAIL_DATA)
def test_retail_is_exact_after_a_worker_is_killed_midway_and_loses_its_disk(cluster, tmp_path, data):
    cluster.define(RETAIL)
    path = data_file(data, tmp_path)
    rows = duckdb.read_csv(str(path)).to_arrow_table()
    third = len(rows) // 3
    before, during, after = parts = [tmp_path / f"{number}.parquet" for number in range(3)]
    for part, length, start in zip(parts, (third, third, None), (0, third, 2 * third), strict=True):
        duckdb.from_arrow(rows.slice(start, length)).write_parquet(str(part))
    survivor, victim = cluster.start(), cluster.start()
    cluster.until(lambda: "Waiting for topic" in survivor.log)

    sketchwood("send", cluster.file, before, "--broker", cluster.broker, "--partitions", 4)
    assert cluster.until_covered(survivor, "sales", third) == third
    cluster.until(lambda: survivor.is_ready() and victim.is_ready())
    with cluster.sending(during):
        cluster.until(lambda: cluster.offsets_committed("sales") > third)
        victim.crash_and_lose_disk()
    sketchwood("send", cluster.file, after, "--broker", cluster.broker)

    assert cluster.until_covered(survivor, "sales", len(rows)) == len(rows)
    assert_agrees_with_duckdb(path, cluster.file, "--url", survivor.url)
    assert survivor.stop() == 0
    assert_agrees_with_duckdb(path, cluster.file, "--broker", cluster.broker)


@pytest.mark.parametrize("data", RETAIL_DATA)
def test_run_on_the_retail_file_agrees_with_duckdb(tmp_path, data):
    path, pipeline = data_file(data, tmp_path), tmp_path / "retail.toml"
    pipeline.write_text(RETAIL.replace("{name}", "retail"))
    state = ("--state", tmp_path / "state")
    sketchwood("run", pipeline, path, *state, "--partitions", 4)
    assert_agrees_with_duckdb(path, pipeline, *state)


# Always guessing the commoner class gives 0.5 and 0.575.
@pytest.mark.parametrize(("data", "accuracy"), [("generated_electricity", 0.9), ("electricity", 0.72)])
def test_electricity_through_kafka_trains_a_tree_that_model_shows(cluster, tmp_path, data, accuracy):
    cluster.define(ELECTRICITY)
    path = data_file(data, tmp_path)
    rows = len(duckdb.read_csv(str(path)))
    sketchwood("send", cluster.file, path, "--broker", cluster.broker)
    worker = cluster.start()
    cluster.until(lambda: cluster.client(worker).describe("rises")["seen"] == rows)

    model = json.loads(
        sketchwood("model", cluster.file, "rises", "--broker", cluster.broker, "--json").stdout
    )
    assert (model["kind"], model["seen"]) == ("cvfdt", rows)
    assert model["accuracy"] > accuracy
    assert "nswprice" in sketchwood("model", cluster.file, "rises", "--url", worker.url).stdout
