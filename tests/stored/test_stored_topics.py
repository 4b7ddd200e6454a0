"""The topics that the workers of any release left go on, on a real Kafka whose inputs are deleted."""

import json
import signal
import sys
from unittest import mock

import pytest
from confluent_kafka import Producer, TopicPartition

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.agents.format_1.ledger import FENCE, FORMAT
from tests.stored import topics
from tests.stored.dying_worker import STEPS
from tests.stored.pipeline import FOLDER, ROWS, alike, answers
from tests.support import workers
from tests.support.commands import invoke

VERSIONS = sorted(int(path.name.split(".")[0].removeprefix("format-")) for path in FOLDER.glob("*.topics.xz"))


@pytest.fixture(autouse=True)
def _inputs(cluster):
    with topics.own_inputs(cluster):
        yield


def assert_answers_as_then(cluster, worker, recorded, but=None):
    client = cluster.client(worker)
    cluster.until(lambda: topics.has_counted(client, 2))
    assert answers(client, topics.MORE_QUERIES) == alike(json.loads(recorded["answers"])) | (but or {})
    for sql in topics.MORE_QUERIES:
        assert not [warning for warning in client.query(sql).warnings if "too_late" in warning]


def assert_goes_on(cluster, worker):
    client = cluster.client(worker)
    topics.produce_turn(cluster, 2)
    cluster.until(lambda: topics.has_counted(client, 3))
    assert list(client.query("SELECT count(*), missing(n), doubled(n) FROM rows").rows[0]) == [
        3 * ROWS,
        [],
        [],
    ]


def values_of_format_1(cluster, role):
    kept = {record.key(): record.value() for record in cluster.consume(f"{cluster.name}.{role}-changelog")}
    return {value for key, value in kept.items() if key.startswith(FORMAT) and value is not None}


@pytest.mark.parametrize("version", VERSIONS)
def test_topics_give_the_answers_that_they_gave_then_and_go_on(cluster, version):
    recorded = topics.load(version)
    # Only in format 1 can the aggregator be ahead of ingest's last checkpoint.
    topics.replay(cluster, recorded, behind=["ingest-changelog"] if version == 1 else [])
    worker = cluster.start()
    # Of the rows that are read again, other groups may find room under `max_groups`.
    but = {topics.MORE_QUERIES[0]: mock.ANY}
    if version == 1:  # and rows with late labels are predicted again, now in event-time order
        seen, _, counts = json.loads(recorded["answers"])["late"]
        but["late"] = [seen, mock.ANY, counts]
    assert_answers_as_then(cluster, worker, recorded, but)
    assert_goes_on(cluster, worker)
    assert "ERROR" not in worker.log


def test_an_upgrade_that_is_killed_at_each_step_ends_whole_and_is_never_exact_and_short(cluster, monkeypatch):
    recorded = topics.load(1)
    topics.replay(cluster, recorded, behind=["aggregate-changelog"])
    merge = [TopicPartition(f"{cluster.name}.merge", partition, -1) for partition in range(4)]
    for deletion in cluster.topics.admin.delete_records(merge).values():
        deletion.result()
    for command in (["query", cluster.file, "SELECT count(*) FROM rows"], ["resend", cluster.file]):
        with pytest.raises(SketchwoodError, match="Stop that release's workers"):
            invoke(*command, "--broker", cluster.broker)
    aggregator = cluster.start("--role", "aggregate", "--role", "query")
    cluster.until(aggregator.is_ready)
    for number, step in enumerate(STEPS):
        with monkeypatch.context() as patch:
            patch.setattr(workers, "SKETCHWOOD", [sys.executable, "-m", "tests.stored.dying_worker", step])
            dying = cluster.start("--role", "ingest", state=cluster.folder / f"ingest-{number // 2}")
        assert dying.process.wait(120) == -signal.SIGKILL, dying.log
        for rollup in ("", " GROUP BY up", " GROUP BY who, word"):
            answer = cluster.client(aggregator).query(f"SELECT count(*) AS n FROM rows{rollup}")
            assert answer.covers.missing or any("catching up" in warning for warning in answer.warnings)
            assert None not in [bounds for (bounds,) in answer.bounds]
    cluster.start("--role", "ingest")
    assert_answers_as_then(cluster, aggregator, recorded)
    assert_goes_on(cluster, aggregator)
    assert values_of_format_1(cluster, "ingest") == values_of_format_1(cluster, "aggregate") == {FENCE}

    # As from an old worker that has been left running.
    producer = Producer({"bootstrap.servers": cluster.broker})
    for key, value, _ in recorded["records"]["merge"][1]:
        producer.produce(f"{cluster.name}.merge", value, key, 1)
    assert producer.flush(60) == 0
    cluster.until(lambda: "A worker of an earlier release is still writing" in aggregator.log)
    assert topics.has_counted(cluster.client(aggregator), 3)
