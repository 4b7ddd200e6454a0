"""Answers name the input that is not counted yet, and are quiet while workers keep up."""

import json
import sys
import threading
import time
from contextlib import contextmanager
from urllib.request import urlopen

from confluent_kafka import Producer

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.schemas.snapshots import MERGE_FORMAT, Progress, Tally
from sketchwood.workers.agents.aggregate.state import AggregateState, Heard
from sketchwood.workers.agents.coverage import input_coverage
from sketchwood.workers.agents.reports import agreed_by
from sketchwood.workers.kafka.changelog_view import changelog_view
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import merge_partition
from tests.support.workers import sketchwood

STREAM = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { id = "integer", user = "text", spent = "number", bought = "text" }
"""
USERS = STREAM + '[[streams.visits.rollups]]\ndistinct = ["user"]\n'
SPENDING = STREAM + '[[streams.visits.rollups]]\ntotals = ["spent"]\n'
MODELS = """
[streams.labels]
topic = "{name}.labels"
fields = { id = "integer", outcome = "text" }
[models.now]
stream = "visits"
kind = "vfdt"
features = ["spent"]
label = "bought"
[models.later]
stream = "visits"
kind = "vfdt"
features = ["spent"]
id = "id"
label = "outcome"
labels = { stream = "labels", wait = "1h" }
"""
WATCH_CLOCK = "sketchwood.workers.kafka.input_watch.wall_clock"
COUNT = "SELECT count(*) FROM visits"


def visits(count):
    return [{"id": n, "user": f"u{n}", "spent": n % 7, "bought": str(n % 2)} for n in range(count)]


def coverage_of(cluster):
    pipeline = load_pipeline(cluster.file)
    with changelog_view(pipeline, Connection(cluster.broker)) as view:
        return view.coverage(pipeline.definitions[0])


def warned(cluster, worker, words):
    """The first answer with such a warning."""

    def answer():
        found = cluster.client(worker).query(COUNT)
        return any(words in warning for warning in found.warnings) and found

    return cluster.until(answer)


@contextmanager
def live_input(cluster, topic):
    stop = threading.Event()

    def send():
        producer = Producer({"bootstrap.servers": cluster.broker})
        while not stop.wait(0.05):
            for partition in range(cluster.topics.find(topic).partitions):
                producer.produce(topic, b'{"user": "live"}', partition=partition)
            producer.flush()

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_partitions_that_a_namesake_pipeline_has_taken_are_named_in_answers_and_status(cluster):
    cluster.define(USERS)
    topic = f"{cluster.name}.visits"
    cluster.produce(topic, visits(1000))
    ours = cluster.start()
    cluster.until_covered(ours, "visits", 1000)
    cluster.define(SPENDING)
    cluster.until(cluster.start("--role", "ingest").is_ready)
    cluster.define(USERS)
    status = json.loads(sketchwood("status", cluster.file, "--broker", cluster.broker, "--json").stdout)
    taken = [s["slot"] for s in status["slots"] if not s["owner"].endswith(f"-{ours.process.pid}")]
    assert len(taken) == 2
    cluster.produce(topic, visits(1000))

    answer = warned(cluster, ours, f"partitions {taken}, so 500 records are not counted")
    assert answer.covers.missing == [f"visits:{partition}" for partition in taken]
    assert sum(answer.covers.offsets["visits"].values()) == 1500
    coverage = coverage_of(cluster)
    assert (coverage.missing, coverage.unread) == (taken, 500)
    status = json.loads(sketchwood("status", cluster.file, "--broker", cluster.broker, "--json").stdout)
    assert status["definitions"][0]["missing"] == taken
    assert [f"partitions {taken}" in problem for problem in status["problems"]] == [True]


def test_a_rollup_that_only_some_workers_have_lacks_the_partitions_of_the_others(cluster):
    cluster.define(SPENDING)
    cluster.produce(f"{cluster.name}.visits", visits(2000))
    old = cluster.start("--role", "ingest")
    cluster.until(old.is_ready)
    cluster.define(SPENDING + USERS.removeprefix(STREAM))
    new = cluster.start()

    def users(records):
        answer = cluster.client(new).query("SELECT count(DISTINCT user) FROM visits")
        return sum(answer.covers.offsets.get("visits", {}).values()) == records and answer

    half = cluster.until(lambda: users(1000))
    assert len(half.covers.missing) == 2
    assert "so 1,000 records are not counted" in "".join(half.warnings)
    assert half.bounds == [[[1000, 2000]]]
    assert old.stop() == 0
    whole = cluster.until(lambda: (found := users(2000)) and not found.warnings and found)
    assert (whole.rows, whole.bounds, whole.covers.missing) == ([[2000]], [[None]], [])


def test_a_rollup_that_no_worker_aggregates_says_how_much_it_lacks(cluster):
    cluster.define(SPENDING)
    cluster.produce(f"{cluster.name}.visits", visits(200), partitions=2)
    cluster.until_covered(cluster.start(), "visits", 200)
    cluster.define(USERS)
    answer = warned(cluster, None, "partitions [0, 1], so 200 records are not counted")
    assert answer.covers.missing == ["visits:0", "visits:1"]


def test_a_stopped_pipeline_is_quiet_until_its_input_grows_and_an_open_transaction_is_no_backlog(cluster):
    cluster.define(USERS + MODELS)
    topic = f"{cluster.name}.visits"
    cluster.produce(topic, visits(100), partitions=2)
    cluster.produce(f"{cluster.name}.labels", [{"id": n, "outcome": str(n % 2)} for n in range(100)], 1)
    worker, asker = cluster.start("--role", "ingest", "--role", "aggregate"), cluster.start("--role", "query")

    def warnings(source):
        client = cluster.client(source)
        models = [client.describe(model)["warnings"] for model in ("now", "later")]
        return [client.query(COUNT).warnings, *models]

    cluster.until_covered(asker, "visits", 100)
    cluster.until(lambda: cluster.client(asker).describe("later")["seen"] == 100)
    transactions = {"transactional.id": cluster.name, "transaction.timeout.ms": 600_000}
    producer = Producer({"bootstrap.servers": cluster.broker, **transactions})
    producer.init_transactions()
    producer.begin_transaction()
    for row in visits(20_000):
        producer.produce(topic, json.dumps(row), partition=1)
    producer.flush()
    cluster.until(lambda: warnings(asker) == [[], [], []])
    assert worker.stop() == 0
    cluster.until(lambda: cluster.client(asker).query(COUNT).covers.age_s > 14)
    assert warnings(asker) == warnings(None) == [[], [], []]
    assert coverage_of(cluster).unread == 0

    producer.commit_transaction()
    warned(cluster, asker, "partitions [1], so 20,001 records are not counted")
    cluster.until(lambda: all("20,001 records" in "".join(each) for each in warnings(asker)))
    coverage = coverage_of(cluster)
    assert (coverage.missing, coverage.unread) == ([1], 20_001)


def test_live_input_raises_no_alarm_through_rebalances_or_with_a_wrong_clock(cluster, monkeypatch):
    cluster.define(USERS)
    topic = f"{cluster.name}.visits"
    cluster.produce(topic, visits(100))
    first = cluster.start(quick=False)
    cluster.until_covered(first, "visits", 100)

    def is_quiet_and(condition):
        answer = cluster.client(first).query(COUNT)
        assert (answer.warnings, answer.covers.missing) == ([], [])
        return condition()

    with live_input(cluster, topic):
        second = cluster.start(quick=False)
        cluster.until(lambda: is_quiet_and(second.is_ready))
        for skew in (-3600, 3600):
            monkeypatch.setattr(WATCH_CLOCK, lambda s=skew: int((time.time() + s) * SECOND))
            coverage = coverage_of(cluster)
            assert (coverage.warnings, coverage.missing, coverage.unread) == ([], [], 0)
        assert second.stop() == 0
        until = time.monotonic() + 6
        cluster.until(lambda: is_quiet_and(lambda: time.monotonic() > until))


def test_a_backlog_is_in_the_answers_at_a_first_start_and_after_a_burst(cluster, monkeypatch):
    # A report after each batch: by the clock, a fast machine reads the whole backlog between two.
    eager = "from sketchwood.workers.state.pacer import Pacer; Pacer.is_due = lambda *_, **__: True"
    main = "from sketchwood.workers.cli.main import main; main()"
    monkeypatch.setattr("tests.support.workers.SKETCHWOOD", [sys.executable, "-c", f"{eager}; {main}"])
    cluster.define(USERS)
    topic, rows = f"{cluster.name}.visits", 100_000
    cluster.topics.ensure(topic, 1)
    producer = Producer(
        {"bootstrap.servers": cluster.broker, "transactional.id": cluster.name, "linger.ms": 100}
        | {"queue.buffering.max.messages": 0}
    )
    producer.init_transactions()

    def send_at_once():
        producer.begin_transaction()
        for _ in range(rows):
            producer.produce(topic, b'{"user": "u"}')
        producer.commit_transaction()

    send_at_once()
    worker = cluster.start("--role", "ingest")
    cluster.until(lambda: cluster.offsets_committed("visits") == rows + 1)
    send_at_once()
    cluster.until(lambda: cluster.offsets_committed("visits") == 2 * rows + 2)
    assert worker.stop() == 0

    # What the answers would have said after each report, had an aggregator been there to store it.
    (definition,) = load_pipeline(cluster.file).definitions
    state, backlogs = AggregateState(heard={0: Heard(b"")}), {}
    for record in cluster.consume(f"{cluster.name}.merge"):
        if isinstance(report := MERGE_FORMAT.decode(record.value()), Progress):
            state.note_report(state.heard[0], report)
            backlogs[report.offset] = input_coverage(definition, agreed_by([state]), 1, 0)
    for end in (rows + 1, 2 * rows + 2):
        early = {n: each for n, each in backlogs.items() if end - rows <= n < end - rows * 3 // 4}
        assert early
        for offset, coverage in early.items():
            assert coverage.unread == end - offset
            assert f"has {end - offset:,} records still to read" in coverage.warnings[0]
        assert (backlogs[end].unread, backlogs[end].warnings) == (0, [])


def test_an_aggregator_that_is_still_among_old_reports_says_how_far_the_input_has_gone(cluster):
    cluster.define(USERS)
    cluster.produce(f"{cluster.name}.visits", visits(500), partitions=1)
    worker = cluster.start("--role", "aggregate", "--role", "query")
    cluster.until(worker.is_ready)
    (definition,) = load_pipeline(cluster.file).definitions
    topic_id = cluster.topics.find(f"{cluster.name}.visits").id
    producer, stop = Producer({"bootstrap.servers": cluster.broker}), threading.Event()

    def send(record):
        partition = merge_partition(definition.id, 0)
        producer.produce(f"{cluster.name}.merge", MERGE_FORMAT.encode(record), definition.id, partition)
        producer.flush()

    def replay():
        """The reports of an hour ago, when the partition was empty."""
        while not stop.wait(0.2):
            sent_at = int((time.time() - 3600) * SECOND)
            send(
                Progress(
                    0, topic_id, b"history", 0, 0, None, 1, Tally(), sent_at, interval_s=0.5, takeover_s=5
                )
            )

    thread = threading.Thread(target=replay)
    thread.start()
    try:
        assert warned(cluster, worker, "is catching up, and has 500 records").covers.missing == []
        coverage = coverage_of(cluster)
    finally:
        stop.set()
        thread.join()
    assert (coverage.unread, coverage.missing) == (500, [])


def test_an_answer_stays_exact_while_a_coarser_rollup_is_added_and_catches_up(cluster):
    timed = STREAM.replace("fields", 'time = "ts"\nfields')
    hourly, daily = (
        f'[[streams.visits.rollups]]\nevery = "{e}"\ndistinct = ["user"]\n' for e in ("1h", "1d")
    )
    rows = [
        {"ts": f"2025-03-0{1 + n // 40_000}T{n % 24:02}:00:00Z", "user": f"u{n % 973}"}
        for n in range(120_000)
    ]
    sql = "SELECT count(DISTINCT user) FROM visits WHERE ts >= '2025-03-03' AND ts < '2025-03-04'"
    cluster.define(timed + hourly)
    cluster.produce(f"{cluster.name}.visits", rows, partitions=2)
    worker = cluster.start()
    cluster.until_covered(worker, "visits", len(rows))
    assert worker.stop() == 0

    cluster.define(timed + hourly + daily)
    asker, answers = cluster.start("--role", "query"), []
    cluster.until(asker.is_ready)
    cluster.start("--role", "ingest", "--role", "aggregate", "--checkpoint-interval", 0.1, state=worker.state)

    def has_caught_up():
        with urlopen(f"{asker.url}/status") as response:
            (stream,) = json.load(response)["streams"]
        answers.append(cluster.client(asker).query(sql))
        return not stream["missing"] and sum(each["offset"] for each in stream["partitions"]) == len(rows)

    cluster.until(has_caught_up)
    assert len(answers) > 2
    assert [(answer.rows[0][0], answer.warnings) for answer in answers] == [(973, [])] * len(answers)
    assert all(answer.bounds == [[None]] for answer in answers)
