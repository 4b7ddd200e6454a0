"""Each runs the job on a topic to its end, in a process of its own, and is checked to have counted it all."""

import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import msgspec

from benchmarks.reference.bench import cluster_for, unique_name, until_counted
from benchmarks.reference.environments import QUIX, python_with, streams_java
from benchmarks.reference.peers.tally import Orders
from benchmarks.reference.processes import measure, reap
from benchmarks.reference.written import batches_written, uncompressed_size
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.reader import PartitionReader, TopicPartition
from sketchwood.workers.kafka.topics import Topics


class Result(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float
    accuracy: float | None
    appended_bytes: int
    uncompressed_bytes: int


def sketchwood(job, broker, topic):
    with cluster_for(job, broker, topic) as cluster, batches_written(broker, cluster.name) as written:
        started = time.monotonic()
        worker = cluster.start(quick=False)
        until_counted(cluster, job, job.events)
        accuracy = cluster.client(worker).describe("tree")["accuracy"] if job.model else None
        worker.process.send_signal(signal.SIGTERM)
        cpu_s, peak_mb = reap(worker.process)
        assert worker.process.returncode == 0, worker.log[-3000:]
        wall_s = time.monotonic() - started
    return Result(cpu_s, wall_s, peak_mb, accuracy, *_sizes(written))


def loop(job, broker, topic):
    return _peer([sys.executable, "-m", "benchmarks.reference.peers.loop"], job, broker, topic)


def quix(job, broker, topic):
    command = [python_with("quix", *QUIX), "-m", "benchmarks.reference.peers.quix"]
    return _peer(command, job, broker, topic, changelog="changelog__{name}--{topic}--default")


def faust(job, broker, topic):
    command = [sys.executable, "-m", "benchmarks.reference.peers.faust_agent"]
    return _peer(command, job, broker, topic, changelog="{name}-changelog")


def kafka_streams(job, broker, topic):
    return _peer(streams_java(), job, broker, topic, changelog="{name}-tallies-changelog")


def _peer(command, job, broker, topic, changelog=None):
    with unique_name(broker) as name, tempfile.TemporaryDirectory() as folder:
        features = list(job.features) if job.model else []
        shape = job.events, job.partitions, job.format, job.fields, features, job.sketches
        sizes = (12, 200, 10) if job.default_sketches else ()
        orders = Orders(broker, topic, name, folder, *shape, job.is_live, *sizes)
        topics = Topics(Connection(broker))
        if changelog:
            settings = {"cleanup.policy": "compact", "max.message.bytes": str(orders.largest_record)}
            changelog = topics.ensure(changelog.format(name=name, topic=topic), job.partitions, settings).name
        with batches_written(broker, name) as written:
            usage = measure([*command, msgspec.json.encode(orders).decode()], OPENBLAS_NUM_THREADS="1")
        if changelog:
            assert all(_ends(broker, changelog, job.partitions)), f"a partition of {changelog} is empty"
    counts = msgspec.json.decode(usage.printed.splitlines()[-1])
    expected = job.events * job.sketches, job.events * job.sketches, job.events * job.model
    assert (counts["amounts"], counts["items"], counts["learned"]) == expected, f"{command}: {counts}"
    return Result(*usage[:3], counts["right"] / job.events if job.model else None, *_sizes(written))


def _sizes(batches):
    return sum(map(len, batches)), sum(map(uncompressed_size, batches))


def _ends(broker, topic, partitions):
    with closing(PartitionReader(Connection(broker), topic)) as reader:
        return [reader.bounds(TopicPartition(topic, partition))[1] for partition in range(partitions)]


class Contestant(NamedTuple):
    title: str
    run: Callable
    share: float = 1  # of the events, so that a slow peer ends in time
    text_share: float = 1  # the same with text features, where River leaves Rust for Python
    repeated: bool = True


CONTESTANTS = {
    "sketchwood": Contestant("Sketchwood", sketchwood),
    "loop": Contestant("Hand-written loop, keeps nothing", loop, text_share=1 / 8),
    "quix": Contestant("Quix Streams", quix, text_share=1 / 8),
    "faust": Contestant("Faust agent", faust, 1 / 32, 1 / 32, repeated=False),
    "kafka-streams": Contestant("Kafka Streams", kafka_streams, repeated=False),
}
