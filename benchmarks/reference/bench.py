"""A job's topic and workers on a broker, all removed afterwards."""

import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.reference.job import Job
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.topics import Topics
from tests.support.workers import Cluster


@contextmanager
def unique_name(broker):
    """Topics that have it in their names are deleted when the block ends."""
    name, admin = f"bench{uuid.uuid4().hex[:8]}", Topics(Connection(broker)).admin
    try:
        yield name
    finally:
        if topics := [topic for topic in admin.list_topics().topics if name in topic]:
            for deletion in admin.delete_topics(topics).values():
                deletion.result()


@contextmanager
def topic_with(job, broker):
    """A live job's events go on coming while the block runs."""
    with unique_name(broker) as topic, ThreadPoolExecutor(1) as thread:
        Topics(Connection(broker)).ensure(topic, job.partitions)
        producing = thread.submit(job.produce, broker, topic)
        if not job.is_live:
            producing.result()
        yield topic
        producing.result()


@contextmanager
def cluster_for(job, broker, topic):
    name = f"bench{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(broker, name, Path(folder))) as cluster:
        cluster.define(job.pipeline(name, topic))
        yield cluster


def warm_up(broker):
    """Fills Numba's cache."""
    job = Job(100_000, texts=1)
    with topic_with(job, broker) as topic, cluster_for(job, broker, topic) as cluster:
        cluster.start(quick=False)
        until_counted(cluster, job, job.events)


def until_counted(cluster, job, events, meanwhile=lambda: time.sleep(0.05)):
    """Until the first worker's answers hold every event. Asks the broker first, to spare the workers."""
    client = cluster.client(cluster.workers[0])

    def is_done():
        meanwhile()
        for worker in cluster.workers:
            assert worker.process.poll() is None, worker.log[-3000:]
        if cluster.offsets_committed("events") < events:
            return False
        if job.sketches:
            no_cells = client.query("SELECT count(*) FROM events WHERE 1 = 0")
            if sum(no_cells.covers.offsets.get("events", {}).values()) < events:
                return False
            counted = client.query("SELECT count(*) FROM events").rows[0][0]
            assert counted <= events, counted
            # Transaction markers take offsets too. With `keep`, old events have left the count.
            if counted < events and not job.keep:
                return False
        return not job.model or client.describe("tree")["seen"] == events

    cluster.until(is_done, timeout=3600)
