"""Produces records, and knows when Kafka has them all."""

import asyncio
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import LARGEST_RECORD
from sketchwood.workers.kafka.topics import BrokerError, TopicGoneError

_GONE = (KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION, KafkaError.UNKNOWN_TOPIC_OR_PART)


class Sender:
    def __init__(
        self,
        connection: Connection,
        on_stored: Callable[[Message], None] = lambda _: None,
        *,
        batch_bytes: int = 1_000_000,
        compression: str = "zstd",
    ) -> None:
        self._on_stored = on_stored
        self._producer = Producer(
            connection.client_config(
                {
                    "acks": "all",
                    "enable.idempotence": True,
                    "message.timeout.ms": 0,  # while the broker is away we wait, and so stop reading
                    "message.max.bytes": LARGEST_RECORD,
                    "queue.buffering.max.kbytes": 128 * 1024,
                    "topic.metadata.propagation.max.ms": 5_000,  # after which an unknown topic is a failure
                    "linger.ms": 20,
                    "batch.size": batch_bytes,
                    "compression.type": compression,
                    "compression.level": 1,
                    "partitioner": "murmur2_random",  # as Java's clients
                }
            )
        )
        self._failure: BrokerError | None = None

    def send(self, topic: str, key: bytes | None, value: bytes | None, **placement: Any) -> None:
        """Blocks while the queue is full. `placement` is `partition` or `headers`."""
        while True:
            try:
                return self._producer.produce(topic, value, key, on_delivery=self._delivered, **placement)
            except BufferError:
                self._producer.poll(0.1)
            except KafkaException as error:
                raise _failure(topic, error.args[0]) from error

    def poll(self) -> None:
        """Take the acknowledgements that have come, and raise if a record has failed."""
        self._producer.poll(0)
        if self._failure:
            raise self._failure

    async def flush(self) -> None:
        while len(self._producer):
            await asyncio.to_thread(self._producer.flush, 0.5)
        self.poll()

    def close(self) -> None:
        """Drops what has not been sent."""
        self._producer.purge(blocking=False)
        self._producer.poll(0)

    def _delivered(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self._on_stored(message)
        elif not self._failure:
            self._failure = _failure(message.topic(), error)


def _failure(topic: str | None, error: KafkaError) -> BrokerError:
    if error.code() in _GONE:
        return TopicGoneError(f'topic "{topic}" has been deleted')
    return BrokerError(f'cannot write to topic "{topic}": {error.str()}')
