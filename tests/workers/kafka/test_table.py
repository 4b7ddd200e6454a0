"""Each of these fails with Faust's own store or its own changelog writes."""

import asyncio
import resource
from types import SimpleNamespace

from faust.types import TP

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.faust.app import build_app
from sketchwood.workers.kafka.journal import KafkaJournal
from sketchwood.workers.kafka.settings import WorkerSettings


def with_store(cluster, scenario):
    async def run():
        changelog, connection = cluster.topics.ensure(cluster.name, 1), Connection(cluster.broker)
        _, table = build_app(cluster.name, "ingest", changelog, WorkerSettings(connection, cluster.folder))
        try:
            await scenario(table.slots, KafkaJournal(connection, table.slots, changelog.name, ""))
        finally:
            await table.slots.stop()

    asyncio.run(run())


def stored_keys(store):
    return list(store.disk(0).keys(b"a", b"z"))


def test_the_disk_gets_a_write_after_kafka_and_its_position_never_passes_another_writer(cluster):
    async def scenario(store, journal):
        journal.put(0, b"mine", b"1")
        assert stored_keys(store) == []
        await journal.flush()
        assert (stored_keys(store), store.position(0)) == ([b"mine"], 1)
        cluster.produce(cluster.name, [b"a zombie's"])
        journal.put(0, b"mine too", b"2")
        await journal.flush()
        assert (stored_keys(store), store.position(0)) == ([b"mine", b"mine too"], 1)

    with_store(cluster, scenario)


def test_recovery_leaves_a_slot_alone_while_tasks_hold_it(cluster):
    async def scenario(store, journal):
        store.apply(0, [(b"cell", b"1")], 1)
        deletion = SimpleNamespace(tp=TP(cluster.name, 0), partition=0, offset=1, key=b"cell", value=None)
        for held, left in (({0}, [b"cell"]), (set(), [])):
            store.held = held
            store.apply_changelog_batch([SimpleNamespace(message=deletion)], bytes, bytes)
            assert stored_keys(store) == left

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
        cluster.produce(topic, [{"n": n, "text": "x" * 60_000} for n in range(sent, sent + 200)])
        sent += 200
        cluster.until(lambda: worker.process.poll() is not None or cluster.offsets_committed("rows") == sent)  # noqa: B023
    assert worker.failure().startswith(f"error: cannot write to {worker.state}")
    assert "Traceback" not in worker.log
    assert cluster.until_covered(cluster.start(), "rows", sent) == sent
