"""The chart's own commands, variables and pipeline, run as processes on a real Kafka."""

import json
import os
import re
from contextlib import ExitStack, closing, suppress
from secrets import token_hex

import pyarrow.csv
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.chart import DEPLOY, Pod, of_kind, render
from tests.support.commands import invoke
from tests.support.ports import free_port
from tests.support.tools import run_tool
from tests.support.web import call, visits
from tests.support.workers import Cluster, sketchwood

ROWS = 8000


class Release:
    def __init__(self, cluster, stack, split):
        self.cluster = cluster
        text = (DEPLOY / "compose/shop.toml").read_text().replace('time = "ts"\n', "")
        text += '[queries.visits]\nsql = "SELECT count(*) AS n FROM visits"\nevery = "1s"\nmetric = true\n'
        cluster.define(text.replace('"shop', '"{name}'))
        cluster.produce(f"{cluster.name}.visits", [*visits(ROWS).to_pylist(), b"not JSON"])
        values = {"broker": cluster.broker, "pipeline": cluster.file.read_text(), "split": split}
        self.pods = []
        for index in range(3 if split else 1):  # pods share this machine, so each has a port of its own
            objects = render(values | {"http": {"host": "127.0.0.1", "port": free_port()}})
            pod = Pod(of_kind(objects, "StatefulSet")[index], objects, cluster.folder / f"pod-{index}")
            stack.enter_context(pod.process)
            stack.callback(pod.process.kill)
            self.pods.append(pod)
        self.query = self.pods[-1]
        for pod in self.pods:
            for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
                cluster.until(lambda pod=pod, probe=probe: passes(pod, probe))
        cluster.until(lambda: ask(self.query, "/models/buyer").json["seen"] == ROWS)
        cluster.until(lambda: count(self.query) == ROWS)
        cluster.until(lambda: b"sketchwood_query_value" in ask(self.query, "/metrics").body)


def passes(pod, probe):
    assert pod.process.poll() is None, pod.log
    with suppress(ConnectionError):
        return call(pod.url, pod.container[probe]["httpGet"]["path"], Host="pod.invalid").status == 200


def ask(pod, path, body=None):
    return call(pod.url, path, body, Authorization=f"Bearer {pod.environment['SKETCHWOOD_TOKEN']}")


def count(pod):
    return ask(pod, "/query", {"sql": "SELECT count(*) FROM visits"}).json["rows"][0][0]


@pytest.fixture(scope="module", params=[False, True], ids=["together", "split"])
def release(request, broker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with closing(Cluster(broker, f"t{token_hex(5)}", folder)) as cluster, ExitStack() as stack:
        yield Release(cluster, stack, request.param)


@pytest.fixture
def samples(release):
    texts = [ask(pod, "/metrics").body.decode() for pod in release.pods]
    return [
        each for text in texts for family in text_string_to_metric_families(text) for each in family.samples
    ]


def test_pods_ask_for_the_token_that_the_chart_made(release):
    assert {call(pod.url, "/metrics").status for pod in release.pods} == {401}


def test_predictions_are_the_same_over_http_and_from_a_worker_or_kafka(release, monkeypatch):
    monkeypatch.setenv("SKETCHWOOD_TOKEN", release.query.environment["SKETCHWOOD_TOKEN"])
    rows, cluster = visits(100, seed=1), release.cluster
    pyarrow.csv.write_csv(rows, cluster.folder / "new.csv")
    expected = ask(release.query, "/models/buyer/predict", rows.to_pylist()).json["predictions"]
    for source in (["--url", release.query.url], ["--broker", cluster.broker]):
        printed = invoke(
            "predict", cluster.file, "buyer", cluster.folder / "new.csv", "--json", *source
        ).stdout
        assert list(map(json.loads, printed.splitlines())) == expected
    assert (
        sum(e["prediction"] == row["bought"] for e, row in zip(expected, rows.to_pylist(), strict=True)) > 90
    )


def test_promtool_accepts_the_metrics(release):
    for pod in release.pods:
        run_tool("promtool", "check", "metrics", input=ask(pod, "/metrics").body.decode())


def test_metrics_match_what_was_sent(samples):
    def total(name, **labels):
        return sum(
            s.value for s in samples if s.name == f"sketchwood_{name}" and labels.items() <= s.labels.items()
        )

    assert total("records_read_total", role="ingest") == ROWS + 1
    assert (total("model_rows_total"), total("slots", role="ingest"), total("role_running")) == (ROWS, 4, 3)
    assert total("dead_letters_total", stream="visits", partition="0") == total("dead_letters_total") == 1
    assert 0.9 < total("model_recent_accuracy_ratio", model="buyer") <= 1


def test_every_metric_of_the_alerts_the_dashboard_and_the_docs_exists(samples):
    files = [*(DEPLOY / "monitoring").iterdir(), DEPLOY.parent / "docs/monitoring.md"]
    used = {file.name: set(re.findall(r"\b(?:sketchwood|process)_\w+", file.read_text())) for file in files}
    real = {sample.name for sample in samples}
    histograms = {name.removesuffix("_bucket") for name in real}
    assert set().union(*used.values()) - real - histograms == set()
    assert min(map(len, used.values())) > 3
    ours = {name for name in real if name.startswith("sketchwood_") and "_http_" not in name}
    assert ours <= used["monitoring.md"]


def test_pods_stop_well_and_have_logged_json_with_no_token(release):
    for pod in release.pods:
        pod.process.terminate()
    for pod in release.pods:
        assert pod.process.wait(100) == 0, pod.log
        assert any("role is running" in json.loads(line)["message"] for line in pod.log.splitlines())
        assert {tuple(json.loads(line))[:4] for line in pod.log.splitlines()} == {
            ("time", "level", "logger", "message")
        }
        assert pod.environment["SKETCHWOOD_TOKEN"] not in pod.log


def test_the_error_that_ends_a_worker_is_json_too(tmp_path):
    arguments = [
        "worker",
        tmp_path / "none.toml",
        "--broker",
        f"127.0.0.1:{free_port()}",
        "--state",
        tmp_path,
    ]
    done = sketchwood(*arguments, check=False, env=os.environ | {"SKETCHWOOD_LOG_FORMAT": "json"})
    entry = json.loads(done.stderr)
    assert (done.returncode, entry["level"], "none.toml" in entry["message"]) == (1, "critical", True)
