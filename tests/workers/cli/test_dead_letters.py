import base64
import json
from random import Random

import pytest
from confluent_kafka import Producer

from sketchwood.schemas.dead_letters import to_dead_letter
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.kafka.admin.dead_letters import DeadLetters
from sketchwood.workers.kafka.connection import Connection
from tests.support.commands import invoke
from tests.support.records import record

PIPELINE = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { site = "text", code = "integer" }
[[streams.visits.rollups]]
by = ["site"]
[[streams.visits.rollups]]
by = ["code"]
"""
FIXED = PIPELINE.replace('"integer"', '"text"')  # the second rollup starts again, and the first does not
LIMIT = 1_048_588  # a topic's default max.message.bytes


def dead_letters(cluster, *options):
    return invoke("dead-letters", cluster.file, "--broker", cluster.broker, *options).stdout


def consumed_once_there_are(cluster, topic, count):
    """Kafka shows a transaction's records a moment after it has confirmed the commit."""
    cluster.until(lambda: len(cluster.consume(topic)) >= count)
    return cluster.consume(topic)


def totals_once_last_is_counted(cluster, worker, lasts):
    def counts():
        queries = (f"SELECT {field}, count(*) FROM visits GROUP BY {field}" for field in ("site", "code"))
        return [dict(cluster.client(worker).query(sql).rows) for sql in queries]

    cluster.until(lambda: [each.get("last") for each in counts()] == [lasts, lasts])
    return [sum(each.values()) for each in counts()]


def test_after_a_fix_each_record_counts_once_in_every_rollup(cluster):
    topic = f"{cluster.name}.visits"
    cluster.define(PIPELINE)
    cluster.produce(
        topic, [{"site": "a", "code": n if n % 10 else f"C{n}"} for n in range(100)], partitions=3
    )
    largest = Random(0).randbytes(LIMIT - 72)
    producer = Producer({"bootstrap.servers": cluster.broker, "message.max.bytes": 2 * LIMIT})
    producer.produce(topic, largest)
    producer.flush()
    worker = cluster.start()
    assert cluster.until_covered(worker, "visits", 101) == 90
    assert worker.stop() == 0

    listed = json.loads(dead_letters(cluster, "--json"))
    assert [group["count"] for group in listed["reasons"]] == [10, 1]
    assert listed["reasons"][0]["reason"] == 'field "code": the value is not an integer'
    assert base64.b64decode(listed["reasons"][1]["example"]["value_base64"]) == largest
    assert "Sent 0 again. Left waiting: 11." in dead_letters(cluster, "--resend")

    cluster.define(FIXED)
    assert [json.loads(dead_letters(cluster, "--resend", "--json"))["resent"] for _ in range(2)] == [10, 0]
    assert len(consumed_once_there_are(cluster, topic, 111)) == 111
    worker = cluster.start()
    cluster.produce(topic, [{"site": "last", "code": "last"}] * 3)
    assert totals_once_last_is_counted(cluster, worker, 3) == [103, 103]
    assert len(cluster.consume(f"{cluster.name}.dead-letters")) == 12, "the backfill met the largest again"
    assert len(dead_letters(cluster, "--records").splitlines()) == 1


@pytest.mark.parametrize("restarts_unfixed", [False, True])
def test_letters_of_a_worker_killed_before_its_checkpoint_count_once(cluster, restarts_unfixed):
    topic, letters = f"{cluster.name}.visits", f"{cluster.name}.dead-letters"
    cluster.define(PIPELINE)
    cluster.produce(topic, [{"site": "a", "code": n if n % 10 else f"C{n}"} for n in range(100)], 1)
    doomed = cluster.start("--checkpoint-interval=1000", "--session-timeout=6", quick=False)
    cluster.until(lambda: cluster.topics.find(letters) and len(cluster.consume(letters)) == 10)
    doomed.crash_and_lose_disk()
    cluster.define(FIXED)
    assert "Sent 10 again" in dead_letters(cluster, "--resend")
    if restarts_unfixed:  # and so rejects the originals again, and their copies
        cluster.define(PIPELINE)
        worker = cluster.start()
        assert cluster.until_covered(worker, "visits", 110) == 90
        assert worker.stop() == 0
        cluster.define(FIXED)
        dead_letters(cluster, "--resend")
    worker = cluster.start()
    cluster.produce(topic, [{"site": "last", "code": "last"}], 1)
    assert totals_once_last_is_counted(cluster, worker, 1) == [101, 101]


def test_repeats_are_sent_once_and_a_record_too_large_holds_up_no_other(cluster):
    cluster.define(FIXED)
    stream = load_pipeline(cluster.file).streams["visits"]
    cluster.topics.ensure(stream.topic, 1, {"max.message.bytes": "2000"})
    cluster.topics.ensure(f"{cluster.name}.dead-letters", 1)
    producer = Producer({"bootstrap.servers": cluster.broker})
    for offset, code in [(0, "a"), (1, Random(0).randbytes(5000).hex()), (0, "a"), (2, "\x1b[2J")]:
        key, value, headers = to_dead_letter(stream, 0, record({"code": code}, offset), "\x1b[2J", [b"x"])
        producer.produce(f"{cluster.name}.dead-letters", value, key, headers=headers)
    producer.flush()
    assert "\x1b" not in dead_letters(cluster)
    said = dead_letters(cluster, "--resend")
    assert "too large for its topic" in said
    assert "Sent 2 again" in said
    sent = consumed_once_there_are(cluster, stream.topic, 2)
    assert [json.loads(each.value())["code"] for each in sent] == ["a", "\x1b[2J"]


def post(cluster, letters):
    """Each is (offset, key, reason), of a record that the pipeline can now read."""
    stream, topic = load_pipeline(cluster.file).streams["visits"], f"{cluster.name}.dead-letters"
    cluster.topics.ensure(topic, 1)
    producer = Producer({"bootstrap.servers": cluster.broker})
    for offset, key, reason in letters:
        letter = to_dead_letter(stream, 0, record({"code": "old"}, offset, key=key), reason, [b"x"])
        producer.produce(topic, letter.value, letter.key, headers=letter.headers)
    producer.flush()


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_nothing_is_sent_again_to_a_compacted_topic(cluster, policy):
    topic = f"{cluster.name}.visits"
    cluster.define(FIXED)
    cluster.topics.ensure(topic, 1, {"cleanup.policy": policy})
    producer = Producer({"bootstrap.servers": cluster.broker})
    old = b'{"code": "old"}'
    written = [(b"changed", old), (b"deleted", old), (b"changed", b'{"code": "new"}'), (b"deleted", None)]
    for key, value in written:
        producer.produce(topic, value, key)
    producer.flush()
    post(cluster, [(0, b"changed", "why"), (1, b"deleted", "why")])
    said = dead_letters(cluster, "--resend")
    assert "Sent 0 again. Left waiting: 2." in said
    assert "is compacted" in said
    assert [(each.key(), each.value()) for each in cluster.consume(topic)] == written


def test_dropping_deletes_the_letters_dealt_with_and_leaves_one_of_each_other(cluster):
    def drop(*options):
        return json.loads(dead_letters(cluster, "--json", *options))

    def in_status():
        status = invoke("status", cluster.file, "--broker", cluster.broker, "--json").stdout
        return json.loads(status)["dead_letters"]

    cluster.define(FIXED)
    cluster.topics.ensure(f"{cluster.name}.visits", 1)
    post(cluster, [(0, b"sent", "why")])
    assert "Sent 1 again" in dead_letters(cluster, "--resend")
    consumed_once_there_are(cluster, f"{cluster.name}.dead-letters-resent", 1)
    post(
        cluster,
        [(1, b"kept", "not JSON"), (2, b"a", "no time"), (1, b"kept", "not JSON"), (3, b"b", "no time")],
    )
    kept = dead_letters(cluster, "--records").splitlines()[0]

    for mistaken in ("visits: no tme", ""):
        with pytest.raises(SketchwoodError, match="nothing was dropped"):
            drop("--drop", "visits: not JSON", "--drop", mistaken)
    assert in_status() == 5
    assert drop("--drop-resent") == {"waiting": 3, "dropped": 0, "dropped_resent": 1}
    assert in_status() == 3
    assert drop("--drop", "visits: no time") == {"waiting": 1, "dropped": 2, "dropped_resent": 0}
    assert in_status() == 1
    assert dead_letters(cluster, "--records").splitlines() == [kept]

    post(cluster, [(0, b"sent", "why")])  # a late repeat, whose receipt has outlived the first letter
    assert "Sent 1 again" in dead_letters(cluster, "--resend")
    sent = consumed_once_there_are(cluster, f"{cluster.name}.visits", 2)
    assert [each.key() for each in sent] == [b"sent", b"kept"]


def test_dropping_spares_a_letter_that_came_meanwhile_and_a_foreign_record(cluster):
    topic = f"{cluster.name}.dead-letters"
    cluster.define(FIXED)
    post(cluster, [(0, b"seen", "why")])
    cluster.produce(topic, [b"foreign"])
    letters = DeadLetters(cluster.name, Connection(cluster.broker))
    assert sum(map(len, letters.waiting())) == 1
    post(cluster, [(1, b"unseen", "why")])
    letters.keep_only([])
    assert [each.key() or each.value() for each in cluster.consume(topic)] == [b"unseen", b"foreign"]
