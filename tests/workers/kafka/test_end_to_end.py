"""The main job on real Kafka, through the commands."""

import json

import duckdb
import pytest

from sketchwood.schemas.dead_letters import dead_letter_topic, from_dead_letter
from tests.support.data import shared_file
from tests.support.ports import free_port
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
RETAIL_ROWS = 541_909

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

VISITS = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { user = "text", spent = "number" }
[[streams.visits.rollups]]
distinct = ["user"]
quantiles = ["spent"]
"""


def assert_agrees_with_duckdb(pipeline, *source):
    oracle = duckdb.connect()
    oracle.execute("CREATE TABLE sales AS FROM read_csv(?)", [str(shared_file("retail.csv.gz"))])

    def ask(sql):
        answer = json.loads(sketchwood("query", pipeline, sql, *source, "--json").stdout)
        assert answer["covers"]["missing"] == []
        assert sum(answer["covers"]["offsets"]["sales"].values()) == RETAIL_ROWS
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


def test_retail_is_exact_after_a_worker_is_killed_midway_and_loses_its_disk(cluster):
    cluster.define(RETAIL)
    halves = [cluster.folder / "first.parquet", cluster.folder / "second.parquet"]
    rows = duckdb.read_csv(str(shared_file("retail.csv.gz")))
    rows.limit(250_000).write_parquet(str(halves[0]))
    rows.limit(RETAIL_ROWS, offset=250_000).write_parquet(str(halves[1]))
    survivor, victim = cluster.start(), cluster.start()
    cluster.until(lambda: "Waiting for topic" in survivor.log)

    sketchwood("send", cluster.file, f"sales={halves[0]}", "--broker", cluster.broker, "--partitions", 4)
    assert cluster.until_covered(survivor, "sales", 250_000) == 250_000
    cluster.until(lambda: survivor.is_ready() and victim.is_ready())
    with cluster.sending(f"sales={halves[1]}"):
        cluster.until(lambda: cluster.offsets_committed("sales") > 250_000)
        victim.crash_and_lose_disk()

    assert cluster.until_covered(survivor, "sales", RETAIL_ROWS) == RETAIL_ROWS
    assert_agrees_with_duckdb(cluster.file, "--url", survivor.url)
    assert survivor.stop() == 0
    assert_agrees_with_duckdb(cluster.file, "--broker", cluster.broker)


def test_run_on_the_retail_file_agrees_with_duckdb(tmp_path):
    pipeline = tmp_path / "retail.toml"
    pipeline.write_text(RETAIL.replace("{name}", "retail"))
    state = ("--state", tmp_path / "state")
    sketchwood("run", pipeline, f"sales={shared_file('retail.csv.gz')}", *state, "--partitions", 4)
    assert_agrees_with_duckdb(pipeline, *state)


def test_electricity_through_kafka_trains_a_tree_that_model_shows(cluster):
    cluster.define(ELECTRICITY)
    sketchwood(
        "send", cluster.file, f"prices={shared_file('electricity.csv.gz')}", "--broker", cluster.broker
    )
    worker = cluster.start()
    cluster.until(lambda: cluster.client(worker).describe("rises")["seen"] == 45_312)

    model = json.loads(
        sketchwood("model", cluster.file, "rises", "--broker", cluster.broker, "--json").stdout
    )
    assert (model["kind"], model["seen"]) == ("cvfdt", 45_312)
    assert model["accuracy"] > 0.72  # always guessing the commoner class gives 0.575
    assert "nswprice" in sketchwood("model", cluster.file, "rises", "--url", worker.url).stdout


def test_unreadable_records_are_dead_lettered_whole_and_tombstones_are_skipped(cluster):
    cluster.define(VISITS)
    bad = [b"{not json", b'{"user": "b", "spent": "much"}']
    cluster.produce(
        f"{cluster.name}.visits", [{"user": "a", "spent": 1}, *bad, None, {"user": "c", "spent": 2}], 2
    )
    worker = cluster.start()

    assert cluster.until_covered(worker, "visits", 5) == 2
    answer = cluster.client(worker).query("SELECT sum(spent), count(DISTINCT user) FROM visits")
    assert list(answer.rows[0]) == [3, 2]
    assert answer.warnings == ["2 records of visits could not be read, and are not counted."]
    letters = {
        (d.origin.partition, d.origin.offset): d
        for d in map(from_dead_letter, cluster.consume(dead_letter_topic(cluster.name)))
    }
    assert {place: letter.original.value for place, letter in letters.items()} == {
        (1, 0): bad[0],
        (0, 1): bad[1],
    }
    assert "spent" in letters[0, 1].reason


@pytest.mark.parametrize("source", [[], ["--url", "http://127.0.0.1:1", "--state", "somewhere"]])
def test_a_query_needs_exactly_one_source(tmp_path, source, monkeypatch):
    monkeypatch.delenv("SKETCHWOOD_BROKER", raising=False)
    (tmp_path / "p.toml").write_text(VISITS.replace("{name}", "p"))
    done = sketchwood("query", tmp_path / "p.toml", "SELECT count(*) FROM visits", *source, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "error: give exactly one of --state DIR, --url URL and --broker HOST:PORT.\n"


def test_a_broker_that_is_not_there_is_one_message(tmp_path):
    (tmp_path / "p.toml").write_text(VISITS.replace("{name}", "p"))
    broker = f"127.0.0.1:{free_port()}"
    done = sketchwood("query", tmp_path / "p.toml", "SHOW TABLES", "--broker", broker, check=False)
    (message,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert message.startswith("error: cannot look up topic")
    assert "Connection refused" in message
