"""`--broker` fetches only what an answer reads."""

import json
import random

import pytest
from confluent_kafka import Producer

from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.kafka.admin.pipeline_status import pipeline_status
from sketchwood.workers.kafka.changelog_disk import ChangelogDisk
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.reader import PartitionReader
from sketchwood.workers.state import keys

SMALL = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
time = "ts"
fields = { site = "text", spent = "number", note = "text", bought = "text" }
[[streams.visits.rollups]]
by = ["site"]
totals = ["spent"]
"""
LARGE = f"""{SMALL}
[[streams.visits.rollups]]
every = "1h"
by = ["site"]
sample = ["note"]
[models.buyer]
stream = "visits"
kind = "vfdt"
features = ["spent"]
label = "bought"
"""
SPENT = "SELECT sum(spent) FROM visits"


def visits(count, note_bytes=1):
    notes = random.Random(1)
    return [
        {
            "ts": f"2025-03-{1 + n // 2400:02}T{n // 100 % 24:02}:00:00Z",
            "site": f"s{n % 20}",
            "spent": 2,
            "note": notes.randbytes(note_bytes).hex(),
            "bought": str(n % 2),
        }
        for n in range(count)
    ]


def count_and_stop(cluster, rows, total):
    cluster.produce(f"{cluster.name}.visits", rows, partitions=1)
    worker = cluster.start()
    cluster.until(lambda: {d.accepted for d in status_of(cluster).definitions} == {total})
    assert worker.stop() == 0


def status_of(cluster):
    return pipeline_status(load_pipeline(cluster.file), Connection(cluster.broker))


@pytest.fixture
def received(monkeypatch):
    """Gives the bytes that have come from the broker since its last call, by librdkafka's own count."""
    counts, reports = {}, []
    client_config, close = Connection.client_config, PartitionReader.close
    watched = {"statistics.interval.ms": 50, "stats_cb": lambda text: reports.append(json.loads(text))}

    def count_and_close(reader):
        reader.assign({})
        reader._consumer.poll(0.2)
        counts.update((report["name"], report["rx_bytes"]) for report in reports)
        reports.clear()
        close(reader)

    def since_last():
        total = sum(counts.values())
        counts.clear()
        return total

    monkeypatch.setattr(Connection, "client_config", lambda *given: client_config(*given) | watched)
    monkeypatch.setattr(PartitionReader, "close", count_and_close)
    return since_last


def test_an_answer_fetches_a_small_part_of_a_large_state(cluster, received):
    cluster.define(LARGE)
    rows = visits(20_000, note_bytes=2000)
    state = 20_000 * 2000  # that no compression makes smaller
    count_and_stop(cluster, rows, len(rows))
    client, an_hour = cluster.client(), "ts >= '2025-03-04 05:00:00' AND ts < '2025-03-04 06:00:00'"
    received()

    assert [definition.accepted for definition in status_of(cluster).definitions] == [20_000] * 3
    fetched = {"status": received()}
    assert client.describe("buyer")["seen"] == 20_000
    fetched["model"] = received()
    assert client.query(SPENT).rows == [[40_000]]
    fetched["another rollup"] = received()
    notes = client.query(f"SELECT note FROM visits WHERE {an_hour} LIMIT 5").rows
    fetched["an hour"] = received()
    assert len(notes) == 5
    assert {note for (note,) in notes} <= {
        row["note"] for row in rows if row["ts"].startswith("2025-03-04T05")
    }
    print(fetched)
    assert all(0 < size < state / 6 for size in fetched.values()), fetched


def test_a_frozen_writers_late_manifest_is_passed_over_and_a_page_that_has_gone_is_retried(
    cluster, monkeypatch
):
    cluster.define(SMALL)
    changelog = f"{cluster.name}.aggregate-changelog"
    count_and_stop(cluster, visits(100), 100)
    old = [
        record for record in cluster.consume(changelog) if keys.is_manifest(record.key()) and record.value()
    ]
    count_and_stop(cluster, visits(100), 200)
    producer = Producer({"bootstrap.servers": cluster.broker})
    for record in old * 20:
        producer.produce(changelog, record.value(), record.key(), record.partition())
    assert producer.flush(60) == 0
    assert cluster.client().query(SPENT).rows == [[400]]

    get, views = ChangelogDisk.get, []

    def without_pages_at_first(disk, key, times):
        if not keys.is_manifest(key) and len(views) < times:
            views.append(disk)
            raise KeyError(key)
        return get(disk, key)

    monkeypatch.setattr(ChangelogDisk, "get", lambda disk, key: without_pages_at_first(disk, key, 1))
    assert cluster.client().query(SPENT).rows == [[400]]
    assert len(views) == 1
    monkeypatch.setattr(ChangelogDisk, "get", lambda disk, key: without_pages_at_first(disk, key, 100))
    with pytest.raises(LostDataError, match=f'stored pages are missing from topic "{changelog}".*resend'):
        cluster.client().query(SPENT)
