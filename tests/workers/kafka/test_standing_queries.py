import json
import re
import signal
from pathlib import Path

import pytest
import yaml

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.errors import LostDataError, SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.schemas.standing_query import StandingQuery
from sketchwood.workers.standing.runs import check_queries, run_query
from tests.support.tools import run_tool
from tests.support.web import call, samples_at

CALLS = """
name = "{name}"
[streams.calls]
topic = "{name}.calls"
fields = { job = "text", status = "integer", user = "text" }
[[streams.calls.rollups]]
by = ["job", "status"]
distinct = ["user"]
[queries.errors]
sql = "SQL"
every = "1s"
output = "{name}.errors"
metric = true
"""
SQL = "SELECT job, status, count(*) AS n, count(DISTINCT user) AS users FROM calls GROUP BY ALL ORDER BY 1, 2"
ODD = 'a"b\\c\n} 1'


def calls(start, end):
    return [{"job": ["api", ODD][n % 2], "status": 500, "user": f"u{n}"} for n in range(start, end)]


def gauges(worker):
    return {
        (s.name.removeprefix("sketchwood_query_"), s.labels.get("by_job"), s.labels.get("column")): s.value
        for s in samples_at(worker.url)
        if s.labels.get("query") == "errors"
    }


def test_a_standing_query_goes_on_through_the_loss_of_its_worker_and_waits_for_ingest(cluster):
    cluster.define(CALLS.replace("SQL", SQL))
    topic, output = f"{cluster.name}.calls", f"{cluster.name}.errors"
    cluster.produce(topic, calls(0, 40_000), partitions=2)
    pair = [cluster.start("--role", "query") for _ in range(2)]
    cluster.until(lambda: all(worker.is_ready() for worker in pair))

    def leader():
        running = [worker for worker in pair if gauges(worker)]
        return len(running) == 1 and running[0]

    def is_waiting():
        return (worker := leader()) and gauges(worker) == {("current", None, None): 0}

    def has_published(count):
        worker = cluster.until(
            lambda: (w := leader()) and gauges(w).get(("value", "api", "n")) == count and w
        )
        answer, shown = cluster.client(worker).query(SQL), gauges(worker)
        *_, first, second = (json.loads(record.value()) for record in cluster.consume(output))
        published = sorted((first, second), key=lambda record: record["row"]["job"])
        assert [list(record["row"].values()) for record in published] == answer.rows
        assert [record["bounds"] for record in published] == [{"users": list(b[3])} for b in answer.bounds]
        for (job, _, _, users), (*_, (low, high)) in zip(answer.rows, answer.bounds, strict=True):
            assert [shown[side, job, "users"] for side in ("lower_bound", "value", "upper_bound")] == [
                low,
                users,
                high,
            ]
        return worker

    cluster.until(is_waiting)
    assert cluster.consume(output) == []
    agents = cluster.start("--role", "ingest", "--role", "aggregate")
    lost = has_published(20_000)
    lost.stop(signal.SIGKILL)
    pair.remove(lost)
    cluster.produce(topic, calls(40_000, 42_000))
    has_published(21_000)

    agents.stop()
    cluster.produce(topic, calls(0, 10))
    cluster.until(is_waiting)
    assert "no worker is reporting" in call(pair[0].url, "/status").json["queries"]["errors"]["reason"]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT median(status) AS m, user FROM nothing", "nothing"),
        ("SELECT job FROM calls GROUP BY job", "needs a column that is a count"),
        ("SELECT count(*) AS n, count(DISTINCT user) AS n FROM calls", "two columns have one name"),
    ],
)
def test_a_query_that_could_never_be_published_is_refused_at_the_start(sql, message):
    pipeline = parse_pipeline(CALLS.replace("SQL", sql).replace("{name}", "shop"))
    with pytest.raises(SketchwoodError, match=f"queries.errors.sql: .*{message}"):
        check_queries(pipeline)


def test_an_output_may_not_be_an_input():
    with pytest.raises(SketchwoodError, match=r"queries.errors.output: .* is an input"):
        parse_pipeline(CALLS.replace("{name}.errors", "{name}.calls").replace("{name}", "shop"))


@pytest.mark.parametrize(
    ("groups", "metric", "reason"),
    [
        (range(10_001), False, "10,001 rows"),
        (range(1_001), True, "1,001 series"),
        ([1, 1], True, "same labels"),
    ],
)
def test_an_answer_past_a_limit_is_not_published_in_part(groups, metric, reason):
    rows = [[group, 1] for group in groups]
    answer = Answer(
        columns=["g", "n"],
        types=["integer"] * 2,
        rows=rows,
        bounds=[[None] * 2] * len(rows),
        aggregated=[False, True],
    )
    run = run_query(StandingQuery(name="q", sql="", metric=metric), lambda _: answer, 0)
    assert (run.state, run.answer, run.series) == ("failed", None, [])
    assert reason in run.reason


def test_nothing_is_published_once_data_is_lost():
    def ask(_):
        raise LostDataError("gone")

    run = run_query(StandingQuery(name="q", sql=""), ask, 0)
    assert (run.state, run.reason, run.answer) == ("lost", "gone", None)


def test_the_documented_query_is_answered_and_its_alert_fires(tmp_path):
    page = (Path(__file__).parents[3] / "docs/standing-queries.md").read_text()
    blocks = dict(re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page))
    check_queries(parse_pipeline(blocks["toml"]))
    (tmp_path / "rules.yaml").write_text(blocks["yaml"])
    series = 'sketchwood_query_lower_bound{query="errors", column="rate", endpoint="%s"}'
    case = {
        "input_series": [
            {"series": series % "/a", "values": "0.06x9"},
            {"series": series % "/b", "values": "0x9"},
        ],
        "alert_rule_test": [
            {
                "eval_time": "5m",
                "alertname": "HighErrorRate",
                "exp_alerts": [{"exp_labels": {"endpoint": "/a"}}],
            }
        ],
    }
    (tmp_path / "case.yaml").write_text(yaml.dump({"rule_files": ["rules.yaml"], "tests": [case]}))
    assert "SUCCESS" in run_tool("promtool", "test", "rules", tmp_path / "case.yaml")
