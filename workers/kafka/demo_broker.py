"""A broker with a pipeline's topics on it, for as long as the demo runs."""

from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager

from confluent_kafka import Producer

from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import own_topics
from sketchwood.workers.kafka.topics import TIMEOUT_S, Topics

PARTITIONS = 4  # what the embedded broker gives every topic


@contextmanager
def embedded_broker(pipeline: Pipeline) -> Iterator[Connection]:
    """librdkafka's mock cluster, on loopback. It keeps about 5 MB a partition, in this process's memory."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    for topic in _all_topics(pipeline):
        cluster = host.list_topics(topic, timeout=TIMEOUT_S)  # asking for a topic creates it
    broker = next(iter(cluster.brokers.values()))
    yield Connection(f"{broker.host}:{broker.port}")


@contextmanager
def borrowed_broker(pipeline: Pipeline, broker: str) -> Iterator[Connection]:
    connection = Connection.from_environment(broker)
    topics = Topics(connection)
    for stream in pipeline.streams.values():
        topics.ensure(stream.topic, PARTITIONS)
    try:
        yield connection
    finally:
        wait(topics.admin.delete_topics(_all_topics(pipeline), request_timeout=TIMEOUT_S).values())


def _all_topics(pipeline: Pipeline) -> list[str]:
    return [*(stream.topic for stream in pipeline.streams.values()), *own_topics(pipeline)]
