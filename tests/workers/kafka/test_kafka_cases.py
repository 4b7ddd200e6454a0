"""What a real broker, its operators and its other clients can do to a pipeline."""

import json
import os
import shutil
import time
from contextlib import closing
from unittest.mock import patch
from urllib.request import urlopen

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from sketchwood.workers.kafka import reader
from sketchwood.workers.kafka.changelog import read_changelog
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.faust.table import SlotStore
from sketchwood.workers.kafka.layout import Layout
from sketchwood.workers.kafka.topics import BrokerError
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import DiskPart, RocksDisk, open_database

PIPELINE = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { user = "text", site = "text", spent = "number" }
[[streams.visits.rollups]]
distinct = ["user"]
"""
BY_SITE = '[[streams.visits.rollups]]\nby = ["site"]\ntotals = ["spent"]\n'


def visits(start, end):
    return [{"user": f"u{n}", "site": f"s{n % 3}", "spent": 2} for n in range(start, end)]


def count_and_stop(cluster, rows, partitions=1):
    """A worker counts these rows and stops cleanly. Returns it and the topic."""
    cluster.define(PIPELINE)
    topic = f"{cluster.name}.visits"
    cluster.produce(topic, rows, partitions)
    worker = cluster.start()
    assert cluster.until_covered(worker, "visits", len(rows)) == len(rows)
    assert worker.stop() == 0
    return worker, topic


def drop_records_below(cluster, topic, offset):
    (request,) = cluster.topics.admin.delete_records([TopicPartition(topic, 0, offset)]).values()
    request.result()


def transactional_producer(cluster):
    producer = Producer({"bootstrap.servers": cluster.broker, "transactional.id": cluster.name})
    producer.init_transactions()
    return producer


def test_records_that_expired_unread_are_an_error_until_the_user_accepts_the_loss(cluster):
    worker, topic = count_and_stop(cluster, visits(0, 50))
    cluster.produce(topic, visits(50, 100))
    drop_records_below(cluster, topic, 75)

    message = cluster.start(state=worker.state).failure()
    assert "the 25 offsets from 50 to 74 were deleted" in message
    assert "--accept-lost-input" in message

    worker = cluster.start("--accept-lost-input", state=worker.state)
    assert cluster.until_covered(worker, "visits", 100) == 75
    (warning,) = cluster.client(worker).query("SELECT count(*) FROM visits").warnings
    assert warning.startswith("25 offsets of visits left the topic")


def test_a_changelog_cut_under_its_reader_is_a_broker_error_and_reads_on_when_tried_again(cluster):
    """A worker that is restoring a slot tries again after a `BrokerError`, and stops on any other."""
    cluster.produce(cluster.name, [b"page"] * 10, partitions=1)
    tp = reader.TopicPartition(cluster.name, 0)
    with closing(reader.PartitionReader(Connection(cluster.broker), cluster.name, "pages")) as pages:
        stale = pages.bounds(tp)
        drop_records_below(cluster, cluster.name, 6)
        with (
            patch.object(pages, "bounds", return_value=stale),
            pytest.raises(BrokerError, match=f'"{cluster.name}" changed while it was read'),
        ):
            list(read_changelog(pages, tp, 0))
        assert [r.offset() for lot in read_changelog(pages, tp, 0) for r in lot.records] == [6, 7, 8, 9]


def test_aborted_records_do_not_count_and_new_partitions_are_read(cluster):
    cluster.define(PIPELINE)
    topic = cluster.topics.ensure(f"{cluster.name}.visits", 2).name
    worker, producer = cluster.start(), transactional_producer(cluster)
    for start in (0, 10, 20, 30):
        producer.begin_transaction()
        for row in visits(start, start + 10):
            producer.produce(topic, json.dumps(row), partition=0)
        producer.flush()
        producer.abort_transaction() if start in (10, 30) else producer.commit_transaction()
    assert cluster.until_covered(worker, "visits", 44) == 20
    covers = cluster.client(worker).query("SELECT count(*) FROM visits").covers
    assert covers.missing == []  # partition 1 is idle, not missing

    cluster.topics.admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    cluster.until(lambda: cluster.topics.find(topic).partitions == 5)
    cluster.produce(topic, visits(100, 150))
    assert cluster.until_covered(worker, "visits", 94) == 70


A_DAY_A_SECOND = """
import time, types
from aiokafka.consumer import subscription_state
subscription_state.time = types.SimpleNamespace(monotonic=lambda: time.monotonic() * 86_400)
"""


def test_a_worker_keeps_its_slots_however_long_ago_it_restored_them(cluster, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(A_DAY_A_SECOND)
    path = os.pathsep.join([str(tmp_path), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
    cluster.define(PIPELINE)
    cluster.produce(topic := f"{cluster.name}.visits", visits(0, 10))
    worker = cluster.start(env=os.environ | {"PYTHONPATH": path})
    assert cluster.until_covered(worker, "visits", 10) == 10

    time.sleep(5)  # some heartbeats, at each of which aiokafka asks how long it has been idle
    cluster.produce(topic, visits(10, 30))
    assert cluster.until_covered(worker, "visits", 30) == 30


def test_a_recreated_topic_is_noticed_even_if_it_has_grown_past_the_checkpoint(cluster):
    _, topic = count_and_stop(cluster, visits(0, 10))
    cluster.topics.admin.delete_topics([topic])[topic].result()
    cluster.until(lambda: cluster.topics.find(topic) is None)
    cluster.produce(topic, visits(0, 30), partitions=1)

    assert f'topic "{topic}" was deleted and created again' in cluster.start().failure()
    assert cluster.client().query("SELECT count(*) FROM visits").rows[0][0] == 10


def test_a_restore_ends_when_the_changelog_has_no_record_at_its_last_offset(cluster):
    _, topic = count_and_stop(cluster, visits(0, 10))
    producer = transactional_producer(cluster)  # its commit marker takes an offset, as a compacted record did
    producer.begin_transaction()
    producer.produce(Layout(cluster.name).changelog("ingest"), None, b"gone", partition=0)
    producer.commit_transaction()
    cluster.produce(topic, visits(5, 20))

    worker = cluster.start()
    assert cluster.until_covered(worker, "visits", 25) == 25
    assert cluster.client(worker).query("SELECT count(DISTINCT user) FROM visits").rows[0][0] == 20


def disk_of(state):
    return RocksDisk(open_database(next(state.glob("*.ingest/**/tables/ingest"))))


@pytest.mark.parametrize(("files", "at"), [("*.sst", 0.1), ("*.sst", 0.99), ("MANIFEST-*", 0.2)])
def test_a_corrupt_file_is_rebuilt_from_the_changelog(cluster, files, at):
    worker, topic = count_and_stop(cluster, visits(0, 90), partitions=3)
    for file in worker.state.glob(f"**/{files}"):
        data = file.read_bytes()
        start = int(len(data) * at)
        file.write_bytes(data[:start] + bytes(byte ^ 0xFF for byte in data[start:][:64]) + data[start + 64 :])
    cluster.produce(topic, visits(90, 180))
    worker = cluster.start(state=worker.state)
    assert cluster.until_covered(worker, "visits", 180) == 180
    assert worker.log.count("Rebuilding the disk from the changelog") == 2  # ingest's and the aggregator's


def test_disks_that_are_older_or_newer_than_the_changelog_or_damaged_give_exact_counts(cluster):
    worker, topic = count_and_stop(cluster, visits(0, 90), partitions=3)
    stale = shutil.copytree(worker.state, cluster.folder / "stale")
    cluster.produce(topic, visits(90, 180))
    worker = cluster.start(state=worker.state)
    cluster.until_covered(worker, "visits", 180)
    worker.stop()

    with closing(disk_of(stale)) as old, closing(disk_of(worker.state)) as disk:
        first, second, third = (DiskPart(disk, slot.to_bytes(4)) for slot in range(3))
        first.apply([(key, None) for key in first.keys(b"", b"\xff")])
        disk.apply((key, old.get(key)) for key in old.keys(bytes(4), (1).to_bytes(4)))
        second.apply([(SlotStore.offset_key, b"99999")])
        third.apply([(list(third.keys(keys.FORMAT, b"\x03"))[-1], None)])
    cluster.produce(topic, visits(180, 270))

    worker = cluster.start(state=worker.state)
    assert cluster.until_covered(worker, "visits", 270) == 270
    assert "slot 1 is ahead of its changelog" in worker.log
    assert "partition 2: stored pages are missing" in worker.log


def test_checkpoints_that_lose_to_another_writer_count_nothing_twice_even_the_last(cluster):
    cluster.define(PIPELINE + BY_SITE)
    topic, producer = f"{cluster.name}.visits", Producer({"bootstrap.servers": cluster.broker})
    cluster.produce(topic, visits(0, 30), partitions=1)
    worker = cluster.start()

    def come_between(start):
        cluster.until_covered(worker, "visits", start)
        cluster.produce(topic, visits(start, start + 30))
        for role, slot in [("ingest", 0), *(("aggregate", slot) for slot in range(4))]:
            producer.produce(Layout(cluster.name).changelog(role), None, b"another writer's", slot)
        producer.flush()
        cluster.produce(topic, visits(start + 30, start + 60))

    come_between(30)
    cluster.until(lambda: worker.log.count("Another worker has written") >= 2)
    come_between(90)
    assert worker.stop() == 0
    client = cluster.client(cluster.start(state=worker.state))
    cluster.until(
        lambda: client.query("SELECT sum(spent) FROM visits").covers.offsets == {"visits": {0: 150}}
    )
    assert client.query("SELECT count(*), sum(spent) FROM visits").rows == [[150, 300]]


def test_a_rolling_edit_keeps_the_old_rollup_and_backfills_the_new_from_what_is_left(cluster):
    cluster.define(PIPELINE)
    topic = f"{cluster.name}.visits"
    cluster.produce(topic, visits(0, 60), partitions=2)
    old = cluster.start()
    cluster.until_covered(old, "visits", 60)
    drop_records_below(cluster, topic, 10)

    cluster.define(PIPELINE + BY_SITE)
    new = cluster.start()
    cluster.until(new.is_ready)
    cluster.produce(topic, visits(60, 120))
    cluster.until(lambda: cluster.offsets_committed("visits") == 120)
    old.stop()

    def ask(sql):
        answer = cluster.client(new).query(sql)
        return sum(answer.covers.offsets["visits"].values()) == 120 and answer

    assert cluster.until(lambda: ask("SELECT count(DISTINCT user) FROM visits")).rows[0][0] == 120
    backfilled = cluster.until(lambda: ask("SELECT sum(spent) FROM visits"))
    assert backfilled.rows[0][0] == 220
    assert "the topic no longer had earlier records" in backfilled.warnings[0]


def test_a_standby_has_the_state_before_it_takes_over(cluster):
    cluster.define(PIPELINE)
    topic = cluster.topics.ensure(f"{cluster.name}.visits", 1).name
    workers = [cluster.start("--standbys", 1) for _ in range(2)]

    def ingest_status(worker):
        with urlopen(f"{worker.url}/status") as response:
            return next(role for role in json.load(response)["roles"] if role["role"] == "ingest")

    cluster.until(lambda: all(worker.is_ready() for worker in workers))
    cluster.until(lambda: sorted(len(ingest_status(worker)["slots"]) for worker in workers) == [0, 1])
    standby, owner = sorted(workers, key=lambda worker: ingest_status(worker)["slots"])
    for start in range(0, 100, 5):
        cluster.produce(topic, visits(start, start + 5))
        cluster.until(lambda: cluster.offsets_committed("visits") == start + 5)  # noqa: B023
    cluster.until(lambda: ingest_status(standby)["records_restored"] >= 30)
    assert ingest_status(standby)["slots"] == []

    owner.stop()
    cluster.produce(topic, visits(100, 110))
    assert cluster.until_covered(standby, "visits", 110) == 110
    assert "Rebuilding" not in standby.log
