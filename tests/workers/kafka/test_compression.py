"""A broker may compress what it stores, whatever the producer chose."""

import asyncio
import json
from contextlib import closing

import pytest
from aiokafka import AIOKafkaConsumer

from tests.support.broker import jar_broker
from tests.support.workers import Cluster, sketchwood


def test_a_file_is_answered_through_a_failover_on_a_broker_that_compresses(can_start_brokers, tmp_path):
    visits = tmp_path / "visits.csv"
    rows = (f"2025-03-01T10:{n % 60:02}:00Z,{'abc'[n % 3]},{n % 7}.5\n" for n in range(300))
    visits.write_text("ts,site,spent\n" + "".join(rows))
    spent = sum(n % 7 + 0.5 for n in range(300))
    with (
        jar_broker({"compression.type": "zstd"}) as broker,
        closing(Cluster(broker.address, "visits", tmp_path)) as cluster,
    ):
        cluster.file.write_text(sketchwood("init", visits).stdout)
        for times in (1, 2):
            sketchwood(
                "send", cluster.file, f"visits={visits}", "--broker", broker.address, "--partitions", 2
            )
            worker = cluster.start()
            cluster.until_covered(worker, "visits", 300 * times)
            sql = "SELECT count(*), sum(spent) FROM visits"
            answer = json.loads(sketchwood("query", cluster.file, sql, "--url", worker.url, "--json").stdout)
            assert answer["rows"] == [[300 * times, spent * times]]
            worker.crash_and_lose_disk()


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_the_client_that_restores_changelogs_reads_every_codec(cluster, codec):
    topic, value = f"{cluster.name}.changelog", b"cell" * 1000
    cluster.topics.ensure(topic, 1, {"compression.type": codec})
    cluster.produce(topic, [value])

    async def first_value():
        settings = {"bootstrap_servers": cluster.broker, "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(topic, **settings) as consumer:
            return (await asyncio.wait_for(consumer.getone(), 30)).value

    assert asyncio.run(first_value()) == value
