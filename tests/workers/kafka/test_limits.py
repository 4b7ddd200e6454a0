"""A worker within 1 GB and 1,024 open files."""

import json
import random
import re
import resource
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest
from confluent_kafka import Producer

NOTES = """
name = "{name}"
[streams.notes]
topic = "{name}.notes"
fields = { n = "integer", text = "text" }
[[streams.notes.rollups]]
totals = ["n"]
"""
CAP = 10**9

pytestmark = pytest.mark.skipif(not Path("/proc/self").exists(), reason="it reads Linux's /proc")


def count_within_cap(cluster, worker, records):
    def is_counted():
        status = Path(f"/proc/{worker.process.pid}/status").read_text()
        assert int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 < CAP
        return cluster.offsets_committed("notes") == records

    cluster.until(is_counted, timeout=300)
    assert cluster.until_covered(worker, "notes", records) == records
    assert is_counted()


def send(cluster, values):
    topic = cluster.topics.ensure(f"{cluster.name}.notes", 2).name
    settings = {"compression.type": "zstd", "compression.level": 1, "queue.buffering.max.kbytes": 4 * 2**20}
    producer = Producer({"bootstrap.servers": cluster.broker} | settings)
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(120) == 0


@pytest.mark.parametrize(("size", "noise", "records"), [(48_000, 2_000, 25_000), (855_000, 10, 2_000)])
def test_a_backlog_of_large_compressed_records(cluster, size, noise, records):
    cluster.define(NOTES)
    draw = random.Random(0).randbytes
    send(
        cluster, (b'{"n": 1, "body": "%s"}' % draw(noise).hex().encode().ljust(size) for _ in range(records))
    )
    count_within_cap(cluster, cluster.start(quick=False), records)


def test_frequent_items_that_are_long(cluster):
    cluster.define(NOTES + 'frequent = ["text"]')
    texts = ["often".ljust(60_000, "x") if n % 10 == 0 else f"{n}".ljust(60_000, "y") for n in range(10_000)]
    send(cluster, (json.dumps({"text": text}) for text in texts))
    worker = cluster.start(quick=False)
    count_within_cap(cluster, worker, len(texts))
    answer = cluster.client(worker).query(
        "SELECT text, count(*) FROM notes GROUP BY 1 ORDER BY 2 DESC LIMIT 1"
    )
    assert answer.rows[0][0] == texts[0]
    count_within_cap(cluster, worker, len(texts))


def test_many_partitions_and_idle_connections(cluster):
    cluster.define(NOTES)
    cluster.produce(f"{cluster.name}.notes", [{"n": n} for n in range(1_000)], partitions=256)
    worker = cluster.start(quick=False)
    cluster.until(worker.is_ready)
    resource.prlimit(worker.process.pid, resource.RLIMIT_NOFILE, (1_024, 1_024))
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with ExitStack() as stack:
        for _ in range(1_100):
            stack.enter_context(socket.create_connection(("127.0.0.1", int(worker.url.rpartition(":")[2]))))
        cluster.produce(f"{cluster.name}.notes", [{"n": n} for n in range(1_000)])
        count_within_cap(cluster, worker, 2_000)
        assert len(list(Path(f"/proc/{worker.process.pid}/fd").iterdir())) < 600
    assert "open files" not in worker.log
