import json
import re
import tomllib
from pathlib import Path

import pytest

from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.state_size import state_size
from sketchwood.workers.client import Client
from tests.support.commands import invoke
from tests.workers.advice.test_following_advice import batches_of
from tests.workers.analysts.data import requests

ORDERS = "Order Date,Shop,Unit Price,Quantity\n" + "".join(
    f"2025-03-{1 + n % 9:02} 10:00:00,{'ab'[n % 2]},{n}.5,{n % 3}\n" for n in range(90)
)
QUERIES = """
-- Revenue
SELECT "Order Date"::DATE, sum("Unit Price" * quantity) FROM orders WHERE shop = $shop GROUP BY 1 ORDER BY 1;
SELECT sum(quantity * "Unit Price") FROM orders;
-- A typo
SELECT sum(quantiy) FROM orders;
DROP TABLE orders;
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("export.csv").write_text(ORDERS)
    Path("q.sql").write_text(QUERIES)


def test_init_keeps_the_names_that_queries_use_and_says_which_queries_nothing_answers():
    drafted = invoke("init", "export.csv", "--queries", "q.sql")
    stream = tomllib.loads(drafted.stdout)["streams"]["orders"]
    assert (len(stream["derive"]), len(stream["rollups"])) == (1, 1)
    assert re.findall(r"# - (line \d+, [^:]+)", drafted.stdout) == [
        "line 6, A typo",
        "line 7, DROP TABLE orders",
    ]
    assert "2 of the 4 queries" in drafted.stderr
    Path("p.toml").write_text(drafted.stdout)
    invoke("run", "p.toml", "export.csv", "--state", "state")
    answer = Client("p.toml", state="state").query(QUERIES.split(";")[0], {"shop": "b"})
    assert sum(total for _, total in answer.rows) == sum((n + 0.5) * (n % 3) for n in range(1, 90, 2))


@pytest.mark.parametrize("samples", [[], ["export.csv"]])
def test_check_names_each_query_that_is_refused_with_its_advice(samples):
    Path("p.toml").write_text(invoke("init", "export.csv", "--queries", "q.sql").stdout)
    Path("q.sql").write_text(QUERIES.partition("-- A typo")[0])
    assert "2 of 2 queries are answered" in invoke("check", "p.toml", *samples, "--queries", "q.sql").stdout
    Path("q.sql").write_text("SELECT count(*) FROM orders;\n-- Spread\nSELECT stddev(quantity) FROM orders;")
    shown = invoke("check", "p.toml", *samples, "--queries", "q.sql", exit_code=1).stdout
    assert "line 3, Spread:" in shown
    assert 'spread = ["Quantity"]' in shown
    report = json.loads(
        invoke("check", "p.toml", *samples, "--queries", "q.sql", "--json", exit_code=1).stdout
    )
    assert [bool(query["refusal"]) for query in report["queries"]] == [False, True]


@pytest.mark.parametrize(
    "measure", ["count(*), sum(bytes_sent)", "count(DISTINCT client_ip)", "median(latency_ms)"]
)
def test_a_drafted_rollup_is_about_as_large_as_its_comment_says(measure):
    rows = requests(8_000)
    rows.to_pandas().to_parquet("requests.parquet")
    Path("q.sql").write_text(f"SELECT host, date_trunc('hour', ts), {measure} FROM requests GROUP BY ALL")
    text = invoke("init", "requests.parquet", "--queries", "q.sql").stdout
    number, unit, days = re.search(r"About ([\d.]+) (\w+) in (\d+) days", text).groups()
    pipeline = parse_pipeline(text)
    size = state_size(pipeline.definitions[0], list(batches_of(pipeline, rows).values()))
    one_copy = size.bytes_a_day * int(days) / 2  # the other is the partition's
    assert 1 / 3 < float(number) * {"KB": 1e3, "MB": 1e6}[unit] / one_copy < 3


def test_a_second_time_in_the_rows_is_a_time_to_queries():
    shipped = [f"2025-03-01 10:00:00,2025-03-{2 + n % 5:02}T09:00:00Z,2025-03-04\n" for n in range(100)]
    Path("export.csv").write_text("".join(["ordered_at,shipped_at,due\n", *shipped]))
    sql = "SELECT avg(date_diff('hour', ordered_at, shipped_at)), count_if(shipped_at::DATE > due + 1) FROM t"
    Path("q.sql").write_text(sql)
    Path("p.toml").write_text(
        invoke("init", "export.csv", "--queries", "q.sql", "--time", "ordered_at").stdout
    )
    invoke("run", "p.toml", "export.csv", "--state", "state")
    assert Client("p.toml", state="state").query(sql).rows == [[23 + 2 * 24, 20]]
