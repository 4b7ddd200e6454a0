"""Each of these fails with Faust's own store or its own changelog writes."""

import asyncio
import os
import resource
from types import SimpleNamespace

from faust.types import TP

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.faust.app import build_app
from sketchwood.workers.kafka.journal import KafkaJournal
from sketchwood.workers.kafka.settings import WorkerSettings
from sketchwood.workers.state import keys

MANIFEST = keys.manifest_key(keys.partition_store(bytes(8), 0), 1, bytes(8))


def with_store(cluster, scenario):
    async def run():
        changelog, connection = cluster.topics.ensure(cluster.name, 1), Connection(cluster.broker)
        _, table = build_app(cluster.name, "ingest", changelog, WorkerSettings(connection, cluster.folder))
        try:
            await scenario(table.slots, KafkaJournal(connection, table.slots, changelog.name, "", {}))
        finally:
            table.slots.close()

    asyncio.run(run())


def stored_keys(store):
    return [key for key in store.disk(0).keys(keys.FORMAT, b"z") if key != store.offset_key]


def delivered(cluster, *records):
    """As Faust's recovery hands them over: offset, key and value."""
    tp = TP(cluster.name, 0)
    return [
        SimpleNamespace(message=SimpleNamespace(tp=tp, partition=0, offset=offset, key=key, value=value))
        for offset, key, value in records
    ]


def test_the_disk_gets_a_write_after_kafka_and_its_position_never_passes_another_writer(cluster):
    async def scenario(store, journal):
        journal.begin(0)
        journal.put(0, b"mine", b"1")
        assert stored_keys(store) == []
        await journal.flush()
        assert (stored_keys(store), store.position(0), journal.is_sole_writer(0)) == ([b"mine"], 1, True)
        cluster.produce(cluster.name, [b"a zombie's"])
        for key in (b"mine too", MANIFEST):
            journal.put(0, key, b"2")
            await journal.flush()
            assert (stored_keys(store), store.position(0)) == ([b"mine", b"mine too"], 1)
            assert not journal.is_sole_writer(0)

    with_store(cluster, scenario)


def test_a_writer_that_is_not_told_its_offset_has_not_won(cluster, monkeypatch):
    note = KafkaJournal._note_offset
    without_offset = SimpleNamespace(topic=lambda: cluster.name, partition=lambda: 0, offset=lambda: None)
    monkeypatch.setattr(KafkaJournal, "_note_offset", lambda journal, _: note(journal, without_offset))

    async def scenario(store, journal):
        journal.begin(0)
        cluster.produce(cluster.name, [b"a zombie's"])
        journal.put(0, MANIFEST, b"1")
        await journal.flush()
        assert (stored_keys(store), store.position(0), journal.is_sole_writer(0)) == ([], 0, False)

    with_store(cluster, scenario)


def test_recovery_neither_changes_a_held_slot_nor_skips_what_it_withheld_nor_goes_back(cluster):
    log = [(0, b"a", b"1"), (1, b"a", None), (2, b"b", b"1"), (3, b"c", b"1")]

    async def scenario(store, journal):
        def after(*records):
            store.apply_changelog_batch(delivered(cluster, *records), bytes, bytes)
            return stored_keys(store), store.position(0)

        assert after(log[0]) == ([b"a"], 1)
        store.held = {0}
        assert after(log[1], log[2]) == ([b"a"], 1)
        store.held = set()
        assert after(log[3]) == ([b"a"], 1)
        assert after(*log[1:]) == ([b"b", b"c"], 4)
        assert after(log[0]) == ([b"b", b"c"], 4)

    with_store(cluster, scenario)


def test_a_disk_that_takes_no_more_stops_the_worker_with_one_message_and_loses_nothing(cluster):
    cluster.define("""
        name = "{name}"
        [streams.rows]
        topic = "{name}.rows"
        fields = { n = "integer", text = "text" }
        [[streams.rows.rollups]]
        by = ["n"]
        sample = ["text"]
    """)
    topic, sent = f"{cluster.name}.rows", 0
    cluster.topics.ensure(topic, 1)
    worker = cluster.start()
    cluster.until(worker.is_ready)
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (2**20, 2**20))
    worker.may_end = True
    while worker.process.poll() is None and sent < 4000:
        cluster.produce(topic, [{"n": n, "text": os.urandom(30_000).hex()} for n in range(sent, sent + 200)])
        sent += 200
        cluster.until(lambda: worker.process.poll() is not None or cluster.offsets_committed("rows") == sent)  # noqa: B023
    assert worker.failure().startswith(f"error: cannot write to {worker.state}")
    assert "Traceback" not in worker.log
    assert cluster.until_covered(cluster.start(), "rows", sent) == sent
