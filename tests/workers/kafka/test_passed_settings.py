import asyncio

import faust.transport.drivers.aiokafka as driver

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.faust.app import build_app
from sketchwood.workers.kafka.faust.credentials import aiokafka_settings
from sketchwood.workers.kafka.sender import Sender
from sketchwood.workers.kafka.settings import WorkerSettings

SETTINGS = """
# As Event Hubs wants them.
metadata.max.age.ms = 180000
connections.max.idle.ms=170000 request.timeout.ms=60000
compression.type=gzip
"""


def test_settings_reach_both_clients(cluster, monkeypatch, tmp_path):
    (file := tmp_path / "client.properties").write_text(SETTINGS)
    monkeypatch.setenv("SKETCHWOOD_CLIENT_SETTINGS_FILE", str(file))
    monkeypatch.setattr(driver.aiokafka, "AIOKafkaConsumer", dict)
    connection, topic = Connection.from_environment(cluster.broker), cluster.topics.ensure(cluster.name, 1)

    async def settings_of_fausts_client():
        sender = Sender(connection)
        sender.send(topic.name, None, bytes(10_000))
        await sender.flush()
        app, _ = build_app(cluster.name, "ingest", topic, WorkerSettings(connection, tmp_path))
        return driver.AIOKafkaConsumerThread._create_worker_consumer(app.consumer._thread, app.transport)

    wanted = {
        "metadata_max_age_ms": 180_000,
        "connections_max_idle_ms": 170_000,
        "request_timeout_ms": 60_000,
    }
    assert wanted.items() <= asyncio.run(settings_of_fausts_client()).items()
    assert wanted.items() <= aiokafka_settings(connection).items()
    assert connection.client_config({"compression.type": "zstd"})["compression.type"] == "gzip"
    assert [record.value() for record in cluster.consume(topic.name)] == [bytes(10_000)]
